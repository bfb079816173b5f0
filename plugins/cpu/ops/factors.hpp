// Chooses the arithmetic of a Conv, MatMul or Gemm, and reads its left factor for that.
#pragma once

#include "kernels/winograd.hpp"
#include "operators.hpp"

namespace yoke::cpu {

// Whether its window has three axes, and does more along the first than take one plane at a time.
bool spans_planes(const Graph& graph, const Node& node);

// How a float32 Conv keeps its weights for Winograd's algorithm, if it may use that. They are
// packed once, so this cannot wait for the image's size.
std::optional<Winograd::Kept> winograd_for(const Cpu& cpu, const Graph& graph, const Node& node);

// Form::f32 for any other node. It follows from the graph alone, so that query can tell.
Form form_of(const Cpu& cpu, const Graph& graph, const Node& node);
// The same with all that packing needs, for which it may read the weights' zero points. Floats may
// turn out to be squeezed.
Panels panels_of(const Cpu& cpu, const Graph& graph, const Node& node);

// The value that holds the node's left factor: for Form::int8, its codes.
int left_value(const Graph& graph, const Node& node, Form form);

// For Form::int8, what the sum of each column is to be multiplied by; otherwise empty.
std::vector<float> column_scales(const Graph& graph, const Node& node, Form form);

// A left factor and its Offsets, before their tensors have addresses.
struct Left {
  Tensor data;         // for Form::bf16, it may still be float32
  Tensor scale, zero;  // of codes whose parameters only the run knows
  Tensor b_zeros;
  int32_t fixed_zero = 0;  // which `zero` adds to

  static Left read(Builder& builder, const Node& node, Form form, Layout layout);
  Offsets offsets(const Frame& f) const;
};

}  // namespace yoke::cpu
