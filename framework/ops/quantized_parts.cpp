// Steps that bring every quantized form to one.
#include "ops/quantized_parts.hpp"

#include "ops/arrange.hpp"

namespace yoke {
namespace {

// A scalar or a vector, as QuantizeLinear and DequantizeLinear want it.
ValueId listed(Builder& b, ValueId parameter) {
  if (parameter == kOmitted || b.rank(parameter) <= 1) return parameter;
  return b.reshape(parameter, is_single(b, parameter) ? Dims{} : Dims{product(b.shape(parameter))});
}

}  // namespace

bool is_single(const Builder& b, ValueId parameter) {
  return parameter == kOmitted || product(b.shape(parameter)) == 1;
}

bool is_by_channel(const Builder& b, ValueId parameter, const Dim& channels, size_t axes_after) {
  if (parameter == kOmitted) return true;
  const Dims& shape = b.shape(parameter);
  const bool is_list = shape.size() > axes_after && product(shape) == channels &&
                       shape[shape.size() - 1 - axes_after] == channels;
  return b[parameter].constant && (is_list || is_single(b, parameter));
}

bool are_plain_weights(const Builder& b, ValueId codes, ValueId zero, int64_t axis) {
  const Dims& shape = b.shape(codes);
  return b[codes].constant && is_byte(b[codes].type) && shape.size() >= 2 &&
         is_by_channel(b, zero, shape[axis]);
}

ValueId dequantized(Builder& b, ValueId codes, ValueId scale, ValueId zero, Attributes attributes) {
  scale = listed(b, scale);
  zero = listed(b, zero);
  if (zero != kOmitted && scale != kOmitted && is_single(b, scale) != is_single(b, zero)) {
    const Dims shape = b.shape(is_single(b, scale) ? zero : scale);
    for (ValueId* id : {&scale, &zero}) *id = arrange::broadcast_to(b, *id, shape);
  }
  return b.emit("DequantizeLinear", {codes, scale, zero}, std::move(attributes));
}

ValueId dequantized_bias(Builder& b, ValueId bias, ValueId x_scale, ValueId w_scale) {
  if (bias == kOmitted) return bias;
  if (b[bias].type != DataType::int32) b.fail("the bias must be int32");
  const ValueId scale = listed(b, b.emit("Mul", {x_scale, w_scale}));
  const bool has_channels = b.rank(bias) > 0 && b.shape(bias).back() == product(b.shape(scale));
  if (!is_single(b, scale) && !has_channels)
    bias = b.emit("Expand", {bias, b.ints(b.shape(scale))});
  return dequantized(b, bias, scale, kOmitted, {{"axis", int64_t{b.rank(bias) - 1}}});
}

ValueId quantized(Builder& b, ValueId x, ValueId scale, ValueId zero, DataType type) {
  if (!is_single(b, scale)) b.fail("the result must have one scale");
  Attributes attributes;
  if (zero == kOmitted) attributes["output_dtype"] = static_cast<int64_t>(type);
  return b.emit("QuantizeLinear", {x, listed(b, scale), listed(b, zero)}, std::move(attributes));
}

ValueId unpacked_in_run(Builder& b, ValueId bytes, int64_t bits, const Dim& count) {
  return b.emit("Unpack", {bytes, arrange::index_scalar(b, count)},
                {{"radix", int64_t{1} << bits}, {"group_size", int64_t{1}}});
}

ValueId middle_codes(Builder& b, int64_t bits, const Dims& shape) {
  const Tensor middle({}, std::vector{static_cast<uint8_t>(1 << (bits - 1))});
  return arrange::broadcast_to(b, b.constant(middle), shape);
}

}  // namespace yoke
