// Runs a model on samples: to observe its values, and to compare it with another.
#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cstring>
#include <yoke/quantize.hpp>
#include <yoke/session.hpp>
#include <yoke/verify.hpp>

#include "devices/flat_graph.hpp"
#include "devices/threads.hpp"
#include "model/document.hpp"
#include "quantizer/fingerprint.hpp"
#include "quantizer/observer.hpp"
#include "quantizer/revision.hpp"
#include "quantizer/scheme.hpp"
#include "runtime/comparison.hpp"
#include "runtime/sample_runs.hpp"
#include "runtime/signature.hpp"

namespace yoke {
namespace {

constexpr uint64_t kUsualValueBytes = uint64_t{512} << 20;

// It gives `outputs` in place of the model's, if there are any.
Session plain_session(const Model& model, const Options& options, const Strings& outputs = {}) {
  OnnxProto proto = model.state().proto;
  if (!outputs.empty()) proto.graph.outputs.clear();
  for (const std::string& name : outputs) proto.graph.outputs.push_back({{name}});
  return Session(with_document(model.state().files, std::move(proto)), plain_options(options));
}

struct Watch {
  std::string name;
  std::string output;       // what it is called in the model that is run
  std::optional<int> axis;  // of its channels, if a product reads it
};

// In the order in which they are computed.
std::vector<Watch> watches_of(const Model& model, bool every_value) {
  const FloatModel floats(model);
  const Scheme usual = choose_scheme(floats, false);
  std::set<std::string> needed = usual.values();
  needed.merge(choose_scheme(floats, true).values());
  std::map<std::string, std::optional<int>> axes;
  for (const Product& product : usual.products) axes.emplace(product.input(), product.input_axis());

  std::vector<Watch> watches;
  const auto watch = [&](const std::string& name) {
    if (every_value ? floats.is_activation(name) : needed.contains(name))
      watches.push_back({name, name, axes[name]});
  };
  for (const ValueInfo& input : model.inputs()) watch(input.name);
  for (const OnnxNode* node : floats.nodes()) std::ranges::for_each(node->outputs, watch);
  return watches;
}

// An input is watched through a node of its own, which preprocessing then goes in front of.
Model prepared(Model model, std::vector<Watch>& watches, const Options& options) {
  for (Watch& watch : watches) {
    if (!options.preprocess.contains(watch.name)) continue;
    while (model.state().names.contains(watch.output)) watch.output += "_preprocessed";
    model.add_node({"Identity", {watch.name}, {watch.output}});
  }
  return preprocessed(std::move(model), options.preprocess);
}

// Reading every sample ahead also finds a bad one before the long work.
std::vector<int64_t> largest_sizes(const Model& model, const Samples& samples,
                                   const Progress& progress) {
  const Signature signature(model.state());
  std::vector<int64_t> largest(model.state().graph.symbol_count, 1);
  for_each_sample(samples, "Reading", progress, [&](const Tensors& sample) {
    const std::vector<int64_t> sizes = signature.check(sample).symbols;
    for (size_t i = 0; i < largest.size(); ++i) largest[i] = std::max(largest[i], sizes[i]);
  });
  return largest;
}

// Runs of values that fit in `bytes` together.
std::vector<std::vector<Watch>> passes_of(const Model& model, const std::vector<Watch>& watches,
                                          std::vector<int64_t> sizes, uint64_t bytes) {
  const FloatModel floats(model);
  Evaluator evaluator = evaluator_of(std::move(sizes));
  std::vector<std::vector<Watch>> passes;
  double held = 0;
  for (const Watch& watch : watches) {
    double own = sizeof(float);
    for (const Dim& dim : floats.find(watch.output)->shape.value_or(Dims()))
      own *= static_cast<double>(likely_size(evaluator, dim));
    held += own;
    if (passes.empty() || held > static_cast<double>(bytes)) {
      passes.emplace_back();
      held = own;
    }
    passes.back().push_back(watch);
  }
  return passes;
}

// relative_error calls any difference between integers infinite.
double error_of(const Tensor& given, const Tensor& expected) {
  const bool is_counted = is_integer(expected.type()) || expected.type() == DataType::boolean;
  if (!is_counted || given.type() != expected.type() || given.shape() != expected.shape() ||
      given.size() == 0) {
    return relative_error(given, expected);
  }
  const size_t width = size_of(given.type());
  size_t different = 0;
  for (size_t at = 0; at < given.bytes(); at += width) {
    different += std::memcmp(static_cast<const char*>(given.data()) + at,
                             static_cast<const char*>(expected.data()) + at, width) != 0;
  }
  return static_cast<double>(different) / static_cast<double>(given.size());
}

}  // namespace

Calibration calibrate(const Model& model, const Samples& samples, const CalibrationOptions& options,
                      const Progress& progress) {
  if (!(options.percentile > 50 && options.percentile <= 100)) {
    throw ConfigError(fmt::format("percentile: expected a number over 50 and at most 100, got {}",
                                  options.percentile));
  }
  std::vector<Watch> watches = watches_of(model, options.every_value);
  const Model watched = prepared(model, watches, options.session);
  const uint64_t bytes = options.value_bytes > 0
                             ? options.value_bytes
                             : std::max<uint64_t>(kUsualValueBytes, model.weight_bytes());
  const auto passes = passes_of(watched, watches, largest_sizes(watched, samples, progress), bytes);

  Calibration result{{}, fingerprint_of(model), options.method, samples.size()};
  for (size_t p = 0; p < passes.size(); ++p) {
    const std::vector<Watch>& pass = passes[p];
    Strings outputs(pass.size());
    std::ranges::transform(pass, outputs.begin(), &Watch::output);
    const Session session = plain_session(watched, options.session, outputs);
    std::vector<Observer> observers;
    observers.reserve(pass.size());
    for (const Watch& watch : pass) observers.emplace_back(options, watch.axis);

    const std::string step = passes.size() == 1
                                 ? "Calibrating"
                                 : fmt::format("Calibrating, pass {} of {}", p + 1, passes.size());
    for_each_sample(samples, step, progress, [&](const Tensors& sample) {
      const Tensors values = session.run(sample);
      with_threads(thread_count(options.session.threads), [&] {
        tbb::parallel_for(size_t{0}, pass.size(), [&](size_t i) { observers[i].add(values[i]); });
      });
    });
    for (size_t i = 0; i < pass.size(); ++i)
      result.values[pass[i].name] = observers[i].statistics();
  }
  return result;
}

std::vector<OutputError> measure_error(const Model& original, const Model& changed,
                                       const Samples& samples, const Options& options,
                                       const Progress& progress) {
  const Session first = plain_session(preprocessed(original, options.preprocess), options);
  const Session second = plain_session(preprocessed(changed, options.preprocess), options);
  std::vector<OutputError> errors;
  for (const ValueInfo& output : first.outputs()) {
    if (output.container == Container::tensor) errors.push_back({output.name});
  }
  for_each_sample(samples, "Measuring the error", progress, [&](const Tensors& sample) {
    const Tensors expected = first.run(sample), given = second.run(sample);
    for (OutputError& output : errors) {
      const double error = error_of(given[output.name], expected[output.name]);
      output.mean += error / static_cast<double>(samples.size());
      output.worst = std::max(output.worst, error);
    }
  });
  return errors;
}

}  // namespace yoke
