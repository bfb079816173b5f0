// Finds pictures, and reads them for a model's input.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>
#include <yoke/tensor.hpp>
#include <yoke/value_info.hpp>

namespace yoke {

// The .jpg, .jpeg and .png files in a folder and below it, in the order of their names, without
// hidden ones. Throws InputError if there is none.
std::vector<std::filesystem::path> find_images(const std::filesystem::path& folder);

class ImageInput {
 public:
  // Throws InputError unless the input is uint8 with its channels last.
  explicit ImageInput(const ValueInfo& input);

  // As load_image, with the input's channels, and as a batch of one if it has that axis.
  Tensor load(const std::filesystem::path& path) const;
  // Likewise, but if preprocessing resizes the input, a JPEG is decoded at a half, a quarter or an
  // eighth of its size where that still covers the model's. That is faster, and filters it.
  Tensor load_reduced(const std::filesystem::path& path) const;

 private:
  Tensor batched(const Tensor& image) const;

  int channels_ = 3;
  bool has_batch_ = false;
  std::optional<int64_t> least_side_;
};

}  // namespace yoke
