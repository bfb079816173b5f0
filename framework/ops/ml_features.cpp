// The operators of ai.onnx.ml that prepare features: scalers, encoders and selectors.
#include <cmath>

#include "ops/arrange.hpp"
#include "ops/ml.hpp"

namespace yoke {
namespace {

using namespace ml;

// yoke.Lookup(X, keys): for each element, the place of the last key that equals it, or else the
// count of keys or, if `required`, an error. NaN equals NaN. The keys are a constant vector.
void infer_lookup(Inference& op) {
  op.set_type(DataType::int64);
  op.expect_same_type({0, 1});
  op.expect_rank(1, 1);
  op.set_shape(op.shape(0));
}

void infer_numbers(Inference& op) { op.expect(0, Types::numbers); }

// A list with one entry for all features, or one for each.
template <class T>
ValueId per_feature(Builder& b, const Node& node, std::string_view key, DataType type) {
  const auto& list = node.get<std::vector<T>>(key);
  if (list.empty()) b.fail(std::string(key) + " must not be empty");
  if (list.size() == 1) return b.cast(b.constant(Tensor({}, list)), type);
  return b.cast(vector(b, list), type);
}

template <class T>
void expect_per_feature(Inference& op, std::string_view key) {
  const int64_t count = std::ssize(op.node.get<std::vector<T>>(key));
  if (count < 2) return;
  op.require_broadcasts_to({count}, op.shape(0), std::string(key) + " must fit the last axis");
}

// A type in which an input of any other meets float32 attributes without being rounded to them.
DataType working_type(const Value& x) {
  return x.type == DataType::float32 ? x.type : DataType::float64;
}

void infer_scaler(Inference& op) {
  infer_floats(op);
  expect_per_feature<float>(op, "offset");
  expect_per_feature<float>(op, "scale");
}

void decompose_scaler(Builder& b, const Node& node) {
  const DataType type = working_type(b[node.inputs[0]]);
  ValueId y = b.cast(node.inputs[0], type);
  y = b.emit("Sub", {y, per_feature<float>(b, node, "offset", type)});
  y = b.emit("Mul", {y, per_feature<float>(b, node, "scale", type)});
  b.give(node.output(), b.cast(y, DataType::float32));
}

void infer_imputer(Inference& op) {
  infer_numbers(op);
  expect_per_feature<float>(op, "imputed_value_floats");
  expect_per_feature<int64_t>(op, "imputed_value_int64s");
}

void decompose_imputer(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0];
  const DataType type = b[x].type;
  ValueId is_missing, imputed;
  if (type == DataType::int32 || type == DataType::int64) {
    const ValueId marker = b.constant(Tensor({}, Ints{node.integer("replaced_value_int64")}));
    is_missing = b.emit("Equal", {b.cast(x, DataType::int64), marker});
    imputed = per_feature<int64_t>(b, node, "imputed_value_int64s", type);
  } else {
    const float marker = node.get<float>("replaced_value_float");
    is_missing =
        std::isnan(marker) ? b.emit("IsNaN", {x}) : b.emit("Equal", {x, b.scalar(marker, type)});
    imputed = per_feature<float>(b, node, "imputed_value_floats", type);
  }
  b.give(node.output(), b.emit("Where", {is_missing, imputed, x}));
}

void decompose_normalizer(Builder& b, const Node& node) {
  const auto& norm = node.get<std::string>("norm");
  if (norm != "MAX" && norm != "L1" && norm != "L2") b.fail("norm must be MAX, L1 or L2");
  const ValueId x = b.cast(node.inputs[0], DataType::float32), last = b.ints(Ints{-1});
  const ValueId size = norm == "L1" ? b.emit("ReduceSum", {b.emit("Abs", {x}), last})
                                    : b.emit(norm == "L2" ? "ReduceL2" : "ReduceMax", {x, last});
  const ValueId is_zero = b.emit("Equal", {size, b.scalar(0, DataType::float32)});
  const ValueId divisor = b.emit("Where", {is_zero, b.scalar(1, DataType::float32), size});
  b.give(node.output(), b.emit("Div", {x, divisor}));
}

void decompose_binarizer(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0];
  const DataType type = working_type(b[x]);
  const ValueId threshold = b.scalar(node.get<float>("threshold"), type);
  b.give(node.output(), b.cast(b.emit("Greater", {b.cast(x, type), threshold}), b[x].type));
}

// ---- Encoders -----------------------------------------------------------------------------------

// An attribute that is a list or a tensor, as a tensor; one that is a single value, as a vector.
Tensor tensor_of(const Graph& graph, const Attribute& attribute) {
  return std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::same_as<T, TensorAttribute>) {
          const Tensor tensor = graph.values[value.value].read();
          return tensor.reshape({static_cast<int64_t>(tensor.size())});
        } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
          return Tensor({1}, std::vector{value});
        } else {
          return Tensor({std::ssize(value)}, value);
        }
      },
      attribute);
}

