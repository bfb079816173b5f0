// Matrix products and convolutions of quantised operands.
//
// With constant weights and a scaled result, they become float operators that read
// DequantizeLinear, from which a device makes an integer kernel. Otherwise their integer sums are
// exact, also on a device that has only floats: float32 holds a sum of kExactTerms products of
// 8-bit codes, so a longer one is cut into such pieces, which are added as integers. float64 serves
// where it cannot be cut.
#include <algorithm>

#include "ops/matrix.hpp"
#include "ops/quantized_parts.hpp"
#include "ops/window.hpp"

namespace yoke {
namespace {

constexpr int64_t kExactTerms = 256;  // 256 * 255 * 255 < 2^24
constexpr int64_t kMostPieces = 64;

ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t begin, int64_t end) {
  return b.emit("Slice", {x, b.ints(Ints{begin}), b.ints(Ints{end}), b.ints(Ints{axis})});
}

// Gives a vector of parameters that many more axes, so that it broadcasts along an earlier one.
ValueId followed_by(Builder& b, ValueId parameters, int axes) {
  if (parameters == kOmitted || b.rank(parameters) != 1 || axes <= 0) return parameters;
  Dims shape(axes + 1, 1);
  shape[0] = b.shape(parameters)[0];
  return b.reshape(parameters, shape);
}

// A vector beside the left operand of a product has an entry for each row.
ValueId by_row(Builder& b, ValueId parameters, ValueId matrix) {
  return followed_by(b, parameters, b.rank(matrix) > 1 ? 1 : 0);
}

ValueId single(Builder& b, ValueId parameter) {
  return parameter == kOmitted ? kOmitted : b.reshape(parameter, {});
}

ValueId ones_like(Builder& b, ValueId zero) {
  const ValueId one = b.scalar(1, DataType::float32);
  if (zero == kOmitted || b.rank(zero) == 0) return one;
  return b.emit("Expand", {one, b.ints(b.shape(zero))});
}

struct Operand {
  ValueId codes, zero;  // the zero point may be omitted
  int64_t zero_axis;    // along which a vector of zero points lies
  int axis;             // that the product sums over

  // DequantizeLinear is never folded, so weights stay small, and no device takes them for real
  // numbers that it may transform, as Winograd's convolution would.
  ValueId centred(Builder& b, ValueId part, DataType type) const {
    if (zero != kOmitted && b.rank(zero) > 1) {
      return b.emit("Sub", {b.cast(part, type), b.cast(zero, type)});
    }
    return b.cast(
        b.emit("DequantizeLinear", {part, ones_like(b, zero), zero}, {{"axis", zero_axis}}), type);
  }
};

// The int32 result of `op`, in which each place along the operands' axes adds `terms` products.
ValueId exact_sums(Graph& graph, Node whole, const std::string& op, const Operand& x,
                   const Operand& w, const Dim& terms, bool can_cut) {
  whole.precision = Precision::exact;  // its floats stand for integers
  Builder b(graph, whole);
  const auto sums = [&](ValueId left, ValueId right, DataType type) {
    return b.emit(op, {x.centred(b, left, type), w.centred(b, right, type)}, whole.attributes);
  };
  const Dim size = b.shape(w.codes)[w.axis];
  const int64_t step = terms.is_static() ? kExactTerms / std::max<int64_t>(terms.value(), 1) : 0;
  if (!size.is_static() || size.value() > step * (can_cut ? kMostPieces : 1)) {
    const ValueId wide = sums(x.codes, w.codes, DataType::float64);
    return b.cast(b.cast(wide, DataType::int64), DataType::int32);
  }
  if (size.value() <= step)
    return b.cast(sums(x.codes, w.codes, DataType::float32), DataType::int32);
  ValueId total = kOmitted;
  for (int64_t begin = 0; begin < size.value(); begin += step) {
    // The last piece takes all that is left, so that operands of unequal sizes are still refused.
    const int64_t end = begin + step < size.value() ? begin + step : INT64_MAX;
    const ValueId piece = b.cast(sums(slice(b, x.codes, x.axis, begin, end),
                                      slice(b, w.codes, w.axis, begin, end), DataType::float32),
                                 DataType::int32);
    total = total == kOmitted ? piece : b.emit("Add", {total, piece});
  }
  return total;
}

// The inputs of MatMulInteger and ConvInteger are x, w and their zero points.
void infer_integer_types(Inference& op) {
  op.set_type(DataType::int32);
  for (const size_t i : {0, 1}) {
    op.check(is_byte(op.type(i)), "codes must be int8 or uint8");
    op.expect_same_type({i, i + 2});
  }
}

void expect_zero_points(Inference& op, size_t input, const Dim& most) {
  if (!op.has(input)) return;
  op.require_broadcasts_to(op.shape(input), op.rank(input) > 1 ? op.shape(input - 2) : Dims{most},
                           "the zero points do not fit their codes");
}

void infer_matmul_integer(Inference& op) {
  infer_integer_types(op);
  op.set_shape(multiplied_shape(op));
  expect_zero_points(op, 2, op.rank(0) > 1 ? op.shape(0)[op.rank(0) - 2] : 1);
  expect_zero_points(op, 3, op.rank(1) > 1 ? op.shape(1).back() : 1);
}

void infer_conv_integer(Inference& op) {
  constexpr size_t kNoBias = 4;
  infer_integer_types(op);
  op.set_shape(convolved_shape(op, kNoBias));
  if (op.has(2)) op.require_equal(product(op.shape(2)), 1, "the input must have one zero point");
  op.check(!op.has(3) || op.rank(3) <= 1, "the weights' zero points must be a scalar or a vector");
  expect_zero_points(op, 3, op.shape(1)[0]);
}

void decompose_matmul_integer(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0], w = node.inputs[1];
  b.give(node.output(), exact_sums(b.graph, node, "MatMul", {x, node.input(2), -2, b.rank(x) - 1},
                                   {w, node.input(3), -1, std::max(b.rank(w) - 2, 0)}, 1, true));
}

