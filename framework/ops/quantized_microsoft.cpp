// The operators that ONNX Runtime's quantizer writes in place of float ones. Each becomes that
// float operator again, between DequantizeLinear and QuantizeLinear.
#include <algorithm>
#include <numeric>

#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "ops/quantized_parts.hpp"
#include "ops/registry.hpp"

namespace yoke {
namespace {

constexpr size_t kNone = SIZE_MAX;

// Where an input of the float operator is among the node's. Without a scale it is passed as it is.
// Its parameters may vary along the last axis.
struct Operand {
  size_t value, scale = kNone, zero = kNone;
};

// Codes, scale and zero point in a row.
constexpr Operand coded(size_t first) { return {first, first + 1, first + 2}; }

struct Form {
  std::string_view name, op;
  Arity inputs;
  std::vector<Operand> operands;  // with kMany inputs, the last is followed by others like it
  size_t result = kNone;          // the place of its scale, which the zero point follows
  size_t outputs = 1;
  // Gives the float operator the inputs that the table cannot describe.
  void (*complete)(Builder&, const Node& node, Node& real) = nullptr;
};

void complete_gemm(Builder& b, const Node& node, Node& real) {
  enum { kAScale = 1, kB = 3, kBScale, kBZero, kBias };
  const std::vector<ValueId>& in = node.inputs;
  const bool is_transposed =
      real.attributes.contains("transB") && real.attributes.at("transB") != Attribute(int64_t{0});
  real.inputs.push_back(
      dequantized(b, in[kB], in[kBScale], in[kBZero], {{"axis", int64_t{is_transposed ? 0 : 1}}}));
  real.inputs.push_back(dequantized_bias(b, node.input(kBias), in[kAScale], in[kBScale]));
  // The bias is added to the integer sums, so alpha scales it too.
  if (real.attributes.contains("alpha")) real.attributes["beta"] = real.attributes["alpha"];
}

// Its weights are transposed, with parameters for each direction, or for each column of each.
void complete_lstm(Builder& b, const Node& node, Node& real) {
  for (const Operand& weights : {Operand{1, 8, 9}, Operand{2, 10, 11}}) {
    const auto [codes, scale, zero] =
        std::array{b.required_input(node, weights.value), b.required_input(node, weights.scale),
                   b.required_input(node, weights.zero)};
    const Ints shape = fixed_shape(b.graph, codes);
    if (shape.size() != 3) b.fail("W and R must have rank 3");
    const Dims columns{shape[0], 1, shape[2]};
    const ValueId restored =
        b.rank(scale) < 2 ? dequantized(b, codes, scale, zero, {{"axis", int64_t{0}}})
                          : b.emit("DequantizeLinear",
                                   {codes, b.reshape(scale, columns), b.reshape(zero, columns)},
                                   {{"block_size", shape[1]}});
    real.inputs[weights.value] = b.transpose(restored, {0, 2, 1});
  }
}

std::vector<Form> forms() {
  const auto unary = [](std::string_view name, std::string_view op) {
    return Form{name, op, {2, 5}, {coded(0)}, 3};
  };
  const auto binary = [](std::string_view name, std::string_view op) {
    return Form{name, op, {2, 8}, {coded(0), coded(3)}, 6};
  };
  return {
      binary("com.microsoft.QLinearAdd", "Add"),
      binary("com.microsoft.QLinearMul", "Mul"),
      unary("com.microsoft.QLinearAveragePool", "AveragePool"),
      unary("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool"),
      unary("com.microsoft.QLinearLeakyRelu", "LeakyRelu"),
      unary("com.microsoft.QLinearReduceMean", "ReduceMean"),
      unary("com.microsoft.QLinearSigmoid", "Sigmoid"),
      unary("com.microsoft.QLinearSoftmax", "Softmax"),
      {"com.microsoft.QLinearConcat", "Concat", {5, kMany}, {coded(2)}, 0},
      {"com.microsoft.QLinearWhere", "Where", {9, 9}, {{0}, coded(1), coded(4)}, 7},
      {"com.microsoft.QGemm", "Gemm", {6, 9}, {coded(0)}, 7, 1, complete_gemm},
      {"com.microsoft.QAttention",
       "com.microsoft.Attention",
       {5, 9},
       {{0, 3, 6}, {1, 4, 7}, {2}, {5}, {8}},
       kNone,
       2},
      {"com.microsoft.QEmbedLayerNormalization",
       "com.microsoft.EmbedLayerNormalization",
       {1, 18},
       {{0}, {1}, {2, 8, 13}, {3, 9, 14}, {4, 10, 15}, {5, 11, 16}, {6, 12, 17}, {7}},
       kNone,
       2},
      {"com.microsoft.DynamicQuantizeLSTM",
       "LSTM",
       {3, 12},
       {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}},
       kNone,
       3,
       complete_lstm},
  };
}

// Only QGemm may leave its result in floats.
bool gives_codes(const Form& form, const Node& node) {
  return form.result != kNone && (form.op != "Gemm" || node.input(form.result) != kOmitted);
}

void infer_types(const Form& form, Inference& op) {
  const size_t codes = form.operands.back().value;
  for (size_t i = 0; i < form.outputs; ++i) op.set_type(DataType::float32, i);
  if (form.op.ends_with("EmbedLayerNormalization")) op.set_type(DataType::int32, 1);
  if (!gives_codes(form, op.node)) return;
  op.check(op.has(codes) && op.has(form.result), "an operand or the result's scale is missing");
  op.set_type(op.type(op.has(form.result + 1) ? form.result + 1 : codes));
}

std::vector<ValueId> real_inputs(const Form& form, Builder& b, const Node& node) {
  std::vector<Operand> operands = form.operands;
  while (form.inputs.most == kMany && operands.back().zero + 1 < node.inputs.size())
    operands.push_back(coded(operands.back().zero + 1));
  std::vector<ValueId> inputs;
  for (const auto& [value, scale, zero] : operands) {
    ValueId& input = inputs.emplace_back(node.input(value));
    if (input == kOmitted || scale == kNone) continue;
    input = dequantized(b, input, b.required_input(node, scale), node.input(zero),
                        {{"axis", int64_t{is_single(b, node.input(scale)) ? 1 : -1}}});
  }
  return inputs;
}

// Moves the second axis to the end, or back.
ValueId with_channels_moved(Builder& b, ValueId x, bool to_end) {
  Ints perm(b.rank(x));
  if (perm.size() < 3) b.fail("the input needs a batch, a channel and a spatial axis");
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.begin() + 1, to_end ? perm.begin() + 2 : perm.end() - 1, perm.end());
  return b.transpose(x, std::move(perm));
}

