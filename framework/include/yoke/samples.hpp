// Typical inputs of a model, on which it is calibrated and its error is measured.
#pragma once

#include <filesystem>
#include <functional>
#include <yoke/model.hpp>

namespace yoke {

// The inputs that one file holds, under the names that they have among `inputs`. A .npz file names
// its arrays. A .npy file, an ONNX tensor (.pb) or an image (.jpg, .png) is the input `name`, or
// else the only one, or the one that the file is named after. Throws InputError.
Tensors load_inputs(const std::filesystem::path& file, const std::vector<ValueInfo>& inputs,
                    const std::optional<std::string>& name = {});

// Hears of each sample before it is worked on, on the caller's thread. Throw to stop the work.
using Progress = std::function<void(std::string_view step, size_t done, size_t total)>;

// Each sample is the inputs of one run, and is read only when it is asked for. Copies are cheap.
// `preprocess` is the option of that name, if the samples are for a session that has it.
class Samples {
 public:
  using Preprocess = std::map<std::string, Preprocessing>;
  using Reader = std::function<Tensors(size_t index)>;

  // These throw InputError if there is no sample.
  // One file that load_inputs reads, or all those in a folder and below it, in the order of their
  // names. A folder with a file for each input is one sample. Hidden files are left out.
  Samples(const Model& model, const std::filesystem::path& path, const Preprocess& preprocess = {});
  Samples(const Model& model, std::vector<Tensors> samples, const Preprocess& preprocess = {});
  Samples(const Model& model, size_t count, Reader read, const Preprocess& preprocess = {});

  size_t size() const;
  std::string name(size_t index) const;  // its path, or "sample 3"
  // With a batch axis added where it is missing. Throws InputError, which names the sample, if it
  // does not fit the model, is empty, or holds a NaN or an infinity.
  Tensors at(size_t index) const;
  // Those with these indices, such as a part that is held out.
  Samples subset(const std::vector<size_t>& indices) const;
  // The files that they are read from.
  std::vector<std::filesystem::path> files() const;

 private:
  struct Store;
  std::shared_ptr<const Store> store_;
  std::vector<size_t> indices_;
};

}  // namespace yoke