void decompose_conv_integer(Builder& b, const Node& node) {
  const Dims weights = b.shape(node.inputs[1]);
  b.give(node.output(),
         exact_sums(b.graph, node, "Conv", {node.inputs[0], single(b, node.input(2)), 0, 1},
                    {node.inputs[1], node.input(3), 0, 1},
                    product(Dims(weights.begin() + 2, weights.end())), node.integer("group") == 1));
}

ValueId times(Builder& b, ValueId x, ValueId y) {
  return b.emit("Mul", {b.cast(x, DataType::float32), b.cast(y, DataType::float32)});
}

ValueId plus_bias(Builder& b, ValueId x, ValueId bias) {
  return bias == kOmitted ? x : b.emit("Add", {x, bias});
}

// sums * scale / y_scale, rounded, shifted by y_zero and saturated.
ValueId requantized(Builder& b, ValueId sums, ValueId scale, ValueId y_scale, ValueId y_zero) {
  const ValueId factor = b.emit("Div", {scale, b.cast(y_scale, DataType::float32)});
  return b.emit("QuantizeLinear", {times(b, sums, factor), ones_like(b, y_zero), y_zero},
                {{"axis", int64_t{-2}}});
}

// Codes with their scale and their zero point, which may be omitted.
struct Coded {
  ValueId codes, scale, zero;

  bool is_activation(const Builder& b) const {
    return is_byte(b[codes].type) && is_single(b, scale) && is_single(b, zero) &&
           b[scale].type == DataType::float32;
  }
  bool is_weights(const Builder& b, int64_t axis) const {
    return are_plain_weights(b, codes, zero, axis) &&
           is_by_channel(b, scale, b.shape(codes)[axis]) && b[scale].type == DataType::float32;
  }
  ValueId restored(Builder& b, int64_t axis = 1) const {
    return dequantized(b, codes, scale, zero, {{"axis", axis}});
  }
};

// The inputs of both QLinear operators.
enum { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };

// Gives the result as that of `op`, if the weights and all parameters are constants. `axis` is that
// of the weights' channels.
bool give_as_layer(Builder& b, const Node& node, const std::string& op, int64_t axis) {
  const std::vector<ValueId>& in = node.inputs;
  const Coded x{in[kX], in[kXScale], in[kXZero]}, w{in[kW], in[kWScale], in[kWZero]};
  const Coded y{node.output(), in[kYScale], in[kYZero]};
  if (!w.is_weights(b, axis)) return false;
  for (const Coded& data : {x, y}) {
    if (!data.is_activation(b) || !b[data.scale].constant || !b[data.zero].constant) return false;
  }
  const ValueId real = b.emit(op,
                              {x.restored(b), w.restored(b, axis),
                               dequantized_bias(b, node.input(kBias), x.scale, w.scale)},
                              node.attributes);
  b.give(y.codes, quantized(b, real, y.scale, y.zero, b[y.zero].type));
  return true;
}

