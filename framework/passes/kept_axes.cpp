// The axes along which each kernel works position by position. Composites need no entry, since
// their parts are asked.
#include <algorithm>
#include <numeric>

#include "ops/known.hpp"
#include "passes/rows.hpp"

namespace yoke {
namespace {

using Axis = std::optional<int>;

// One axis of one input of a node.
struct Question {
  Graph& graph;
  const Node& node;
  size_t input;
  int axis;
  size_t output;

  int rank(size_t of) const { return graph.in(node, of).rank(); }
  int result_rank() const { return graph.out(node, output).rank(); }
  bool has(size_t i) const { return node.input(i) != kOmitted; }
  Ints ints(size_t i) const { return has(i) ? fixed_ints(graph, node.input(i)) : Ints(); }
  // Axes of the first input, counted from the front.
  int forward(int64_t given) const { return static_cast<int>(given < 0 ? given + rank(0) : given); }
  int axis_attribute() const { return forward(node.integer("axis")); }
  // Where the axis stands among those that input `i` lists, which by default are the first `count`.
  std::optional<size_t> place_in(size_t i, size_t count) const {
    Ints axes(count);
    std::iota(axes.begin(), axes.end(), 0);
    if (has(i)) axes = ints(i);
    for (size_t place = 0; place < axes.size(); ++place) {
      if (forward(axes[place]) == axis) return place;
    }
    return {};
  }
  Axis same_if(bool condition) const { return condition ? Axis(axis) : Axis(); }
};

Axis elementwise(const Question& q) { return q.axis + q.result_rank() - q.rank(q.input); }
Axis any_of_first(const Question& q) { return q.input == 0 ? elementwise(q) : Axis(); }
// The indices that MaxPool also gives count through the whole batch.
Axis leading(const Question& q) { return q.same_if(q.input == 0 && q.axis == 0 && q.output == 0); }
Axis leading_of_all(const Question& q) { return q.same_if(q.axis == 0); }
Axis beside_axis_of_all(const Question& q) { return q.same_if(q.axis != q.axis_attribute()); }
Axis beside_axis(const Question& q) { return q.input == 0 ? beside_axis_of_all(q) : Axis(); }
Axis cumulative(const Question& q) { return q.same_if(q.input == 0 && !q.place_in(1, 0)); }

Axis quantization(const Question& q) {
  if (q.input != 0) return {};
  if (product(known_shape(q.graph, q.node.input(1))) == 1) return q.axis;
  return q.node.integer("block_size") == 0 ? beside_axis(q) : Axis();
}

Axis after_reducing(const Question& q, const Ints& axes) {
  if (q.input != 0) return {};
  int dropped = 0;
  for (const int64_t axis : axes) {
    if (q.forward(axis) == q.axis) return {};
    if (q.forward(axis) < q.axis && q.node.integer("keepdims") == 0) ++dropped;
  }
  return q.axis - dropped;
}

Axis reduction(const Question& q) {
  const Ints axes = q.ints(1);
  if (axes.empty() && q.node.integer("noop_with_empty_axes") == 0) return {};
  return after_reducing(q, axes);
}

Axis arg_reduction(const Question& q) { return after_reducing(q, {q.node.integer("axis")}); }

Axis transpose(const Question& q) {
  const Ints& perm = q.node.get<Ints>("perm");
  return static_cast<int>(std::ranges::find(perm, q.axis) - perm.begin());
}

// A slice that goes forward and leaves an axis as long as it was takes all of it.
Axis slice(const Question& q) {
  if (q.input != 0) return {};
  const Ints steps = q.ints(4);
  const auto place = q.place_in(3, steps.size());
  return q.same_if(steps.empty() || !place || steps.at(*place) == 1);
}

// Where the length stays, no padding in front means none behind.
Axis pad(const Question& q) {
  if (q.input != 0) return {};
  const auto place = q.place_in(3, q.rank(0));
  return q.same_if(!place || known_elements(q.graph, q.node.input(1)).at(*place) == 0);
}

Axis resize(const Question& q) {
  return q.same_if(q.input == 0 &&
                   q.node.get<std::string>("keep_aspect_ratio_policy") == "stretch" &&
                   !q.node.get<std::string>("coordinate_transformation_mode").starts_with("tf_"));
}

Axis gather(const Question& q) {
  const int along = q.axis_attribute();
  if (q.input == 1) return along + q.axis;
  return q.axis > along ? Axis(q.axis + q.rank(1) - 1) : q.same_if(q.axis < along);
}

Axis gather_nd(const Question& q) {
  if (q.input == 1) return q.same_if(q.axis < q.rank(1) - 1);
  const int from_end = elementwise(q).value();
  return from_end >= q.rank(1) - 1 ? from_end : q.same_if(q.axis < q.node.integer("batch_dims"));
}

Axis matmul(const Question& q) {
  const int rank = q.rank(q.input), other = q.rank(1 - q.input);
  const int summed = q.input == 0 || rank == 1 ? rank - 1 : rank - 2;
  if (q.axis == summed) return {};
  return other == 1 ? Axis(q.axis - (q.axis > summed ? 1 : 0)) : elementwise(q);
}

Axis recurrent(const Question& q) {
  enum : uint8_t { kX = 0, kLengths = 4, kHidden = 5, kCell = 6 };
  const bool is_first = q.node.integer("layout") != 0;
  const bool has_batch = q.input == kX || (q.input >= kLengths && q.input <= kCell);
  if (!has_batch || q.axis != (is_first || q.input == kLengths ? 0 : 1)) return {};
  return is_first ? 0 : q.output == 0 ? 2 : 1;
}

using Rule = Axis (*)(const Question&);

Rule rule_for(std::string_view op) {
  static const auto rules = [] {
    std::map<std::string_view, Rule> all;
    const auto add = [&](Rule rule, std::initializer_list<std::string_view> ops) {
      for (const std::string_view name : ops) all[name] = rule;
    };
    add(elementwise, {"Abs",       "Acos",         "Acosh",
                      "Add",       "And",          "Asin",
                      "Asinh",     "Atan",         "Atanh",
                      "BitShift",  "BitwiseAnd",   "BitwiseNot",
                      "BitwiseOr", "BitwiseXor",   "Cast",
                      "Ceil",      "Clip",         "Cos",
                      "Cosh",      "Div",          "Equal",
                      "Erf",       "Exp",          "Expm1",
                      "Floor",     "Greater",      "GreaterOrEqual",
                      "IsNaN",     "Less",         "LessOrEqual",
                      "Log",       "Log1p",        "Max",
                      "Min",       "Mod",          "Mul",
                      "Neg",       "Not",          "Or",
                      "Pow",       "Reciprocal",   "RegexFullMatch",
                      "Relu",      "Round",        "Sigmoid",
                      "Sign",      "Sin",          "Sinh",
                      "Sqrt",      "StringConcat", "Sub",
                      "Tan",       "Tanh",         "Where",
                      "Xor"});
    add(any_of_first, {"Expand", "yoke.Lookup"});
    add(leading, {"AveragePool", "Col2Im", "Conv", "LpPool", "MaxPool", "yoke.CouplePairs",
                  "yoke.Forest", "yoke.SquaredDistances"});
    add(leading_of_all, {"GridSample"});
    add(beside_axis, {"LogCumSumExp", "Split", "TopK"});
    add(beside_axis_of_all, {"Concat", "GatherElements", "ScatterElements"});
    add(cumulative, {"CumProd", "CumSum"});
    add(quantization, {"DequantizeLinear", "QuantizeLinear"});
    add(reduction, {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"});
    add(arg_reduction, {"ArgMax", "ArgMin"});
    add(recurrent, {"GRU", "LSTM", "RNN"});
    add(gather, {"Gather"});
    add(gather_nd, {"GatherND"});
    add(matmul, {"MatMul"});
    add(pad, {"Pad"});
    add(resize, {"Resize"});
    add(slice, {"Slice"});
    add(transpose, {"Transpose"});
    return all;
  }();
  const auto found = rules.find(op);
  return found == rules.end() ? nullptr : found->second;
}

}  // namespace

Axis kept_axis(Graph& graph, const Node& node, size_t input, int axis, size_t output) {
  const Rule rule = rule_for(node.op);
  return rule == nullptr ? Axis() : rule({graph, node, input, axis, output});
}

bool broadcasts(const Node& node) {
  const Rule rule = rule_for(node.op);
  return rule == elementwise || rule == any_of_first || rule == matmul;
}

}  // namespace yoke