// The only one of the attributes whose names start with `prefix`.
Tensor only_table(Builder& b, const Node& node, const std::string& prefix) {
  const auto matches = [&](const auto& entry) { return entry.first.starts_with(prefix); };
  if (std::ranges::count_if(node.attributes, matches) != 1) {
    b.fail("it needs exactly one of the attributes " + prefix + "*");
  }
  return tensor_of(b.graph, std::ranges::find_if(node.attributes, matches)->second);
}

void infer_one_hot(Inference& op) { op.set_type(DataType::float32); }

void decompose_one_hot(Builder& b, const Node& node) {
  const Tensor categories = only_table(b, node, "cats_");
  const ValueId places = look_up(b, node.inputs[0], categories, node.integer("zeros") == 0);
  const ValueId is_hot = b.emit("Equal", {b.emit("Unsqueeze", {places, b.ints(Ints{-1})}),
                                          vector(b, count_to(categories.shape()[0]))});
  b.give(node.output(), b.cast(is_hot, DataType::float32));
}

void translate(Builder& b, const Node& node, const Tensor& keys, const Tensor& values) {
  if (keys.size() != values.size()) b.fail("it needs as many values as keys");
  const auto given = node.attributes.find("default_tensor");
  const bool is_float = values.type() == DataType::float32 || values.type() == DataType::float64;
  const char* plain = values.type() == DataType::string ? "default_string"
                      : is_float                        ? "default_float"
                                                        : "default_int64";
  const Tensor otherwise = tensor_of(
      b.graph, given != node.attributes.end() ? given->second : node.attributes.at(plain));
  if (otherwise.size() != 1) b.fail("default_tensor must have one element");
  const ValueId table =
      b.emit("Concat", {b.constant(values), b.cast(b.constant(otherwise), values.type())},
             {{"axis", int64_t{0}}});
  b.give(node.output(), b.emit("Gather", {table, look_up(b, node.inputs[0], keys)}));
}

// From names to numbers or back, whichever the input is.
void translate_names(Builder& b, const Node& node, const Strings& names, const Ints& numbers) {
  Tensor keys({std::ssize(names)}, names), values({std::ssize(numbers)}, numbers);
  if (b[node.inputs[0]].type != DataType::string) std::swap(keys, values);
  translate(b, node, keys, values);
}

// Neither encoder needs to know a shape, so their parts give the results their types.
void decompose_category_mapper(Builder& b, const Node& node) {
  translate_names(b, node, node.get<Strings>("cats_strings"), node.get<Ints>("cats_int64s"));
}

void decompose_label_encoder(Builder& b, const Node& node) {
  if (node.attributes.contains("classes_strings")) {  // version 1
    const auto& names = node.get<Strings>("classes_strings");
    return translate_names(b, node, names, count_to(std::ssize(names)));
  }
  translate(b, node, only_table(b, node, "keys_"), only_table(b, node, "values_"));
}

// ---- Selectors ----------------------------------------------------------------------------------

void infer_extractor(Inference& op) { op.expect(1, Types::indices); }

void decompose_extractor(Builder& b, const Node& node) {
  ValueId x = node.inputs[0];
  if (b.rank(x) == 1) x = rows_of(b, x, b[x].type);
  const ValueId indices = b.reshape(node.inputs[1], {product(b.shape(node.inputs[1]))});
  b.give(node.output(), b.emit("Gather", {x, indices}, {{"axis", int64_t{-1}}}));
}

// Each input is cut, or filled up with zeros, to its width.
void decompose_vectorizer(Builder& b, const Node& node) {
  const auto& widths = node.get<Ints>("inputdimensions");
  if (widths.size() != node.inputs.size()) b.fail("inputdimensions needs a width for each input");
  std::vector<ValueId> parts(widths.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Dims shape = b.shape(node.inputs[i]);
    parts[i] = rows_of(b, node.inputs[i], DataType::float32);
    if (shape.back() == widths[i]) continue;
    const ValueId zeros =
        b.emit("Expand", {b.scalar(0, DataType::float32),
                          b.ints(Dims{shape.size() == 2 ? shape[0] : 1, widths[i]})});
    parts[i] = columns(b, side_by_side(b, {parts[i], zeros}), 0, widths[i]);
  }
  b.give(node.output(), side_by_side(b, parts));
}

// ---- Maps ---------------------------------------------------------------------------------------

// yoke.MapValues(map, keys): a row of the values of those keys, with zero or the text `missing`
// where the map has none. Without keys, it has all values in the order of their keys.
void infer_map_values(Inference& op) {
  const Value& map = op.value(0);
  op.check(map.container == Container::map, "the input must be a map");
  op.check(map.key_type == (op.has(1) ? op.type(1) : DataType::int64),
           "the map's keys have the wrong type");
  op.set_form({.type = map.type, .shape = Dims{1, op.has(1) ? op.shape(1)[0] : Dim::unknown()}});
}

