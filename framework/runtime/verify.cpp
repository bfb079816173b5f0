// Checks a model's real plan against a plain run on the host's device.
#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <yoke/verify.hpp>

#include "formats/compiled_file.hpp"
#include "model/document.hpp"
#include "runtime/comparison.hpp"
#include "runtime/compiler.hpp"
#include "runtime/routine.hpp"
#include "runtime/signature.hpp"
#include "tensor/containers.hpp"

namespace yoke {
namespace {

// The real and imaginary parts of a complex tensor, as a view.
Tensor parts_of(Tensor complex) {
  const DataType part =
      complex.type() == DataType::complex64 ? DataType::float32 : DataType::float64;
  return Tensor::view(part, {std::ssize(complex), 2}, complex.data());
}

// The first `count` nodes, whose outputs are all that the rest would need of them. Cutting the
// graph keeps the fusions before the cut; exposing inner values instead would undo the one at
// fault.
Graph head_of(Graph graph, size_t count) {
  std::vector<size_t> head(count);
  std::iota(head.begin(), head.end(), 0);
  const Subgraph part = Subgraph::of(graph, head, graph.count_readers());
  graph.nodes.resize(count);
  graph.outputs.clear();
  for (const ValueId id : part.outputs) graph.outputs.push_back({graph.values[id].name, id});
  return graph;
}

// A plain run rounds every 16-bit float, and the real one only some.
double usual_tolerance(const Graph& graph, Precision precision) {
  double tolerance = tolerance_of(DataType::float32, precision);
  for (const Value& value : graph.values) tolerance = std::max(tolerance, tolerance_of(value.type));
  for (const Node& node : graph.nodes) {
    for (const auto& body : node.bodies)
      tolerance = std::max(tolerance, usual_tolerance(*body.second, precision));
  }
  return tolerance;
}

// Whether any of the first `count` nodes does.
bool rounds_activations(const Graph& graph, size_t count) {
  const auto body_does = [](const auto& body) {
    return rounds_activations(*body.second, body.second->nodes.size());
  };
  return std::any_of(graph.nodes.begin(), graph.nodes.begin() + count, [&](const Node& node) {
    return (node.op.ends_with("QuantizeLinear") && !graph.in(node, 0).constant) ||
           std::ranges::any_of(node.bodies, body_does);
  });
}

constexpr std::string_view kAdviceForCodes =
    "The model quantizes its activations, so correct plans may differ too: a value halfway between "
    "two codes can get either, and later layers spread such single steps. Compare its outputs with "
    "the float model's instead, or give a tolerance as large as the error that quantizing cost.";

struct Comparison {
  std::vector<Verification::Output> outputs;
  Explanation explanation;

  Verification::Output worst() const {
    const auto found = std::max_element(outputs.begin(), outputs.end(),
                                        [](auto& a, auto& b) { return a.error < b.error; });
    return found == outputs.end() ? Verification::Output{} : *found;
  }
};

}  // namespace

Options plain_options(const Options& options) {
  return {.threads = options.threads,
          .cache = options.cache,
          .strategy = Strategy::first_accepts,
          .plugins = options.plugins};
}

double tolerance_of(DataType type, Precision precision) {
  if (type == DataType::float32 && precision != Precision::exact)
    type = precision == Precision::fp16 ? DataType::float16 : DataType::bfloat16;
  return type == DataType::float64    ? 1e-9
         : type == DataType::float32  ? 1e-4
         : type == DataType::float16  ? 1e-2
         : type == DataType::bfloat16 ? 5e-2
                                      : 0;
}

double relative_error(const Tensor& given, const Tensor& expected) {
  if (given.type() != expected.type() || given.shape() != expected.shape()) return INFINITY;
  if (given.size() == 0) return 0;
  if (given.type() == DataType::complex64 || given.type() == DataType::complex128) {
    return relative_error(parts_of(given), parts_of(expected));
  }
  if (!is_floating(given.type())) return given == expected ? 0 : INFINITY;
  const std::vector<double> a = given.to_doubles();
  const std::vector<double> b = expected.to_doubles();
  // In units of the largest element, since the squares of doubles may overflow or vanish.
  double unit = DBL_MIN;
  for (const std::vector<double>* side : {&a, &b}) {
    for (const double x : *side) unit = std::isfinite(x) ? std::max(unit, std::abs(x)) : unit;
  }
  const auto square = [unit](double x) { return x / unit * (x / unit); };
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      difference += square(a[i] - b[i]);
      norm += square(b[i]);
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

double worst_error(Datum given, Datum expected) {
  Sequence a;
  Sequence b;
  for_each_tensor(given, [&](const Tensor& tensor) { a.push_back(tensor); });
  for_each_tensor(expected, [&](const Tensor& tensor) { b.push_back(tensor); });
  if (a.size() != b.size()) return INFINITY;
  double worst = 0;
  for (size_t i = 0; i < a.size(); ++i) worst = std::max(worst, relative_error(a[i], b[i]));
  return worst;
}

Verification verify(const Model& model, const Options& options, const Tensors& inputs,
                    std::optional<double> tolerance,
                    const std::function<void(std::string_view)>& progress) {
  const Model prepared = preprocessed(model, options.preprocess);
  const Model::State& source = prepared.state();
  expect_outputs(source);
  Arguments arguments = Signature(source).check(inputs);
  std::ranges::for_each(arguments.data, bring_to_host);
  const Graph graph = with_defaults(source.graph, source.defaults, arguments.overridden);
  const Options real = options_for(source, options);
  const Gears gears{{arguments.symbols}, "those of the inputs"};

  const auto compare = [&](const Graph& part, std::string_view step) {
    if (progress) progress(step);
    Comparison comparison;
    const auto run = [&](const Options& with, Policy::Style style) {
      Graph pinned = part;
      Compiler compiler(with, source, pinned, style);
      const auto routine = compiler.compile(std::move(pinned), gears);
      Data results = routine->run(arguments.data, arguments.symbols, {}, {});
      if (style == Policy::Style::tuned) comparison.explanation = compiler.explanation();
      return results;
    };
    Data given = run(real, Policy::Style::tuned);
    Data expected = run(plain_options(options), Policy::Style::plain);
    source.files.check_unchanged();
    for (size_t i = 0; i < given.size(); ++i) {
      comparison.outputs.push_back({part.outputs[i].name, worst_error(given[i], expected[i])});
    }
    return comparison;
  };

  const Comparison whole = compare(graph, "comparing the plan with a plain run");
  Verification::Output worst = whole.worst();
  const double limit = tolerance.value_or(usual_tolerance(graph, real.precision));
  Verification result{worst.error <= limit, whole.outputs, {}, limit};
  if (result.passed || graph.nodes.empty()) return result;

  size_t good = 0;
  size_t bad = graph.nodes.size();
  while (bad - good > 1) {
    const size_t middle = std::midpoint(good, bad);
    const Verification::Output found =
        compare(head_of(graph, middle), fmt::format("bisecting: {} nodes left", bad - good))
            .worst();
    if (found.error <= limit) {
      good = middle;
    } else {
      bad = middle;
      worst = found;
    }
  }
  const Explanation::Node& node = whole.explanation.nodes[graph.nodes[good].origins.front()];
  result.culprit = {node.name, node.op, node.device.value_or("host"), worst.name, worst.error};
  if (rounds_activations(graph, bad)) result.advice = kAdviceForCodes;
  return result;
}

}  // namespace yoke
