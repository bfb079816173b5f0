// Lists a command's inputs, and guards them against its outputs.
#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <yoke/error.hpp>
#include <yoke/tune.hpp>

#include "inputs.hpp"

namespace yoke::cli {

namespace fs = std::filesystem;

Json describe(const NamedTensor& item) {
  const auto* tensor = std::get_if<Tensor>(&item.value);
  if (tensor == nullptr) return {{"name", item.name}, {"type", to_string(item.value)}};
  return {{"name", item.name}, {"type", to_string(tensor->type())}, {"shape", tensor->shape()}};
}

void show_step(std::string_view step, size_t done, size_t total) {
  show_progress(total > 1 ? fmt::format("{}: {} of {}", step, done + 1, total) : std::string(step));
}

Tensors gather_inputs(const Request& request, const Model& model, const Options& options,
                      Report& report) {
  Tensors inputs = read_inputs(request.inputs, model);
  const size_t given = inputs.size();
  add_seeded_inputs(inputs, model, options, request.seed);
  Json& listed = report.json["inputs"] = Json::array();
  for (const NamedTensor& input : inputs) {
    const bool seeded = listed.size() >= given;
    listed.push_back(describe(input));
    listed.back()["seeded"] = seeded;
    report.table.push_back(
        {"input", input.name, to_string(input.value) + (seeded ? ", seeded" : "")});
  }
  return inputs;
}

void check_writable(std::string_view flag, const fs::path& file,
                    const std::vector<std::string_view>& extensions, const Request& request,
                    const Deployment& deployment, const Model& model,
                    std::vector<fs::path> also_read) {
  std::ranges::copy(deployment.options.plugins, std::back_inserter(also_read));
  also_read.emplace_back(request.target);
  for (const std::string& argument : request.inputs) also_read.push_back(InputFile(argument).path);
  check_destination(file, model, std::move(also_read), /*may_quantize=*/false);
  const auto fits = [&](std::string_view ending) {
    return boost::iends_with(file.native(), ending);
  };
  if (std::ranges::any_of(extensions, fits)) return;
  throw InputError(
      fmt::format("{} {}: expected a {} file", flag, file.string(), fmt::join(extensions, " or ")));
}

}  // namespace yoke::cli