void decompose(const Form& form, Builder& b, const Node& node) {
  constexpr int64_t kUsualOpset = 13;  // whose attributes these operators have
  Node real{.name = node.name, .op = std::string(form.op), .attributes = node.attributes};
  const int64_t opset = b.take<int64_t>(real, "opset").value_or(kUsualOpset);
  if (form.op == "Softmax") real.attributes.try_emplace("axis", int64_t{-1});
  const bool is_channels_last = b.take<int64_t>(real, "channels_last").value_or(0) != 0;
  if (is_channels_last) b.shape(node.inputs[0]);

  real.inputs = real_inputs(form, b, node);
  if (form.complete != nullptr) form.complete(b, node, real);
  if (is_channels_last) real.inputs[0] = with_channels_moved(b, real.inputs[0], false);
  for (const ValueId id : node.outputs)
    real.outputs.push_back(id == kOmitted ? id : b.graph.add({b[id].name + "#real"}));
  const auto& upgrade = op_of(real).upgrade;
  upgrade ? upgrade(b, real, static_cast<int>(std::clamp<int64_t>(opset, 1, kOpset))) : b.add(real);

  for (size_t i = 0; i < node.outputs.size(); ++i) {
    ValueId y = real.outputs[i];
    if (y == kOmitted) continue;
    if (is_channels_last) y = with_channels_moved(b, y, true);
    if (gives_codes(form, node)) {
      y = quantized(b, y, node.inputs[form.result], node.input(form.result + 1),
                    b[node.outputs[i]].type);
    }
    b.give(node.outputs[i], y);
  }
}

}  // namespace

std::vector<Op> quantized_microsoft_ops() {
  std::vector<Op> ops;
  for (const Form& form : forms()) {
    ops.push_back({.name = form.name,
                   .inputs = form.inputs,
                   .outputs = {form.op == "LSTM" ? 0U : 1U, form.outputs},
                   .attributes = {{kAnyAttribute}},  // the float operator checks them
                   .infer = [form](Inference& op) { infer_types(form, op); },
                   .decompose = [form](Builder& b, const Node& node) { decompose(form, b, node); },
                   .runs = Runs::as_parts});
  }
  return ops;
}

}  // namespace yoke
