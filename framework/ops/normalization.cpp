// Softmax, and the normalisations along given axes.
#include <cmath>
#include <numeric>

#include "ops/arrange.hpp"
#include "ops/builder.hpp"
#include "ops/expectations.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "ops/term.hpp"

namespace yoke {
namespace {

void infer_along_axis(Inference& op) {
  op.expect(0, Types::floats);
  op.axis_attribute(op.rank(0));
  op.set_shape(op.shape(0));
}

// Before opset 13, all axes from `axis` on were normalised together.
void upgrade_softmax(Builder& b, Node node, int opset) {
  if (opset >= 13) return b.add(std::move(node));
  node.attributes.try_emplace("axis", int64_t{1});
  complete(node, op_of(node));
  const ValueId x = node.inputs[0];
  const int64_t axis = node.integer("axis");
  if (axis == -1 || (b[x].shape && axis == b[x].rank() - 1)) return b.add(std::move(node));
  const ValueId rows = b.emit(node.op, {b.emit("Flatten", {x}, node.attributes)});
  b.give(node.output(),
         b.emit("Reshape", {rows, b.emit("Shape", {x})}, {{"allowzero", int64_t{1}}}));
}

void decompose_softmax(Builder& b, const Node& node) {
  const Term x(b, node.inputs[0]);
  const ValueId axes = b.ints(Ints{node.integer("axis")});
  const auto sum = [&](Term terms) { return terms.apply("ReduceSum", {axes}); };
  const Term shifted = x - x.apply("ReduceMax", {axes});
  const Term powers = shifted.apply("Exp");
  if (node.op == "Softmax") return (powers / sum(powers)).give(node.output());
  // The peak's own power of 1 is kept out of the sum, where it would drown the small ones.
  const Term peaks = powers.apply("Floor");
  (shifted - (sum(powers - peaks) + (sum(peaks) - 1)).apply("Log1p")).give(node.output());
}

void decompose_hardmax(Builder& b, const Node& node) {
  const Dims shape = b.shape(node.inputs[0]);
  const int64_t axis = node.integer("axis");
  Dims along(shape.size() - axis, 1);
  along[0] = shape[axis];
  ValueId x = node.inputs[0];
  if (!Dim(1).at_most(shape[axis])) {
    // ArgMax refuses an empty axis. Coming last, -inf wins only where it is alone.
    Dims one = shape;
    one[axis] = 1;
    x = arrange::concat(b, {x, arrange::filled(b, -HUGE_VAL, b[x].type, one)}, axis);
  }
  const Term best = Term(b, x).apply("ArgMax", {}, node.attributes);
  equal(best, count_to(b, shape[axis]).reshape(along)).give(node.output());
}

// The node's `axis` and all that follow it.
Ints trailing_axes(const Builder& b, const Node& node) {
  Ints axes(b.rank(node.inputs[0]) - node.integer("axis"));
  std::iota(axes.begin(), axes.end(), node.integer("axis"));
  return axes;
}

void infer_layer_norm(Inference& op) {
  for (size_t i = 1; i < op.node.outputs.size(); ++i)
    op.set_type(type_attribute(op, "stash_type"), i);
  op.expect(0, Types::floats);
  op.expect_same_type({0, 1, 2});
  Dims shape = op.shape(0);
  op.axis_attribute(op.rank(0));
  for (const size_t i : {1, 2}) {
    if (op.has(i)) op.require_broadcasts_to(op.shape(i), shape, "scale and bias must broadcast");
  }
  op.set_shape(std::move(shape));
}

void decompose_layer_norm(Builder& b, const Node& node) {
  const DataType type = b[node.inputs[0]].type;
  // Sums are at least float32, whatever stash_type allows.
  const DataType wide = type == DataType::float64 ? type : DataType::float32;
  const ValueId x = b.cast(node.inputs[0], wide);
  const ValueId along = b.ints(trailing_axes(b, node));

  const ValueId mean = b.emit("ReduceMean", {x, along});
  const ValueId centred = b.emit("Sub", {x, mean});
  const ValueId variance = b.emit("ReduceMean", {b.emit("Mul", {centred, centred}), along});
  const ValueId epsilon = b.scalar(node.get<float>("epsilon"), wide);
  const ValueId deviation = b.emit("Sqrt", {b.emit("Add", {variance, epsilon})});
  ValueId y = b.emit("Mul", {b.cast(b.emit("Div", {centred, deviation}), type), node.inputs[1]});
  if (node.input(2) != kOmitted) y = b.emit("Add", {y, node.inputs[2]});
  b.give(node.output(), y);

  const auto stash = static_cast<DataType>(node.integer("stash_type"));
  if (node.output(1) != kOmitted) b.give(node.output(1), b.cast(mean, stash));
  if (node.output(2) != kOmitted) {
    b.give(node.output(2), b.cast(b.emit("Reciprocal", {deviation}), stash));
  }
}

// Devices see only the form with one output; the statistics come from the decomposition.
void upgrade_layer_norm(Builder& b, Node node, int /*opset*/) {
  complete(node, op_of(node));
  if (node.outputs.size() > 1) node.op = "yoke.LayerNormalizationWithStatistics";
  b.add(std::move(node));
}

void infer_rms_norm(Inference& op) {
  op.set_type(op.type(1));
  op.expect(1, Types::floats);
  infer_along_axis(op);
  op.require_broadcasts_to(op.shape(1), op.shape(0), "the scale must broadcast to the input");
}

void decompose_rms_norm(Builder& b, const Node& node) {
  const Term x(b, node.inputs[0]), scale(b, node.inputs[1]);
  const Term power = square(x).mean(trailing_axes(b, node)) + node.get<float>("epsilon");
  ((x / power.apply("Sqrt")).cast(scale.type()) * scale).give(node.output());
}

void infer_lp_norm(Inference& op) {
  op.check(op.node.integer("p") == 1 || op.node.integer("p") == 2, "p must be 1 or 2");
  infer_along_axis(op);
}

// Dividing by the largest magnitude first keeps the squares in range. Zeros stay zeros.
void decompose_lp_norm(Builder& b, const Node& node) {
  const ValueId axes = b.ints(Ints{node.integer("axis")});
  const auto divisor = [](Term size) {
    return where(equal(size, size.number(0)), size.number(1), size);
  };
  const Term x = Term(b, node.inputs[0]).real();
  const Term peak = x.apply("Abs").apply("ReduceMax", {axes});
  const Term scaled = x / where(peak < INFINITY, divisor(peak), peak.number(1));
  const Term norm = scaled.apply(node.integer("p") == 1 ? "ReduceL1" : "ReduceL2", {axes});
  (scaled / divisor(norm)).give(node.output());
}

void decompose_mean_variance_norm(Builder& b, const Node& node) {
  const Ints& axes = node.get<Ints>("axes");
  const Term x = Term(b, node.inputs[0]).real();
  const Term centred = x - x.mean(axes);
  const Term deviation = square(centred).mean(axes).apply("Sqrt");
  (centred / (deviation + node.get<float>("epsilon"))).give(node.output());
}

}  // namespace

std::vector<Op> normalization_ops() {
  const auto softmax = [](std::string_view name) {
    return Op{.name = name,
              .since = 13,
              .attributes = {{"axis", int64_t{-1}}},
              .infer = infer_along_axis,
              .upgrade = upgrade_softmax,
              .decompose = decompose_softmax};
  };
  Op hardmax = softmax("Hardmax");
  hardmax.decompose = decompose_hardmax;
  hardmax.runs = Runs::as_parts;
  const Op layer_norm{
      .name = "LayerNormalization",
      .since = 17,
      .inputs = {2, 3},
      .outputs = {1, 3},
      .attributes = {{"axis", int64_t{-1}}, {"epsilon", 1e-5F}, {"stash_type", int64_t{1}}},
      .infer = infer_layer_norm,
      .upgrade = upgrade_layer_norm,
      .decompose = decompose_layer_norm};
  Op with_statistics = layer_norm;
  with_statistics.name = "yoke.LayerNormalizationWithStatistics";
  with_statistics.runs = Runs::as_parts;
  return {
      softmax("Softmax"),
      softmax("LogSoftmax"),
      layer_norm,
      with_statistics,
      hardmax,
      {.name = "RMSNormalization",
       .since = 23,
       .inputs = {2, 2},
       .attributes = layer_norm.attributes,
       .infer = infer_rms_norm,
       .decompose = decompose_rms_norm},
      {.name = "LpNormalization",
       .attributes = {{"axis", int64_t{-1}}, {"p", int64_t{2}}},
       .infer = infer_lp_norm,
       .decompose = decompose_lp_norm,
       .runs = Runs::as_parts},
      {.name = "MeanVarianceNormalization",
       .since = 9,
       .attributes = {{"axes", Ints{0, 2, 3}}, {"epsilon", 1e-9F}},
       .infer = [](Inference& op) { op.expect(0, Types::floats); },
       .decompose = decompose_mean_variance_norm,
       .runs = Runs::as_parts},
  };
}

}  // namespace yoke
