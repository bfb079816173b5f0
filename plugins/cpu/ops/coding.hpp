// Activations that are stored as 8-bit codes or as bfloat16.
#pragma once

#include "expose_codes.hpp"
#include "operators.hpp"

namespace yoke::cpu {

// Whether one of the readers of a kDecode's result can take the codes instead.
bool wants_codes(const Cpu& cpu, const Graph& graph, const Node& decoder);

// out = convert(in), for tensors of the same dimensions.
void emit_conversion(Builder& builder, Variant::Convert convert, Coding coding, const Tensor& in,
                     const Tensor& out);

inline Format format_of(const Tensor& tensor) {
  return tensor.type == YOKE_UINT8      ? Format::u8
         : tensor.type == YOKE_BFLOAT16 ? Format::bf16
                                        : Format::f32;
}

}  // namespace yoke::cpu
