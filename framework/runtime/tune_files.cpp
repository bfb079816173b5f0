// Writes what tuning has found, and never over what it has read.
#include <fmt/core.h>

#include <algorithm>
#include <yoke/error.hpp>
#include <yoke/quantize.hpp>
#include <yoke/tune.hpp>

namespace yoke {

namespace fs = std::filesystem;

fs::path quantized_path(const fs::path& deployment) {
  return fs::path(deployment).replace_extension(".int8.onnx");
}

void check_destination(const fs::path& deployment, const Model& model,
                       std::vector<fs::path> also_read, bool may_quantize) {
  std::ranges::copy(source_files(model), std::back_inserter(also_read));
  std::error_code absent;
  const bool is_repeat = fs::exists(deployment, absent);
  const auto check = [&](const fs::path& file) {
    const auto refuse = [&](std::string_view reason) {
      throw InputError(fmt::format("{}: cannot write it: {}. Name another deployment file.",
                                   file.string(), reason));
    };
    for (const fs::path& source : also_read) {
      if (fs::equivalent(file, source, absent)) refuse("this run reads that file");
    }
    if (fs::is_directory(file, absent)) refuse("it is a folder");
    if (!fs::is_directory(fs::absolute(file, absent).parent_path(), absent))
      refuse("its folder does not exist");
    // The user has named only the deployment file, and may keep a model of their own here.
    if (!is_repeat && fs::exists(file, absent))
      refuse("it exists, but the deployment file that it would belong to does not");
  };
  check(deployment);
  if (!may_quantize) return;
  check(quantized_path(deployment));
  check(quantized_path(deployment) += ".data");
}

void PrecisionTuning::save(const fs::path& file, const std::optional<fs::path>& model) const {
  if (quantized) quantized->save(quantized_path(file));
  Deployment{quantized ? quantized_path(file) : model, options}.save(file);
}

}  // namespace yoke
