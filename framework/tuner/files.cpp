// Writes what tuning has found, and never over what it has read or what the user has made.
#include <fmt/core.h>

#include <algorithm>
#include <yoke/error.hpp>
#include <yoke/quantize.hpp>
#include <yoke/tune.hpp>

#include "quantizer/revision.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kProducer = "yoke tune";

bool is_tuned(const fs::path& model) {
  try {
    return Model::load(model).producer() == kProducer;
  } catch (const ModelError&) {
    return false;
  }
}

}  // namespace

fs::path quantized_path(const fs::path& deployment) {
  return fs::path(deployment).replace_extension(".int8.onnx");
}

void check_destination(const fs::path& result, const Model& model, std::vector<fs::path> also_read,
                       bool may_quantize) {
  std::ranges::copy(source_files(model), std::back_inserter(also_read));
  std::error_code absent;
  const auto refuse = [&](const fs::path& file, std::string_view reason) {
    throw InputError(fmt::format("{}: cannot write it: {}. Name another{}.", file.string(), reason,
                                 file == result ? "" : " deployment file"));
  };
  const auto check = [&](const fs::path& file) {
    for (const fs::path& source : also_read) {
      if (fs::equivalent(file, source, absent)) refuse(file, "this run reads that file");
    }
    if (fs::is_directory(file, absent)) refuse(file, "it is a folder");
    if (!fs::is_directory(fs::absolute(file, absent).parent_path(), absent))
      refuse(file, "its folder does not exist");
  };
  check(result);
  if (!may_quantize) return;

  // The user has named only the deployment file, and may keep a model of their own beside it.
  const fs::path quantized = quantized_path(result);
  const bool is_repeat = fs::exists(result, absent) && is_tuned(quantized);
  for (const fs::path& file : {quantized, fs::path(quantized) += ".data"}) {
    check(file);
    if (!is_repeat && fs::exists(file, absent))
      refuse(file, "it exists, and was not written by an earlier tuning to that deployment file");
  }
}

void PrecisionTuning::save(const fs::path& file, const std::optional<fs::path>& model) const {
  if (quantized) {
    OnnxProto proto = quantized->state().proto;
    proto.producer = kProducer;
    with_document(quantized->state().files, std::move(proto)).save(quantized_path(file));
  }
  Deployment{quantized ? quantized_path(file) : model, options}.save(file);
}

}  // namespace yoke
