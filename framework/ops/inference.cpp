// What an operator's `infer` works with: its node's inputs, its rules and its results.
#include "ops/inference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ops/op.hpp"
#include "tensor/dims.hpp"
#include "tensor/memory.hpp"

namespace yoke {
namespace {

constexpr std::string_view kTooManyAxes = "the result's rank is over the limit of 32";
constexpr std::string_view kTooLarge = "the result would be over the limit of 1 TiB";

// Whether a value's elements are worth reading for the sake of a few of them.
bool can_follow(const Value& value) {
  constexpr size_t kMostBytes = 32 << 10;
  return can_hold_elements(value.type) &&
         (!value.constant || value.constant->bytes() <= kMostBytes);
}

bool is_among(DataType type, Types types) {
  using enum DataType;
  switch (types) {
    case Types::floats:
      return is_floating(type);
    case Types::numbers:
      return is_floating(type) || is_integer(type);
    case Types::integers:
      return is_integer(type);
    case Types::indices:
      return type == int32 || type == int64;
    case Types::strings:
      return type == string;
    case Types::bools:
      break;
  }
  return type == boolean;
}

}  // namespace

int64_t Inference::fixed_size(size_t input, size_t axis) const {
  const Dim& size = shape(input).at(axis);
  return size.is_static() ? size.value() : fixed_shape(input)[axis];
}

Ints Inference::ints(size_t input) {
  expect(input, Types::indices);
  return fixed_ints(graph, node.input(input));
}

double Inference::number(size_t input) {
  const Tensor tensor = fixed_contents(graph, node.input(input));
  check(tensor.size() == 1, fmt::format("input {} must have one element", input));
  return tensor.to_doubles()[0];
}

void Inference::expect(size_t input, Types types) const {
  if (!has(input) || is_among(type(input), types)) return;
  constexpr std::array kNames{"a floating-point type", "a numeric type", "an integer type",
                              "int32 or int64",        "bool",           "strings"};
  check(false, fmt::format("input {} must have {}", input, kNames.at(static_cast<size_t>(types))));
}

void Inference::expect_same_type(std::initializer_list<size_t> inputs) const {
  const size_t first = *inputs.begin();
  for (const size_t input : inputs) {
    if (has(input) && type(input) != type(first)) {
      check(false, fmt::format("inputs {} and {} must have the same type", first, input));
    }
  }
}

void Inference::expect_rank(size_t input, int expected) const {
  if (has(input) && rank(input) != expected) {
    check(false, fmt::format("input {} must have rank {}", input, expected));
  }
}

// None if there are more than `most`.
std::vector<Value> Inference::operands(size_t most) const {
  constexpr size_t kMostShown = 32;
  std::vector<Value> operands;
  if (node.inputs.size() > most) return operands;
  for (const ValueId id : node.inputs) {
    if (id == kOmitted) continue;
    const Value& value = graph.values[id];
    operands.push_back(value.form());
    if (value.elements && value.elements->size() <= kMostShown)
      operands.back().elements = value.elements;
  }
  return operands;
}

void Inference::check(bool holds, std::string_view rule) const {
  constexpr size_t kMostListed = 1024;
  if (!holds) throw ModelError(broken_rule(node.name, node.op, operands(kMostListed), rule));
}

void Inference::require_at_least(const Dim& size, const Dim& least, std::string_view rule) {
  if (least.at_most(size)) return;
  const Dim slack = size - least;
  check(!slack.at_most(-1), rule);
  if (graph.guarded.insert(slack).second) {
    constexpr size_t kMostKept = 32;  // a node may have a guard for each input
    graph.guards.push_back({slack, node.name, node.op, std::string(rule), operands(kMostKept)});
  }
}

Dim Inference::require_equal(const Dim& a, const Dim& b, std::string_view rule) {
  if (a != b) require_at_least(0, abs(a - b), rule);
  return b.is_static() ? b : a;
}

Dims Inference::broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const Dim& x = a[a.size() - i];
    const Dim& y = b[b.size() - i];
    if (x != y && x != 1 && y != 1) {
      require_at_least(0, min(abs(x - y), min(abs(x - 1), abs(y - 1))),
                       "the shapes cannot be broadcast together");
    }
    result[result.size() - i] = yoke::broadcast(x, y);
  }
  return result;
}

void Inference::require_broadcasts_to(const Dims& from, const Dims& to, std::string_view rule) {
  check(from.size() <= to.size(), rule);
  for (size_t i = 1; i <= from.size(); ++i) {
    const Dim& size = from[from.size() - i];
    const Dim& target = to[to.size() - i];
    if (size != 1 && size != target) {
      require_at_least(0, min(abs(size - target), abs(size - 1)), rule);
    }
  }
}

