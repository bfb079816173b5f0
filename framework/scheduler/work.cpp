// Counts a node's operations and bytes.
#include "scheduler/work.hpp"

#include <algorithm>
#include <unordered_map>

#include "devices/flat_graph.hpp"

namespace yoke {
namespace {

using Kind = Work::Kind;

double count_of(const Value& value, Evaluator& sizes) {
  double count = 1;
  for (const Dim& dim : value.dims()) {
    const int64_t size = dim.is_static() ? dim.value() : likely_size(sizes, dim);
    count *= static_cast<double>(std::max<int64_t>(size, 0));
  }
  return count;
}

struct Counter {
  const Graph& graph;
  const Node& node;
  Evaluator& sizes;

  double in(size_t i) const { return count_of(graph.in(node, i), sizes); }
  double out() const { return count_of(graph.out(node), sizes); }
  // A negative axis counts from the end.
  double size(size_t input, int axis) const {
    const Dims& dims = graph.in(node, input).dims();
    const int64_t size = likely_size(sizes, dims.at(axis < 0 ? axis + dims.size() : axis));
    return static_cast<double>(std::max<int64_t>(size, 1));
  }
  double bytes(const std::vector<ValueId>& values) const {
    double bytes = 0;
    for (const ValueId id : values) bytes += id == kOmitted ? 0 : bytes_of(graph.values[id], sizes);
    return bytes;
  }
  double weights(size_t i) const {
    return graph.in(node, i).constant ? bytes_of(graph.in(node, i), sizes) : 0;
  }
  double moved() const { return bytes_of(graph.in(node, 0), sizes) + bytes(node.outputs); }
  bool is_all(std::string_view key, int64_t value) const {
    return !node.attributes.contains(key) ||
           std::ranges::all_of(node.get<Ints>(key), [&](int64_t x) { return x == value; });
  }
};

Work matmul(const Counter& c) {
  return {Kind::product, 2 * c.out() * c.size(0, -1), c.weights(0) + c.weights(1), c.moved()};
}

Work gemm(const Counter& c) {
  return {Kind::product, 2 * c.out() * c.size(1, c.node.integer("transB") != 0 ? 1 : 0),
          c.weights(1), c.moved()};
}

Work convolution(const Counter& c) {
  constexpr double kFewChannels = 16, kFewPixels = 100;
  const double taps = c.in(1) / c.size(1, 0);
  const double channels = c.size(1, 1);
  Kind kind = Kind::convolution;
  if (channels == 1 && c.size(0, 1) > 1) kind = Kind::depthwise;
  if (channels >= kFewChannels && c.out() / c.size(1, 0) >= kFewPixels && taps == 9 * channels &&
      c.size(1, -1) == 3 && c.is_all("strides", 1) && c.is_all("dilations", 1)) {
    kind = Kind::window;
  }
  return {kind, 2 * c.out() * taps, c.weights(1), kind == Kind::convolution ? c.moved() : 0};
}

Work pool(const Counter& c) {
  double taps = 1;
  for (const int64_t size : c.node.get<Ints>("kernel_shape")) taps *= static_cast<double>(size);
  return {Kind::depthwise, 2 * c.out() * taps};
}

Work attention(const Counter& c) {
  return {Kind::attention, 2 * (c.in(0) + c.out()) * c.size(1, -2)};
}

// The inputs' product is done for all steps at once, so only R is read again and again.
Work recurrent(const Counter& c) {
  const int time_axis = c.node.integer("layout") != 0 ? 1 : 0;
  return {Kind::product, 2 * c.size(0, 1 - time_axis) * (c.in(1) + c.in(2)), c.weights(2), 0,
          c.size(0, time_axis)};
}

Work stream(const Counter& c) {
  return {Kind::stream, c.bytes(c.node.inputs) + c.bytes(c.node.outputs)};
}
Work rows(const Counter& c) { return {Kind::rows, stream(c).amount}; }
// It reads only what it writes.
Work selection(const Counter& c) { return {Kind::stream, 2 * c.bytes(c.node.outputs)}; }
Work nothing(const Counter& /*c*/) { return {}; }

using Formula = Work (*)(const Counter&);

std::unordered_map<std::string_view, Formula> formulas() {
  const std::pair<Formula, std::vector<std::string_view>> families[] = {
      {matmul, {"MatMul", "MatMulInteger"}},
      {gemm, {"Gemm"}},
      {convolution, {"Conv", "ConvInteger", "DeformConv"}},
      {pool, {"MaxPool", "AveragePool", "LpPool"}},
      {attention, {"yoke.Attention"}},
      {recurrent, {"LSTM", "GRU", "RNN"}},
      {selection, {"Gather", "GatherND", "Slice", "Split"}},
      {nothing, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"}},
      {stream,
       {"Abs",
        "Add",
        "And",
        "BatchNormalization",
        "Cast",
        "Clip",
        "Concat",
        "DequantizeLinear",
        "Div",
        "Equal",
        "Expand",
        "GlobalAveragePool",
        "GlobalMaxPool",
        "Greater",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Less",
        "Max",
        "Min",
        "Mul",
        "Neg",
        "Not",
        "Or",
        "Pad",
        "PRelu",
        "QuantizeLinear",
        "ReduceMax",
        "ReduceMean",
        "ReduceMin",
        "ReduceSum",
        "Relu",
        "Sub",
        "Transpose",
        "Where"}},
  };
  std::unordered_map<std::string_view, Formula> table;
  for (const auto& [formula, ops] : families) {
    for (const std::string_view op : ops) table[op] = formula;
  }
  return table;
}

}  // namespace

double bytes_of(const Value& value, Evaluator& sizes) {
  return count_of(value, sizes) * static_cast<double>(size_of(value.type));
}

Work work_of(const Graph& graph, const Node& node, Evaluator& sizes) {
  static const auto kFormulas = formulas();
  const auto found = kFormulas.find(node.op);
  return (found != kFormulas.end() ? found->second : rows)({graph, node, sizes});
}

// A vector or a matrix unit takes as many more factors at a time as they are narrower. The faster
// algorithms of a window need float32's digits.
Work narrowed(Work work, DataType factors) {
  const double width = static_cast<double>(size_of(factors)) / sizeof(float);
  if (!Work::is_arithmetic(work.kind) || width == 0 || width >= 1) return work;
  if (work.kind == Kind::window) work.kind = Kind::convolution;
  work.amount *= width;
  work.weight_bytes *= width;
  return work;
}

}  // namespace yoke
