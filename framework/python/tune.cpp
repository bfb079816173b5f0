// The extension's functions that tune.
#include "tune.hpp"

#include <yoke/tune.hpp>

#include "calls.hpp"
#include "conversions.hpp"
#include "quantize.hpp"

namespace yoke::python {
namespace {

using namespace nb::literals;
using Paths = std::vector<std::filesystem::path>;

// `save` is None, or the file to write and those that the caller has read. Empty for None.
std::filesystem::path destination(nb::handle save, const Model& model, const Deployment& deployment,
                                  const Samples* samples) {
  if (save.is_none()) return {};
  Paths read = to_vector(
      save, [](nb::handle path) { return std::filesystem::path(view(nb::cast<nb::bytes>(path))); });
  std::filesystem::path file = std::move(read.front());
  read.erase(read.begin());
  for (const Paths& more : {deployment.options.plugins, samples ? samples->files() : Paths()})
    read.insert(read.end(), more.begin(), more.end());
  check_destination(file, model, std::move(read), samples != nullptr);
  return file;
}

nb::object number_or_none(std::optional<double> number) {
  return number ? nb::cast(*number) : nb::none();
}

nb::tuple tune_placement(const Model& model, const Deployment& deployment, nb::handle input_feed,
                         nb::handle save, nb::handle progress) {
  const Feeds feeds(input_feed, model.inputs());
  const std::filesystem::path file = destination(save, model, deployment, nullptr);
  const Progress report = to_progress(progress);
  const Tuning tuning = call([&] {
    Tuning found = tune(model, deployment.options, feeds.tensors(),
                        [&](const std::string& trial) { report("Timing " + trial, 0, 1); });
    if (!file.empty()) Deployment{deployment.model, found.options}.save(file);
    return found;
  });
  nb::list trials;
  for (const auto& [name, predicted, measured] : tuning.trials)
    trials.append(nb::make_tuple(to_str(name), number_or_none(predicted), measured));
  nb::dict placement;
  for (const Pin& pin : tuning.options.placement) placement[to_str(pin.nodes)] = to_str(pin.device);
  return nb::make_tuple(trials, tuning.best, placement);
}

nb::tuple tune_precision(const Model& model, const Deployment& deployment, const Samples& samples,
                         double tolerance, nb::handle save, nb::handle progress) {
  const std::filesystem::path file = destination(save, model, deployment, &samples);
  const Progress report = to_progress(progress);
  const PrecisionTuning tuning = call([&] {
    PrecisionTuning found = tune(model, deployment.options, samples, tolerance, report);
    if (!file.empty()) found.save(file, deployment.model);
    return found;
  });
  nb::list trials;
  for (const PrecisionTuning::Trial& t : tuning.trials) {
    trials.append(nb::make_tuple(to_str(t.name), to_python(t.devices), to_python(t.exact),
                                 to_python(t.unquantized), t.measured_us, t.speed, t.error,
                                 t.samples, t.on_frontier));
  }
  return nb::make_tuple(trials, tuning.best, tuning.probes, tuning.search_samples,
                        tuning.held_out_samples, number_or_none(tuning.held_out_error),
                        to_python(tuning.notes));
}

}  // namespace

void define_tune(nb::module_& module) {
  module.def("tune_placement", tune_placement, "model"_a, "deployment"_a, "input_feed"_a.none(),
             "save"_a.none(), "progress"_a.none());
  module.def("tune_precision", tune_precision, "model"_a, "deployment"_a, "samples"_a,
             "tolerance"_a, "save"_a.none(), "progress"_a.none());
}

}  // namespace yoke::python
