// `yoke run`: runs a model once, and saves or sums up its outputs.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <yoke/text_file.hpp>
#include <yoke/yoke.hpp>

#include "commands.hpp"
#include "inputs.hpp"
#include "report.hpp"

namespace yoke::cli {
namespace {

namespace fs = std::filesystem;

// A sequence y becomes y.0, y.1 and so on, and maps y.keys and y.values.
Tensors tensors_in(const NamedTensor& item) {
  Tensors tensors;
  if (const auto* sequence = std::get_if<Sequence>(&item.value)) {
    for (const Tensor& tensor : *sequence) {
      tensors.add(fmt::format("{}.{}", item.name, tensors.size()), tensor);
    }
  } else if (const auto* maps = std::get_if<Maps>(&item.value)) {
    tensors = {{item.name + ".keys", maps->keys}, {item.name + ".values", maps->values}};
  } else if (std::holds_alternative<Tensor>(item.value)) {
    tensors = {item};
  }
  return tensors;
}

void check_output(const fs::path& output, const Request& request, const Deployment& deployment,
                  const Model& model) {
  check_writable("--output", output, {".npy", ".npz"}, request, deployment, model);
  if (is_npz(output)) return;
  const auto refuse = [&](std::string_view reason) {
    throw InputError(
        fmt::format("--output {}: a .npy file {}. Use .npz.", output.string(), reason));
  };
  if (const size_t count = model.outputs().size(); count != 1) {
    refuse(fmt::format("holds one output, and the model has {}", count));
  }
  if (const ValueInfo only = model.outputs()[0]; only.container != Container::tensor) {
    refuse("cannot hold " + to_string(only));
  }
}

void add_summary(Report& report, const NamedTensor& output) {
  const Tensor& tensor = output.tensor();
  const size_t shown = std::min<size_t>(tensor.size(), 8);
  const std::string_view more = tensor.size() > shown ? ", ..." : "";
  Json json = describe(output);
  report.table.push_back({output.name, to_string(tensor)});
  if (shown > 0 && tensor.type() == DataType::string) {
    const std::span<const String> texts = tensor.values<String>().first(shown);
    const std::vector<std::string_view> first(texts.begin(), texts.end());
    json["first"] = first;
    report.table.push_back({"", fmt::format("[{:?}{}]", fmt::join(first, ", "), more)});
  } else if (shown > 0 && !to_string(tensor.type()).starts_with("complex")) {
    const std::vector<double> values = tensor.to_doubles();
    const std::vector<double> first(values.begin(), values.begin() + shown);
    // A NaN anywhere makes all three NaN, as in numpy.
    double low = values[0], high = values[0];
    for (const double value : values) {
      if (value < low || std::isnan(value)) low = value;
      if (value > high || std::isnan(value)) high = value;
    }
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / values.size();
    json.update({{"min", low}, {"max", high}, {"mean", mean}, {"first", first}});
    report.table.back().push_back(
        fmt::format("min {:.6g}  max {:.6g}  mean {:.6g}", low, high, mean));
    report.table.push_back({"", fmt::format("[{:.6g}{}]", fmt::join(first, ", "), more)});
  }
  report.json["outputs"].push_back(json);
}

}  // namespace

void run_command(const Request& request) {
  Deployment deployment = deploy(request);
  const Model model = load_model(deployment, request);
  if (request.output) check_output(*request.output, request, deployment, model);
  if (request.trace)
    check_writable("--trace", *request.trace, {".json"}, request, deployment, model);
  const Tensors inputs = read_inputs(request.inputs, model);
  show_progress("Compiling");
  const Session session(model, deployment.options);
  show_progress("Running");
  Report report{.json = {{"outputs", Json::array()}}};
  Tensors outputs;
  Trace trace;
  for (const NamedTensor& output :
       session.run(inputs, {.trace = request.trace ? &trace : nullptr})) {
    const Tensors parts = tensors_in(output);
    for (const NamedTensor& part : parts) outputs.add(part.name, part.value);
    if (!parts.empty()) continue;
    report.json["outputs"].push_back(describe(output));
    report.table.push_back({output.name, to_string(output.value)});
  }
  if (const auto& file = request.output) {
    is_npz(*file) ? save_npz(*file, outputs) : save_npy(*file, outputs[0]);
    report.json["file"] = *file;
    for (const NamedTensor& output : outputs) {
      report.json["outputs"].push_back(describe(output));
      report.table.push_back({output.name, to_string(output.tensor()), "saved in " + *file});
    }
  } else {
    for (const NamedTensor& output : outputs) add_summary(report, output);
  }
  if (request.trace) {
    save_text(*request.trace, trace.to_json());
    report.json["trace"] = *request.trace;
    report.table.push_back({"trace", "saved in " + *request.trace});
  }
  report.print(request);
}

}  // namespace yoke::cli