size_t Inference::axis(int64_t axis, int rank) const {
  if (axis < -rank || axis >= rank) {
    check(false, fmt::format("axis {} is out of range for rank {}", axis, rank));
  }
  return axis < 0 ? axis + rank : axis;
}

size_t Inference::axis_attribute(int rank) {
  const size_t index = axis(node.integer("axis"), rank);
  node.attributes["axis"] = static_cast<int64_t>(index);
  return index;
}

std::vector<bool> Inference::axis_set(const Ints& axes, int rank) const {
  std::vector<bool> chosen(rank);
  for (const int64_t given : axes) {
    const size_t index = axis(given, rank);
    check(!chosen[index], "an axis is listed twice");
    chosen[index] = true;
  }
  return chosen;
}

void Inference::set_type(DataType type, size_t output) {
  if (node.output(output) != kOmitted) graph.values[node.outputs[output]].type = type;
}

void Inference::set_shape(Dims shape, size_t output) {
  if (node.output(output) == kOmitted) return;
  check(shape.size() <= kMaxRank, kTooManyAxes);
  Value& result = graph.values[node.outputs[output]];
  check(is_within_limit(result.type, shape), kTooLarge);
  Dim bytes = static_cast<int64_t>(size_of(result.type));
  Dims varying;
  for (Dim& size : shape) {
    if (size.is_unknown()) continue;
    require_at_least(size, 0, "the result would have a negative size");
    size = as_size(size);
    if (!size.is_static()) varying.push_back(size);
    if (size.is_static() && size != 0) bytes = bytes * size;
  }
  // Most results are no larger than an input, which is within the limit in any run.
  const auto is_as_large = [&](ValueId id) {
    if (id == kOmitted) return false;
    const Value& input = graph.values[id];
    return input.is_tensor() && input.shape == shape && size_of(input.type) >= size_of(result.type);
  };
  if (!varying.empty() && std::ranges::none_of(node.inputs, is_as_large)) {
    Dim count = 1;
    for (const Dim& size : varying) count = as_size(count * size);
    require_at_least(kMaxTensorBytes, count * bytes, kTooLarge);
  }
  result.shape = std::move(shape);
}

void Inference::set_form(const Value& like, size_t output) {
  if (node.output(output) == kOmitted) return;
  check(!like.shape || like.shape->size() <= kMaxRank, kTooManyAxes);
  Value form = like.form();
  form.name = std::move(graph.values[node.outputs[output]].name);
  graph.values[node.outputs[output]] = std::move(form);
}

void Inference::follow(const std::function<Dims()>& compute) {
  Value& result = graph.values[node.output()];
  // PyTorch orders the pads of Pad by passing them through these three as a matrix.
  const int most_axes =
      node.op == "Reshape" || node.op == "Slice" || node.op == "Transpose" ? 2 : 1;
  if (!can_hold_elements(result.type) || result.rank() > most_axes ||
      !static_values(result.dims()) || product(result.dims()).value() > kMaxElements) {
    return;
  }
  for (const ValueId id : node.inputs) {
    if (id != kOmitted && !can_follow(graph.values[id]) && node.op != "Shape" && node.op != "Size")
      return;
  }
  try {
    Dims elements = compute();
    if (result.type == DataType::int32) {
      for (const Dim& element : elements) {
        // What wraps around is left to the kernel.
        if (element.is_static() && element.value() != static_cast<int32_t>(element.value())) return;
        require_at_least(INT32_MAX, max(element, -1 - element), "a size does not fit in int32");
      }
    }
    result.elements = std::move(elements);
  } catch (const ArithmeticError&) {
    result.elements.reset();  // likewise
  } catch (const Blocker&) {
    result.elements.reset();  // knowing them is a gain, not a need
  }
}

void infer(Graph& graph, Node& node) {
  const auto each_output = [&](auto change) {
    for (const ValueId id : node.outputs) {
      if (id != kOmitted) change(graph.values[id]);
    }
  };
  const DataType first = node.input(0) == kOmitted ? DataType::float32 : graph.in(node, 0).type;
  each_output([&](Value& output) { output = {std::move(output.name), first}; });
  node.blocker.reset();

  Inference inference(graph, node);
  const Op& op = op_of(node);
  const bool on_host = runs_on_host(graph, node);
  for (size_t i = 0; i < node.inputs.size() && !on_host; ++i) {
    inference.check(!inference.has(i) || inference.value(i).is_tensor(), "expected tensors");
  }
  try {
    if (op.infer) op.infer(inference);
    if (on_host || op.runs == Runs::as_parts) return;
    for (const ValueId input : node.inputs) {
      if (input != kOmitted) known_shape(graph, input);
    }
  } catch (const Blocker& blocker) {
    node.blocker = blocker;
    each_output([](Value& output) {
      output.shape.reset();
      output.elements.reset();
    });
  } catch (const ArithmeticError& error) {
    inference.check(false, error.what());
  }
}

}  // namespace yoke
