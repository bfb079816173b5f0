// Steps that bring every quantized form to one: float operators between DequantizeLinear and
// QuantizeLinear. Each takes an omitted scale or zero point.
#pragma once

#include "ops/builder.hpp"

namespace yoke {

inline bool is_byte(DataType type) { return type == DataType::uint8 || type == DataType::int8; }

bool is_single(const Builder& b, ValueId parameter);
// Whether it is a constant that has one element, or one for each channel on an axis that is
// followed by `axes_after` others.
bool is_by_channel(const Builder& b, ValueId parameter, const Dim& channels, size_t axes_after = 0);
// Whether these are constant 8-bit weights, whose zero points vary at most along `axis`.
bool are_plain_weights(const Builder& b, ValueId codes, ValueId zero, int64_t axis);

// The scale and the zero point may have any rank, and either may be single where the other is not.
ValueId dequantized(Builder& b, ValueId codes, ValueId scale, ValueId zero,
                    Attributes attributes = {});
// An int32 bias, whose scale is the product of those two. Its last axis is the channels'.
ValueId dequantized_bias(Builder& b, ValueId bias, ValueId x_scale, ValueId w_scale);
// By tensor.
ValueId quantized(Builder& b, ValueId x, ValueId scale, ValueId zero, DataType type);

// Each row of bytes becomes its `count` fields of that many bits, during the run.
ValueId unpacked_in_run(Builder& b, ValueId bytes, int64_t bits, const Dim& count);
// The zero points that unsigned codes of that many bits have by default.
ValueId middle_codes(Builder& b, int64_t bits, const Dims& shape);

}  // namespace yoke
