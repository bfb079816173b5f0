// Products of rows of blocks with packed weights: the layers in which models spend their time.
#pragma once

#include "ops/product.hpp"

namespace yoke::opencl {

// The weights of a Gemm or MatMul as a line for each column.
Lines by_column(const Node& node, const Shape& weights);

class LinearKernel {
 public:
  // The depth is whole blocks.
  LinearKernel(Builder& builder, OperandTypes types, const Writer& writer,
               const LikelySize& likely);

  // The result is images of `pixels` rows each, and has that `shape` in the model.
  void launch(Binder& binder, Tensor x, Tensor weights, const ProductSize& size, int64_t pixels,
              const Writer& writer, const Shape& shape) const;

 private:
  ProductKernel kernel_;
};

}  // namespace yoke::opencl
