// The nodes whose kernels move blocks of eight channels, and so can use any form of a value.
#pragma once

#include "builder.hpp"

namespace yoke::opencl {

constexpr int kBlock = 8;

// Whether a size is known to be one or more whole blocks.
inline bool is_whole_blocks(const yoke_dim& dim) {
  return sdk::is_static(dim) && dim.value > 0 && dim.value % kBlock == 0;
}

// For a pool, a mean or a normalisation that suits a block kernel, what lowers it. Else null.
using Lowering = Step (*)(Builder&, const Node&);
Lowering block_lowering(const Graph& graph, const Node& node);

// Whether that node, or some node, is likely to read the value by blocks in that order. A wrong
// guess costs a conversion.
bool reads_blocks(const Graph& graph, const Node& node, int value, bool channels_last);
bool has_block_reader(const Graph& graph, int value, bool channels_last);

// Whether the node is a Conv that reads its input channels-last, one whose filters are packed, or a
// MatMul or Gemm that reads rows of blocks. They are defined beside those operators.
bool reads_pixels(const Graph& graph, const Node& node);
bool packs_filters(const Graph& graph, const Node& node);
bool is_linear(const Graph& graph, const Node& node);

}  // namespace yoke::opencl
