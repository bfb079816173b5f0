// Computes what a case must give, and compares a plugin's results with that.
#include "conformance/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <yoke/verify.hpp>

#include "conformance/target.hpp"

namespace yoke::conformance {
namespace {

std::span<const std::byte> bytes_at(const Tensor& tensor, size_t index) {
  const size_t width = size_of(tensor.type());
  return {static_cast<const std::byte*>(tensor.data()) + index * width, width};
}

bool is_unwritten(const Tensor& tensor, size_t index) {
  const auto bytes = bytes_at(tensor, index);
  return std::ranges::count(bytes, kUnwritten) == std::ssize(bytes);
}

std::string place_of(size_t index, const Sizes& shape) {
  Sizes place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    place[axis] = static_cast<int64_t>(index) % shape[axis];
  return fmt::format("[{}]", fmt::join(place, ","));
}

// Infinite where only one of them is a NaN or an infinity.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : INFINITY;
}

}  // namespace

Trial::Trial(const Case& given, const Session& reference, Variation variation, Precision precision,
             Dice dice)
    : of(given),
      variation(variation),
      precision(precision),
      feeds(given.inputs(variation, dice, precision != Precision::exact)),
      results(reference.run(feeds)) {
  Evaluator evaluate(given.symbols(variation));
  const Graph& graph = given.graph;
  const auto tensor_at = [&](ValueId id) {
    const Value& value = graph.values[id];
    if (const auto port = std::ranges::find(graph.inputs, id, &Port::value);
        port != graph.inputs.end())
      return feeds[port->name];
    if (value.elements)
      return integer_tensor(value.type, evaluate(value.dims()), evaluate(*value.elements));
    const auto port = std::ranges::find(graph.outputs, id, &Port::value);
    return results[port != graph.outputs.end() ? port->name : value.name];
  };
  std::ranges::transform(given.part.inputs, std::back_inserter(inputs), tensor_at);
  std::ranges::transform(given.part.outputs, std::back_inserter(outputs), tensor_at);
}

void Trial::compare(const std::string& name, const Tensor& given, const Tensor& expected) const {
  if (given.type() != expected.type() || given.shape() != expected.shape())
    throw Fault(fmt::format("{} is {}, not {}", name, to_string(given), to_string(expected)));
  const auto fail = [&](size_t index, const std::string& how) {
    throw Fault(fmt::format("{} is wrong: element {} {}", name, place_of(index, given.shape()),
                            is_unwritten(given, index) ? "was never written" : how));
  };
  const DataType type = expected.type();
  if (type == DataType::string || type == DataType::boolean) {
    for (size_t i = 0; i < given.size(); ++i) {
      const bool is_same =
          type == DataType::boolean
              ? bytes_at(given, i)[0] == bytes_at(expected, i)[0]
              : !is_unwritten(given, i) && std::string_view(given.values<String>()[i]) ==
                                               std::string_view(expected.values<String>()[i]);
      if (!is_same) fail(i, "differs from the CPU's");
    }
    return;
  }
  if (given == expected) return;

  const std::vector<double> a = given.to_doubles(), b = expected.to_doubles();
  size_t worst = 0;
  double difference = 0, norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (distance(a[i], b[i]) > distance(a[worst], b[worst])) worst = i;
    difference = std::hypot(difference, distance(a[i], b[i]));
    if (std::isfinite(b[i])) norm = std::hypot(norm, b[i]);
  }
  const std::string how = fmt::format("is {:.7g}, and the CPU's is {:.7g}", a[worst], b[worst]);
  if (!is_floating(type)) {
    const int steps = size_of(type) == 1 ? of.steps : 0;
    if (steps == 0) fail(worst, how);
    if (distance(a[worst], b[worst]) > steps)
      fail(worst, fmt::format("{}; the limit is {} steps", how, steps));
    return;
  }
  // Where terms cancel, the error is relative to the terms, which are near 1.
  const double error = difference / std::max(norm, 0.1 * std::sqrt(a.size()));
  const double limit = std::max(tolerance_of(type, precision), tolerance_of(of.type, precision));
  if (error > limit)
    fail(worst,
         fmt::format("{}; the relative error is {:.2g}, and the limit {}", how, error, limit));
}

}  // namespace yoke::conformance
