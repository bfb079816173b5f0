// `yoke quantize`: calibrates a model on samples, and writes it in QDQ form.
#include <fmt/format.h>

#include <yoke/error.hpp>
#include <yoke/operators.hpp>
#include <yoke/quantize.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace yoke::cli {
namespace {

namespace fs = std::filesystem;

// One file is handier than two, but holds 2 GiB at most, with its nodes.
constexpr size_t kMostBytesInside = size_t{1900} << 20;

Calibration calibration_for(const Model& model, const std::optional<Samples>& samples,
                            const QuantizeFlags& flags, const Options& session) {
  if (flags.calibration) return Calibration::load(*flags.calibration);
  CalibrationOptions options{.every_value = flags.every_value, .session = session};
  if (flags.percentile) {
    options.method = RangeMethod::percentile;
    options.percentile = *flags.percentile;
  }
  if (flags.method) options.method = range_method(*flags.method);
  if (flags.percentile && options.method != RangeMethod::percentile)
    throw ConfigError(fmt::format("--percentile does not apply to --method {}", *flags.method));
  Calibration calibration = calibrate(model, samples.value(), options, show_step);
  if (flags.save_calibration) calibration.save(*flags.save_calibration);
  return calibration;
}

Model quantized(const Model& model, const std::optional<Samples>& samples,
                const QuantizeFlags& flags, const Options& session, Report& report) {
  if (flags.weights_only) {
    show_progress("Quantizing");
    return quantize_weights(model, {session.exact, flags.bits, flags.block});
  }
  const QuantizeOptions options{session.exact, flags.signed_activations, flags.all_results,
                                flags.smooth};
  // With nothing to quantize, the error needs no calibration.
  const Calibration calibration = quantizable_nodes(model, options).empty()
                                      ? Calibration()
                                      : calibration_for(model, samples, flags, session);
  report.json["calibration"] = {{"method", to_string(calibration.method)},
                                {"samples", calibration.samples},
                                {"values", calibration.values.size()}};
  report.table.push_back(
      {"calibration",
       fmt::format("{} values by {}, on {} sample{}{}", calibration.values.size(),
                   to_string(calibration.method), calibration.samples,
                   calibration.samples == 1 ? "" : "s",
                   flags.save_calibration ? ", saved in " + *flags.save_calibration : "")});
  show_progress("Quantizing");
  try {
    return quantize(model, calibration, options);
  } catch (const InputError& error) {
    if (!flags.calibration) throw;
    throw InputError(fmt::format("{}: {}", *flags.calibration, error.what()));
  }
}

void add_nodes(Report& report, const Model& result) {
  std::map<std::string, int> counts;
  Json& nodes = report.json["nodes"] = Json::array();
  for (const NodeInfo& node : quantized_nodes(result)) {
    ++counts[node.op];
    nodes.push_back({{"name", node.name}, {"op", node.op}});
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [op, count] : counts) parts.push_back(fmt::format("{} {}", count, op));
  report.table.push_back({"quantized", fmt::format("{}", fmt::join(parts, ", "))});
}

uint64_t bytes_of(const std::vector<fs::path>& files) {
  uint64_t bytes = 0;
  for (const fs::path& file : files) bytes += fs::file_size(file);
  return bytes;
}

void add_errors(Report& report, const std::vector<OutputError>& errors) {
  for (const auto& [name, mean, worst] : errors) {
    report.json["errors"].push_back({{"name", name}, {"mean", mean}, {"worst", worst}});
    report.table.push_back(
        {"error", fmt::format("{:.2g} on average and {:.2g} at worst, in {}", mean, worst, name)});
  }
}

}  // namespace

void quantize_command(const Request& request) {
  const QuantizeFlags& flags = request.quantize;
  if (!flags.samples && !flags.calibration && !flags.weights_only)
    throw ConfigError("give --samples, or else --calibration or --weights-only");
  const Deployment deployment = deploy(request);
  const Options& options = deployment.options;
  show_progress("Reading the model");
  load_operators(options);
  // Preprocessing stays an option, so that the result can take the model's place.
  const Model model = Model::load(model_path(deployment, request));
  std::optional<Samples> samples;
  if (flags.samples) samples.emplace(model, *flags.samples, options.preprocess);

  const fs::path output = request.output
                              ? fs::path(*request.output)
                              : fs::path(*deployment.model).replace_extension(".quantized.onnx");
  const fs::path data = output.native() + ".data";
  const uint64_t original_bytes = bytes_of(source_files(model));
  std::vector<fs::path> read = samples ? samples->files() : std::vector<fs::path>();
  if (flags.calibration) read.emplace_back(*flags.calibration);
  check_writable("--output", output, {".onnx"}, request, deployment, model, read);
  if (const auto& file = flags.save_calibration)
    check_writable("--save-calibration", *file, {".json"}, request, deployment, model, read);

  Report report;
  const Model result = quantized(model, samples, flags, options, report);
  const bool is_pair = result.weight_bytes() > kMostBytesInside;
  if (is_pair) check_writable("--output", data, {".data"}, request, deployment, model, read);
  add_nodes(report, result);
  report.json["errors"] = Json::array();
  if (samples) add_errors(report, measure_error(model, result, *samples, options, show_step));

  show_progress("Saving");
  result.save(output, is_pair ? Weights::beside : Weights::inside);
  const uint64_t bytes = bytes_of(is_pair ? std::vector{output, data} : std::vector{output});
  report.json.update(
      {{"file", output.string()}, {"bytes", bytes}, {"original_bytes", original_bytes}});
  report.table.push_back({"saved", fmt::format("{}: {}, from {}", output.string(),
                                               format_bytes(bytes), format_bytes(original_bytes))});
  report.print(request);
}

}  // namespace yoke::cli
