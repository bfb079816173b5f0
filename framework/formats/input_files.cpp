// Reads a model's inputs from arrays, ONNX tensors and images, and finds such files in a folder.
#include "formats/input_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <cstring>
#include <set>
#include <yoke/image.hpp>
#include <yoke/image_input.hpp>
#include <yoke/log.hpp>
#include <yoke/npy.hpp>

#include "formats/onnx_tensor.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;

bool has_ending(const fs::path& path, std::initializer_list<const char*> endings) {
  return std::ranges::any_of(
      endings, [&](const char* ending) { return boost::iends_with(path.native(), ending); });
}

bool is_image(const fs::path& path) { return has_ending(path, {".jpg", ".jpeg", ".png"}); }

bool is_other_image(const fs::path& path) {
  return has_ending(path, {".avif", ".bmp", ".gif", ".heic", ".heif", ".tif", ".tiff", ".webp"});
}

// Beside the inputs of ONNX's test data lie its outputs.
bool is_input(const fs::path& file) {
  if (has_ending(file, {".pb"})) return file.filename().native().starts_with("input");
  return is_image(file) || has_ending(file, {".npy", ".npz"});
}

// ONNX's test data numbers the inputs: input_0.pb, input_1.pb.
const ValueInfo* input_named_by(const fs::path& path, const std::vector<ValueInfo>& wanted) {
  const auto named = std::ranges::find(wanted, path.stem().native(), &ValueInfo::name);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (path.filename() == fmt::format("input_{}.pb", i)) return &wanted[i];
  }
  return named == wanted.end() ? nullptr : &*named;
}

std::string names_of(const std::vector<ValueInfo>& inputs) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &ValueInfo::name);
  return fmt::to_string(fmt::join(names, ", "));
}

std::string input_for(const fs::path& path, const std::vector<ValueInfo>& wanted) {
  if (wanted.size() == 1) return wanted[0].name;
  if (const ValueInfo* named = input_named_by(path, wanted)) return named->name;
  if (wanted.empty()) throw InputError(fmt::format("{}: the model has no inputs", path.string()));
  throw InputError(fmt::format("{0}: which input is this? Write NAME={0}, with one of {1}",
                               path.string(), names_of(wanted)));
}

Tensor image_for(const std::string& name, const fs::path& path,
                 const std::vector<ValueInfo>& wanted) {
  const auto input = std::ranges::find(wanted, name, &ValueInfo::name);
  if (input == wanted.end()) return load_image(path);  // the run says what inputs there are
  return ImageInput(*input).load(path);
}

Tensor load_onnx_tensor(const fs::path& path) {
  try {
    ModelFiles files{std::make_shared<const Source>(path, /*keep_open=*/true)};
    Window window(*files.model);
    return read_onnx_tensor(Message(window), files).read();
  } catch (const ModelError& error) {
    throw InputError(fmt::format("{}: not an ONNX tensor: {}", path.string(), error.what()));
  }
}

class Search {
 public:
  Search(const std::vector<ValueInfo>& inputs, bool (*is_wanted)(const fs::path&))
      : inputs_(inputs), is_wanted_(is_wanted) {}

  // `expected` ends the error for a folder that has none.
  std::vector<SampleFiles> find(const fs::path& path, std::string_view expected) {
    try {
      fs::is_regular_file(path) ? add_whole(path) : enter(path);
    } catch (const fs::filesystem_error& error) {
      throw InputError(fmt::format("{}: cannot read samples from it: {}", error.path1().string(),
                                   error.code().message()));
    }
    if (!unread_images_.empty()) {
      log(LogLevel::warning,
          fmt::format("only JPEG and PNG images are read, which leaves out {}, such as {}",
                      unread_images_.size(), unread_images_[0].string()));
    }
    if (samples_.empty()) {
      throw InputError(
          fmt::format("{}: it holds no samples. Expected {} files.", path.string(), expected));
    }
    return std::move(samples_);
  }

 private:
  void enter(const fs::path& folder) {
    if (!entered_.insert(fs::canonical(folder)).second) return;  // links may lead in a circle
    std::vector<fs::path> entries(fs::directory_iterator(folder), fs::directory_iterator{});
    std::ranges::sort(entries, [](const fs::path& a, const fs::path& b) {
      return strverscmp(a.c_str(), b.c_str()) < 0;
    });
    SampleFiles together{folder};
    for (const fs::path& entry : entries) {
      const std::string name = entry.filename();
      if (name.starts_with('.') || name == "__MACOSX") continue;
      if (std::error_code broken; fs::is_directory(entry, broken)) {
        enter(entry);
      } else if (!is_wanted_(entry)) {
        if (is_other_image(entry)) unread_images_.push_back(entry);
      } else if (inputs_.size() > 1 && input_named_by(entry, inputs_) != nullptr) {
        together.files.push_back(entry);
      } else {
        add_whole(entry);
      }
    }
    if (!together.files.empty()) samples_.push_back(std::move(together));
  }

  void add_whole(const fs::path& file) {
    if (inputs_.size() > 1 && !has_ending(file, {".npz"})) {
      throw InputError(fmt::format(
          "{}: it holds one array, and the model has the inputs {}. Give each sample as a .npz "
          "file, or as a folder of files that are named after the inputs.",
          file.string(), names_of(inputs_)));
    }
    samples_.push_back({file, {file}});
  }

  const std::vector<ValueInfo>& inputs_;
  bool (*is_wanted_)(const fs::path&);
  std::vector<SampleFiles> samples_;
  std::vector<fs::path> unread_images_;
  std::set<fs::path> entered_;
};

}  // namespace

Tensors load_inputs(const fs::path& file, const std::vector<ValueInfo>& inputs,
                    const std::optional<std::string>& name) {
  const auto input = [&] { return name ? *name : input_for(file, inputs); };
  const auto whole = [&](const Tensor& tensor) { return Tensors{{input(), tensor}}; };
  if (is_image(file) || is_other_image(file)) return whole(image_for(input(), file, inputs));
  if (has_ending(file, {".pb"})) return whole(load_onnx_tensor(file));
  if (!has_ending(file, {".npz"})) return whole(load_npy(file));
  Tensors archive = load_npz(file);
  // numpy.savez calls an array without a name arr_0.
  if (archive.size() == 1 && (name || archive.find("arr_0"))) return whole(archive[0]);
  if (!name) return archive;
  throw InputError(fmt::format("{}: expected one array for input \"{}\", got {}", file.string(),
                               *name, archive.size()));
}

std::vector<SampleFiles> find_samples(const fs::path& path, const std::vector<ValueInfo>& inputs) {
  return Search(inputs, is_input).find(path, ".npz, .npy, .jpg, .png or input_N.pb");
}

std::vector<fs::path> find_images(const fs::path& folder) {
  const std::vector<SampleFiles> found = Search({}, is_image).find(folder, ".jpg or .png");
  std::vector<fs::path> paths(found.size());
  std::ranges::transform(found, paths.begin(), &SampleFiles::path);
  return paths;
}

}  // namespace yoke
