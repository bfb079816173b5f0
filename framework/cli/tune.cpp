// `yoke tune`: runs plans, or mixes of precisions, against each other, and saves the fastest as a
// deployment file.
#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <yoke/operators.hpp>
#include <yoke/tune.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace yoke::cli {
namespace {

using Trial = PrecisionTuning::Trial;

Json describe(const Trial& trial) {
  return {{"name", trial.name},
          {"devices", trial.devices},
          {"measured_us", trial.measured_us},
          {"speed", trial.speed},
          {"error", trial.error},
          {"samples", trial.samples},
          {"on_frontier", trial.on_frontier},
          {"exact", trial.exact},
          {"unquantized", trial.unquantized}};
}

Json describe(const PrecisionTuning& tuning, const Request& request) {
  Json json{{"tolerance", *request.tolerance}, {"trials", Json::array()}};
  for (const Trial& trial : tuning.trials) json["trials"].push_back(describe(trial));
  json["best"] = describe(tuning.trials[tuning.best]);
  json["probes"] = tuning.probes;
  json["search_samples"] = tuning.search_samples;
  json["held_out_samples"] = tuning.held_out_samples;
  json["held_out_error"] = tuning.held_out_error ? Json(*tuning.held_out_error) : Json();
  json["notes"] = tuning.notes;
  if (!request.output) return json;
  json["file"] = *request.output;
  if (tuning.quantized) json["quantized_model"] = quantized_path(*request.output).string();
  return json;
}

std::string error_text(double error) { return error == 0 ? "0" : fmt::format("{:.2e}", error); }

Table trials_of(const PrecisionTuning& tuning) {
  std::vector<const Trial*> trials;
  trials.reserve(tuning.trials.size());
  for (const Trial& trial : tuning.trials) trials.push_back(&trial);
  std::ranges::stable_sort(trials, {}, &Trial::error);
  Table table{{"mix", "nodes left out", "devices", "time", "speed", "error", ""}};
  for (const Trial* trial : trials) {
    const bool is_best = trial == &tuning.trials[tuning.best];
    std::string marks = trial->on_frontier ? "frontier" : "";
    if (is_best) marks += marks.empty() ? "chosen" : ", chosen";
    table.push_back({trial->name, fmt::to_string(trial->exact.size() + trial->unquantized.size()),
                     fmt::to_string(fmt::join(trial->devices, ",")),
                     format_duration(trial->measured_us), fmt::format("{:.2f}x", trial->speed),
                     error_text(trial->error), marks});
  }
  return table;
}

Table verdict_of(const PrecisionTuning& tuning, const Request& request) {
  const Trial& best = tuning.trials[tuning.best];
  Table table{
      {"chosen", tuning.best == 0
                     ? "exact: no narrower mix was measurably faster and within the tolerance"
                     : fmt::format("{}, {:.2f} times as fast as exact", best.name, best.speed)},
      {"tolerance", fmt::to_string(*request.tolerance)},
      {"search error", fmt::format("{} on {} samples", error_text(best.error), best.samples)},
      {"held-out error", tuning.held_out_error
                             ? fmt::format("{} on {} unseen", error_text(*tuning.held_out_error),
                                           tuning.held_out_samples)
                             : "none: no sample is unseen"}};
  const auto list = [&](const char* title, const std::vector<std::string>& lines) {
    for (const std::string& line : lines) table.push_back({std::exchange(title, ""), line});
  };
  list("stays exact", best.exact);
  list("stays 16-bit", best.unquantized);
  list("notes", tuning.notes);
  if (!request.output) {
    list("not saved", {"-o FILE.yaml writes the deployment file"});
  } else if (tuning.quantized) {
    list("saved", {*request.output, quantized_path(*request.output)});
  } else {
    list("saved", {*request.output});
  }
  return table;
}

void tune_precision(const Request& request, const Deployment& deployment) {
  load_operators(deployment.options);
  const Model model = Model::load(model_path(deployment, request));
  const Samples samples(model, std::filesystem::path(*request.samples),
                        deployment.options.preprocess);
  if (request.output) {
    check_writable("--output", *request.output, {".yaml", ".yml"}, request, deployment, model);
    check_destination(*request.output, model, samples.files(), /*may_quantize=*/true);
  }
  const PrecisionTuning tuning =
      tune(model, deployment.options, samples, *request.tolerance, show_step);
  if (request.output) tuning.save(*request.output, deployment.model);
  if (request.json) return print_json(describe(tuning, request));
  print_table(trials_of(tuning));
  print("\n");
  print_table(verdict_of(tuning, request));
}

void tune_placement(const Request& request, Deployment deployment) {
  const auto preprocess = deployment.options.preprocess;
  const Model model = load_model(deployment, request);
  if (request.output)
    check_writable("--output", *request.output, {".yaml", ".yml"}, request, deployment, model);
  Report report;
  const Tensors inputs = gather_inputs(request, model, deployment.options, report);
  const Tuning tuning = tune(model, deployment.options, inputs,
                             [](const std::string& trial) { show_progress("Timing: " + trial); });

  const std::string verdict = request.output ? "chosen, and saved in " + *request.output : "chosen";
  Table trials{{"plan", "predicted", "measured", ""}};
  for (size_t i = 0; i < tuning.trials.size(); ++i) {
    const auto& [name, predicted, measured] = tuning.trials[i];
    report.json["trials"].push_back({{"name", name},
                                     {"predicted_us", predicted ? Json(*predicted) : Json()},
                                     {"measured_us", measured}});
    trials.push_back({name, predicted ? format_duration(*predicted) : "-",
                      format_duration(measured), i == tuning.best ? verdict : ""});
  }
  report.json["best"] = tuning.trials.at(tuning.best).name;
  if (request.output) {
    deployment.options = tuning.options;
    deployment.options.preprocess = preprocess;  // which load_model had moved into the model
    deployment.save(*request.output);
    report.json["file"] = *request.output;
  }
  report.print(request);
  if (request.json) return;
  print("\n");
  print_table(trials);
}

}  // namespace

void tune_command(const Request& request) {
  const Deployment deployment = deploy(request);
  show_progress("Reading the model");
  request.samples ? tune_precision(request, deployment) : tune_placement(request, deployment);
}

}  // namespace yoke::cli
