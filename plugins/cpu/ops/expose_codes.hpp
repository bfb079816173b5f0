// The nodes that stand for 8-bit codes in a graph, and the rewrite that makes them.
#pragma once

#include <yoke_sdk/graph.hpp>

#include "simd/numbers.hpp"

namespace yoke::cpu {

using sdk::Graph;
using sdk::Node;
using sdk::Value;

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

}  // namespace yoke::cpu
