// Operators that draw random numbers. All are built on one primitive, yoke.Random.
#include "ops/expectations.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "ops/term.hpp"

namespace yoke {
namespace {

// yoke.Random(shape) gives new numbers of `dtype`, float32 or float64, on each run: from [0, 1), or
// with `normal` from the standard normal distribution. A `seed` fixes the series of a session.
void infer_random(Inference& op) {
  op.set_type(static_cast<DataType>(op.node.integer("dtype")));
  op.set_shape(op.elements(0));
}

Term draw(Builder& b, const Node& node, const Dims& shape, DataType type, bool normal = false) {
  Attributes attributes{{"dtype", static_cast<int64_t>(type)}, {"normal", int64_t{normal}}};
  if (const auto seed = node.attributes.find("seed"); seed != node.attributes.end()) {
    const auto* whole = std::get_if<int64_t>(&seed->second);
    attributes["seed"] = whole != nullptr ? static_cast<float>(*whole) : seed->second;
  }
  return {b, b.emit("yoke.Random", {b.ints(shape)}, std::move(attributes))};
}

void infer_noise(Inference& op) {
  op.check(is_floating(choose_result_type(op, "dtype")), "dtype must be a floating-point type");
}

void decompose_noise(Builder& b, const Node& node) {
  Dims shape;
  if (node.inputs.empty()) {
    shape.assign(node.get<Ints>("shape").begin(), node.get<Ints>("shape").end());
  } else {
    shape = b.shape(node.inputs[0]);
  }
  const bool normal = node.op.starts_with("RandomNormal");
  const double offset = node.get<float>(normal ? "mean" : "low");
  const double scale = normal ? node.get<float>("scale") : node.get<float>("high") - offset;
  const DataType type = b[node.output()].type;
  const Term x = draw(b, node, shape, type == DataType::float64 ? type : DataType::float32, normal);
  (x * scale + offset).give(node.output());
}

void infer_bernoulli(Inference& op) {
  choose_result_type(op, "dtype");
  op.expect(0, Types::floats);
}

void decompose_bernoulli(Builder& b, const Node& node) {
  const Dims shape = b.shape(node.inputs[0]);
  const Term chance = Term(b, node.inputs[0]).real();
  (draw(b, node, shape, chance.type()) < chance).give(node.output());
}

void infer_multinomial(Inference& op) {
  const DataType type = choose_result_type(op, "dtype");
  op.check(type == DataType::int32 || type == DataType::int64, "dtype must be int32 or int64");
  op.check(op.node.integer("sample_size") >= 0, "sample_size must not be negative");
  op.expect(0, Types::floats);
  op.expect_rank(0, 2);
}

// With Gumbel noise added, each logit is the largest as often as its softmax says.
void decompose_multinomial(Builder& b, const Node& node) {
  const Dims shape = b.shape(node.inputs[0]);
  const Term logits =
      Term(b, node.inputs[0]).cast(DataType::float64).reshape({shape[0], 1, shape[1]});
  const Term uniform =
      draw(b, node, {shape[0], node.integer("sample_size"), shape[1]}, DataType::float64);
  (logits - (-uniform.apply("Log")).apply("Log"))
      .apply("ArgMax", {}, {{"axis", int64_t{2}}, {"keepdims", int64_t{0}}})
      .give(node.output());
}

// Outside training, Dropout passes its input through and its mask is all true.
void upgrade_dropout(Builder& b, Node node, int opset) {
  complete(node, op_of(node));
  const ValueId x = node.inputs[0];
  if (node.input(2) != kOmitted) {
    const Value& mode = b[node.inputs[2]];
    const bool is_off = mode.constant && mode.constant->bytes() == size_of(mode.type) &&
                        mode.read().to_doubles() == std::vector{0.0};
    if (!is_off) return b.add(std::move(node));
  }
  b.give(node.output(), x);
  if (node.output(1) == kOmitted) return;
  const ValueId one =
      opset < 10 ? b.scalar(1, b[x].type) : b.constant(Tensor({}, std::vector{true}));
  b.give(node.output(1), b.emit("Expand", {one, b.emit("Shape", {x})}));
}

void infer_dropout(Inference& op) {
  op.set_type(DataType::boolean, 1);
  op.expect(0, Types::floats);
  op.expect(1, Types::floats);
  op.expect(2, Types::bools);
}

// Where training is off, the ratio counts as 0.
void decompose_dropout(Builder& b, const Node& node) {
  const Term uniform = draw(b, node, Dims(b.shape(node.inputs[0])), DataType::float64);
  const Term given = node.input(1) == kOmitted
                         ? uniform.number(0.5)
                         : Term(b, node.inputs[1]).cast(DataType::float64).reshape({});
  const Term ratio = where(Term(b, node.inputs[2]).reshape({}), given, given.number(0));
  const Term mask = uniform.apply("GreaterOrEqual", {ratio.id()});
  const Term x = Term(b, node.inputs[0]).real();
  (x * mask.cast(x.type()) / (1 - ratio).cast(x.type())).give(node.output());
  mask.give(node.output(1));
}

}  // namespace

std::vector<Op> random_ops() {
  using enum Presence;
  using Specs = std::vector<AttributeSpec>;
  const AttributeSpec seed{"seed", 0.0F, optional};
  const AttributeSpec like_input{"dtype", int64_t{}, optional};
  const AttributeSpec float32{"dtype", static_cast<int64_t>(DataType::float32)};
  const AttributeSpec shape{"shape", Ints{}, required};
  const AttributeSpec low{"low", 0.0F}, high{"high", 1.0F};
  const AttributeSpec mean{"mean", 0.0F}, scale{"scale", 1.0F};
  const auto noise = [](std::string_view name, size_t inputs, Specs attributes) {
    return Op{.name = name,
              .inputs = {inputs, inputs},
              .attributes = std::move(attributes),
              .infer = infer_noise,
              .decompose = decompose_noise,
              .runs = Runs::as_parts};
  };
  std::vector<Op> ops{
      {.name = "yoke.Random",
       .attributes = {seed, float32, {"normal", int64_t{0}}},
       .infer = infer_random},
      noise("RandomNormal", 0, {seed, float32, shape, mean, scale}),
      noise("RandomNormalLike", 1, {seed, like_input, mean, scale}),
      noise("RandomUniform", 0, {seed, float32, shape, low, high}),
      noise("RandomUniformLike", 1, {seed, like_input, low, high}),
      {.name = "Bernoulli",
       .since = 15,
       .attributes = {seed, like_input},
       .infer = infer_bernoulli,
       .decompose = decompose_bernoulli,
       .runs = Runs::as_parts},
      {.name = "Multinomial",
       .since = 7,
       .attributes = {seed,
                      {"dtype", static_cast<int64_t>(DataType::int32)},
                      {"sample_size", int64_t{1}}},
       .infer = infer_multinomial,
       .decompose = decompose_multinomial,
       .runs = Runs::as_parts},
      {.name = "Dropout",
       .inputs = {1, 3},
       .outputs = {1, 2},
       .attributes = {{"ratio", 0.5F}, {"seed", int64_t{}, optional}},
       .infer = infer_dropout,
       .upgrade = upgrade_dropout,
       .decompose = decompose_dropout,
       .runs = Runs::as_parts},
  };
  for (Op& op : ops) op.is_random = true;
  return ops;
}

}  // namespace yoke
