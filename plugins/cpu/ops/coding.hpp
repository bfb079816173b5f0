// Activations that are stored as 8-bit codes or as bfloat16.
#pragma once

#include "operators.hpp"

namespace yoke::cpu {

// What expose_codes makes of a QuantizeLinear and a DequantizeLinear.
inline constexpr std::string_view kEncode = "to codes", kDecode = "from codes";

// Rewrites a graph, keeping the places of its nodes and values:
// - A QuantizeLinear or DequantizeLinear of an activation, with 8 bits and one constant scale,
//   becomes kEncode or kDecode. Signed codes that only such nodes see become unsigned.
// - A node that only moves or selects elements, between two that have the same coding, works on the
//   codes. A node that is left with nothing to do has no operator.
void expose_codes(Graph& graph);

// Of a kEncode or a kDecode.
Coding coding_of(const Node& node);

// The kDecode that gives a value, or null.
const Node* decoder_of(const Graph& graph, int value);

// The kDecode that alone reads the result of a kEncode, and undoes it; or null.
const Node* sole_decoder(const Graph& graph, const Node& encoder);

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