void upgrade_dict_vectorizer(Builder& b, Node node, int /*opset*/) {
  complete(node, op_of(node));
  if (node.attributes.size() != 1) b.fail("it needs one vocabulary");
  const ValueId keys = b.constant(tensor_of(b.graph, node.attributes.begin()->second));
  b.give(node.output(), b.emit("yoke.MapValues", {node.inputs[0], keys}));
}

void upgrade_cast_map(Builder& b, Node node, int /*opset*/) {
  complete(node, op_of(node));
  const auto& to = node.get<std::string>("cast_to");
  const auto& form = node.get<std::string>("map_form");
  if (to != "TO_FLOAT" && to != "TO_INT64" && to != "TO_STRING") b.fail("unknown cast_to");
  if (form != "DENSE" && form != "SPARSE") b.fail("map_form must be DENSE or SPARSE");
  const int64_t width = node.integer("max_map");
  if (form == "SPARSE") {
    if (width < 1 || width > kMaxSymbol) b.fail("max_map is out of range");
    node.inputs.push_back(arrange::positions(b, width));
  }
  const ValueId row = b.emit("yoke.MapValues", node.inputs, {{"missing", std::string("0")}});
  b.give(node.output(), b.cast(row, to == "TO_FLOAT"   ? DataType::float32
                                    : to == "TO_INT64" ? DataType::int64
                                                       : DataType::string));
}

}  // namespace

std::vector<Op> ml_feature_ops() {
  using namespace std::string_literals;
  const auto maybe = [](std::string_view name, Attribute sample) {
    return AttributeSpec{name, std::move(sample), Presence::optional};
  };
  const auto with_inputs = [](Arity inputs, Op op) {
    op.inputs = inputs;
    return op;
  };
  const AttributeSpec no_name{"default_string", "_Unused"s},
      no_number{"default_int64", int64_t{-1}};
  return {
      with_inputs({2, 2}, composite("ai.onnx.ml.ArrayFeatureExtractor", {}, infer_extractor,
                                    decompose_extractor)),
      composite("ai.onnx.ml.Binarizer", {{"threshold", 0.0F}}, infer_numbers, decompose_binarizer),
      {.name = "ai.onnx.ml.CastMap",
       .attributes = {{"cast_to", "TO_FLOAT"s}, {"map_form", "DENSE"s}, {"max_map", int64_t{1}}},
       .upgrade = upgrade_cast_map},
      composite("ai.onnx.ml.CategoryMapper",
                {{"cats_int64s", Ints{}}, {"cats_strings", Strings{}}, no_name, no_number}, nullptr,
                decompose_category_mapper),
      {.name = "ai.onnx.ml.DictVectorizer",
       .attributes = {maybe("int64_vocabulary", Ints{}), maybe("string_vocabulary", Strings{})},
       .upgrade = upgrade_dict_vectorizer},
      with_inputs({1, kMany}, composite("ai.onnx.ml.FeatureVectorizer",
                                        {{"inputdimensions", Ints{}, Presence::required}},
                                        infer_floats, decompose_vectorizer)),
      composite("ai.onnx.ml.Imputer",
                {{"imputed_value_floats", Floats{}},
                 {"imputed_value_int64s", Ints{}},
                 {"replaced_value_float", 0.0F},
                 {"replaced_value_int64", int64_t{0}}},
                infer_imputer, decompose_imputer),
      composite("ai.onnx.ml.LabelEncoder",
                {maybe("classes_strings", Strings{}),
                 maybe("keys_floats", Floats{}),
                 maybe("keys_int64s", Ints{}),
                 maybe("keys_strings", Strings{}),
                 maybe("keys_tensor", TensorAttribute{}),
                 maybe("values_floats", Floats{}),
                 maybe("values_int64s", Ints{}),
                 maybe("values_strings", Strings{}),
                 maybe("values_tensor", TensorAttribute{}),
                 maybe("default_tensor", TensorAttribute{}),
                 {"default_float", -0.0F},
                 no_name,
                 no_number},
                nullptr, decompose_label_encoder, 4),
      composite("ai.onnx.ml.Normalizer", {{"norm", "MAX"s}}, infer_floats, decompose_normalizer),
      composite(
          "ai.onnx.ml.OneHotEncoder",
          {maybe("cats_int64s", Ints{}), maybe("cats_strings", Strings{}), {"zeros", int64_t{1}}},
          infer_one_hot, decompose_one_hot),
      composite("ai.onnx.ml.Scaler", {{"offset", Floats{0}}, {"scale", Floats{1}}}, infer_scaler,
                decompose_scaler),
      {.name = "yoke.Lookup",
       .inputs = {2, 2},
       .attributes = {{"required", int64_t{0}}},
       .infer = infer_lookup},
      {.name = "yoke.MapValues",
       .inputs = {1, 2},
       .attributes = {{"missing", ""s}},
       .infer = infer_map_values,
       .runs = Runs::on_host},
  };
}

}  // namespace yoke