void decompose_qlinear_matmul(Builder& b, const Node& node) {
  const std::vector<ValueId>& in = node.inputs;
  if (give_as_layer(b, node, "MatMul", b.rank(in[kW]) - 1)) return;
  const ValueId sums = b.emit("MatMulInteger", {in[kX], in[kW], in[kXZero], in[kWZero]});
  const ValueId scale = times(b, by_row(b, in[kXScale], in[kX]), in[kWScale]);
  b.give(node.output(), requantized(b, sums, scale, by_row(b, in[kYScale], in[kX]), in[kYZero]));
}

void decompose_qlinear_conv(Builder& b, const Node& node) {
  if (give_as_layer(b, node, "Conv", 0)) return;
  const std::vector<ValueId>& in = node.inputs;
  const auto by_channel = [&](ValueId x) { return followed_by(b, x, b.rank(in[kW]) - 2); };
  const ValueId products =
      b.emit("ConvInteger", {in[kX], in[kW], in[kXZero], in[kWZero]}, node.attributes);
  const ValueId sums = plus_bias(b, products, by_channel(node.input(kBias)));
  const ValueId scale = times(b, single(b, in[kXScale]), by_channel(in[kWScale]));
  b.give(node.output(), requantized(b, sums, scale, single(b, in[kYScale]), in[kYZero]));
}

// A, B, a_scale, b_scale, a_zero_point, b_zero_point, bias
void decompose_matmul_integer_to_float(Builder& b, const Node& node) {
  const Coded x{node.inputs[0], node.inputs[2], node.input(4)};
  const Coded w{node.inputs[1], node.inputs[3], node.input(5)};
  const int64_t axis = b.rank(w.codes) - 1;
  const ValueId y = x.is_activation(b) && w.is_weights(b, axis)
                        ? b.emit("MatMul", {x.restored(b), w.restored(b, axis)})
                        : times(b, b.emit("MatMulInteger", {x.codes, w.codes, x.zero, w.zero}),
                                times(b, by_row(b, x.scale, x.codes), w.scale));
  b.give(node.output(), plus_bias(b, b.cast(y, b[x.scale].type), node.input(6)));
}

// A, B, b_scale, b_zero_point, bias
void upgrade_dynamic_quantize_matmul(Builder& b, Node node, int /*opset*/) {
  complete(node, op_of(node));
  const std::vector<ValueId> a = b.emit_many(3, "DynamicQuantizeLinear", {node.inputs[0]});
  node.op = "com.microsoft.MatMulIntegerToFloat";
  node.inputs = {a[0], node.input(1), a[1], node.input(2), a[2], node.input(3), node.input(4)};
  b.add(std::move(node));
}

}  // namespace

std::vector<Op> quantized_product_ops() {
  const auto gives_type_of = [](size_t input) {
    return [input](Inference& op) { op.set_type(op.type(input)); };
  };
  const std::vector<AttributeSpec> conv =
      with_window({{"kernel_shape", Ints{}, Presence::optional}, {"group", int64_t{1}}});
  return {
      {.name = "MatMulInteger",
       .since = 10,
       .inputs = {2, 4},
       .infer = infer_matmul_integer,
       .decompose = decompose_matmul_integer,
       .keeps_types = true},
      {.name = "ConvInteger",
       .since = 10,
       .inputs = {2, 4},
       .attributes = conv,
       .infer = infer_conv_integer,
       .decompose = decompose_conv_integer,
       .keeps_types = true},
      {.name = "QLinearMatMul",
       .since = 10,
       .inputs = {8, 8},
       .infer = gives_type_of(kYZero),
       .decompose = decompose_qlinear_matmul,
       .runs = Runs::as_parts},
      {.name = "QLinearConv",
       .since = 10,
       .inputs = {8, 9},
       .attributes = conv,
       .infer = gives_type_of(kYZero),
       .decompose = decompose_qlinear_conv,
       .runs = Runs::as_parts},
      {.name = "com.microsoft.MatMulIntegerToFloat",
       .inputs = {4, 7},
       .infer = gives_type_of(2),
       .decompose = decompose_matmul_integer_to_float,
       .runs = Runs::as_parts},
      {.name = "com.microsoft.DynamicQuantizeMatMul",
       .inputs = {3, 5},
       .upgrade = upgrade_dynamic_quantize_matmul},
  };
}

}  // namespace yoke
