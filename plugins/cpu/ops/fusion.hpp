// Folds the nodes that follow a convolution or a matrix product into its epilogue.
#pragma once

#include "factors.hpp"

namespace yoke::cpu {

// An Epilogue, before its tensors have addresses.
struct Tail {
  Tensor out, scale, bias, shift, residual;
  Epilogue fixed;            // has only the activation and the codings
  int64_t first_column = 0;  // of `out`, which is wider than the product if that is embedded in it
  yoke_dim out_stride{};
  const Node* reader = nullptr;  // of the result, if it has only one

  // All that is read by the product of those factors and this, its end.
  std::vector<Tensor> reads(const Left& a, const Tensor& b) const {
    return {a.data, a.scale, a.zero, a.b_zeros, b, scale, bias, shift, residual};
  }
  // Lets `out` take the residual's memory, and returns its stride.
  int64_t bind(const Binding& at) const {
    at.may_overwrite(residual, out);
    return at.size(out_stride);
  }

  // `to` is where `out` lies.
  Epilogue epilogue(const Frame& f, void* to, int64_t columns, int64_t stride) const {
    Epilogue e = fixed;
    e.out = static_cast<std::byte*>(to) + first_column * size_of(e.out_coding.format);
    e.out_stride = stride;
    e.scale = f.data(scale);
    e.bias = f.data(bias);
    e.shift = f.data(shift);
    e.residual = f.data<void>(residual);
    e.residual_stride = columns;
    return e;
  }
};

// For a node that has a Head. Absorbs, in this order and as far as each result has no other use:
// constant per-column Add, Sub and Mul; rounding to codes and back, and one more such Add; the Add
// of a tensor that is already computed; an activation; quantization; and a Concat along the
// columns. Transposes that only rename the layout may come anywhere. A result that only products of
// bfloat16 read is stored so.
Tail fuse_tail(Builder& builder, const Node& node);

// Puts the nodes that fuse_tail would absorb in the group of `node`, which may be any node.
void group_tail(const Cpu& cpu, const Graph& graph, Groups& groups, const Node& node);

}  // namespace yoke::cpu
