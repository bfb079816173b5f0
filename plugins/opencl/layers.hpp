// The nodes whose kernels move blocks of eight channels, and so can use any form of a value.
#pragma once

#include "plan.hpp"

namespace yoke::opencl {

constexpr int kBlock = 8;

// Whether a size is known to be one or more whole blocks.
inline bool is_whole_blocks(const yoke_dim& dim) {
  return sdk::is_static(dim) && dim.value > 0 && dim.value % kBlock == 0;
}

// Whether a Gemm reads that input transposed.
bool is_transposed(const Graph& graph, const Node& node, size_t input);
// Whether it is a MatMul or Gemm that reads rows of blocks.
bool is_linear(const Graph& graph, const Node& node);

// Whether each filter of a Conv reads one channel.
bool is_depthwise(const Graph& graph, const Node& node);
// Whether it is a Conv that reads its input channels-last, or one whose filters are packed.
bool reads_pixels(const Graph& graph, const Node& node);
bool packs_filters(const Graph& graph, const Node& node);

// Whether it suits the block kernel of that name. A window is a depthwise Conv or a MaxPool.
bool is_window(const Graph& graph, const Node& node);
bool is_image_mean(const Graph& graph, const Node& node);
bool is_layer_norm(const Graph& graph, const Node& node);

// How many nodes ahead a value is followed. A longer chain must not exhaust the stack.
constexpr int kLookAhead = 64;

// Whether that node, or some node, is likely to read the value by blocks in that order. A wrong
// guess costs a conversion.
bool reads_blocks(const Graph& graph, const Node& node, int value, bool channels_last,
                  int reach = kLookAhead);
bool has_block_reader(const Graph& graph, int value, bool channels_last, int reach = kLookAhead);

}  // namespace yoke::opencl
