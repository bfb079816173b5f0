// Sequences and optionals, which the host handles itself.
#include "ops/builder.hpp"
#include "ops/expectations.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"

namespace yoke {
namespace {

using enum Container;

Value in(Container container, Value value) {
  value.container = container;
  return value;
}

// An optional sequence is accepted too; the run fails if it is absent.
const Value& sequence_at(const Inference& op, size_t input) {
  const Container container = op.value(input).container;
  op.check(container == sequence || container == optional_sequence,
           "input " + std::to_string(input) + " must be a sequence");
  return op.value(input);
}

const Value& tensor_at(const Inference& op, size_t input) {
  op.check(op.value(input).is_tensor(), "input " + std::to_string(input) + " must be a tensor");
  return op.value(input);
}

void expect_position(const Inference& op, size_t input) {
  if (op.has(input)) tensor_at(op, input);
  op.expect(input, Types::indices);
}

void infer_empty(Inference& op) {
  op.set_form({.type = type_attribute(op, "dtype"), .container = sequence});
}

void infer_construct(Inference& op) {
  Value result = in(sequence, tensor_at(op, 0));
  for (size_t i = 1; i < op.node.inputs.size(); ++i) {
    op.expect_same_type({0, i});
    result.shape = join(result.shape, tensor_at(op, i).shape);
  }
  op.set_form(result);
}

void infer_insert(Inference& op) {
  op.expect_same_type({0, 1});
  expect_position(op, 2);
  Value result = in(sequence, sequence_at(op, 0));
  result.shape = join(result.shape, tensor_at(op, 1).shape);
  op.set_form(result);
}

template <Container container>
void infer_at_position(Inference& op) {
  expect_position(op, 1);
  op.set_form(in(container, sequence_at(op, 0)));
}

void infer_length(Inference& op) {
  sequence_at(op, 0);
  op.set_form({.type = DataType::int64, .shape = Dims{}});
}

void infer_split(Inference& op) {
  expect_position(op, 1);
  Value result = in(sequence, tensor_at(op, 0));
  if (result.shape) {
    const auto size = result.shape->begin() + op.axis(op.node.integer("axis"), result.rank());
    *size = op.has(1) ? Dim::unknown() : 1;
    if (!op.has(1) && op.node.integer("keepdims") == 0) result.shape->erase(size);
  }
  op.set_form(result);
}

void infer_concat(Inference& op) {
  Value result = in(tensor, sequence_at(op, 0));
  if (result.shape) {
    if (op.node.integer("new_axis") != 0) {
      const size_t axis = op.axis(op.node.integer("axis"), result.rank() + 1);
      result.shape->insert(result.shape->begin() + axis, Dim::unknown());
    } else {
      (*result.shape)[op.axis(op.node.integer("axis"), result.rank())] = Dim::unknown();
    }
  }
  op.set_form(result);
}

// The reader gives the `type` attribute as a value that has a form and no contents.
void upgrade_optional(Builder& b, Node node, int /*opset*/) {
  if (const auto type = b.take<TensorAttribute>(node, "type")) {
    node.attributes["dtype"] = static_cast<int64_t>(b[type->value].type);
    node.attributes["of_sequence"] = int64_t{b[type->value].container == sequence};
  }
  b.add(std::move(node));
}

void infer_optional(Inference& op) {
  op.check(op.has(0) || op.node.attributes.contains("dtype"), "it needs an input or a type");
  Value result = op.has(0)
                     ? op.value(0)
                     : Value{.type = type_attribute(op, "dtype"),
                             .container = op.node.integer("of_sequence") != 0 ? sequence : tensor};
  op.check(result.container == tensor || result.container == sequence,
           "an optional holds a tensor or a sequence");
  op.set_form(in(result.container == tensor ? optional : optional_sequence, result));
}

void infer_has_element(Inference& op) { op.set_form({.type = DataType::boolean, .shape = Dims{}}); }

void infer_get_element(Inference& op) {
  const Container given = op.value(0).container;
  op.set_form(in(given == optional            ? tensor
                 : given == optional_sequence ? sequence
                                              : given,
                 op.value(0)));
}

// ZipMap(X): a map from the class labels to each row of X.
void infer_zip_map(Inference& op) {
  const auto& attributes = op.node.attributes;
  op.check(attributes.size() == 1, "it needs one list of labels");
  op.check(tensor_at(op, 0).type == DataType::float32, "the input must be float32");
  op.set_form({.type = DataType::float32,
               .container = map_sequence,
               .key_type = attributes.contains("classlabels_strings") ? DataType::string
                                                                      : DataType::int64});
}

}  // namespace

std::vector<Op> container_ops() {
  const auto maybe = [](std::string_view name, Attribute sample) {
    return AttributeSpec{name, std::move(sample), Presence::optional};
  };
  std::vector<Op> ops{
      {.name = "ConcatFromSequence",
       .attributes = {{"axis", int64_t{}, Presence::required}, {"new_axis", int64_t{0}}},
       .infer = infer_concat},
      {.name = "Optional",
       .inputs = {0, 1},
       .attributes = {maybe("dtype", int64_t{}), {"of_sequence", int64_t{0}}},
       .infer = infer_optional,
       .upgrade = upgrade_optional},
      {.name = "OptionalGetElement", .infer = infer_get_element},
      {.name = "OptionalHasElement", .inputs = {0, 1}, .infer = infer_has_element},
      {.name = "SequenceAt", .inputs = {2, 2}, .infer = infer_at_position<tensor>},
      {.name = "SequenceConstruct", .inputs = {1, kMany}, .infer = infer_construct},
      {.name = "SequenceEmpty",
       .inputs = {0, 0},
       .attributes = {{"dtype", int64_t{1}}},
       .infer = infer_empty},
      {.name = "SequenceErase", .inputs = {1, 2}, .infer = infer_at_position<sequence>},
      {.name = "SequenceInsert", .inputs = {2, 3}, .infer = infer_insert},
      {.name = "SequenceLength", .infer = infer_length},
      {.name = "SplitToSequence",
       .inputs = {1, 2},
       .attributes = {{"axis", int64_t{0}}, {"keepdims", int64_t{1}}},
       .infer = infer_split},
      {.name = "ai.onnx.ml.ZipMap",
       .attributes = {maybe("classlabels_int64s", Ints{}), maybe("classlabels_strings", Strings{})},
       .infer = infer_zip_map},
  };
  for (Op& op : ops) op.runs = Runs::on_host;
  return ops;
}

}  // namespace yoke
