// The host's side of kernels/linear.cl.
#include "ops/linear.hpp"

#include "indexing.hpp"
#include "sources.hpp"

namespace yoke::opencl {

Lines by_column(const Node& node, const Shape& weights) {
  const sdk::View rows{{weights[0]}, {weights[1]}}, columns{{weights[1]}, {1}};
  const bool transposed = node.op == "Gemm" && node.integer("transB") != 0;
  return transposed ? Lines{rows, columns} : Lines{columns, rows};
}

LinearKernel::LinearKernel(Builder& builder, OperandTypes types, const Writer& writer,
                           const LikelySize& likely)
    : kernel_(builder, Source{"linear"}.add(sources::linear), types, writer, likely) {}

void LinearKernel::launch(Binder& binder, Tensor x, Tensor weights, const ProductSize& size,
                          int64_t pixels, const Writer& writer, const Shape& shape) const {
  kernel_.launch(binder, size, [&](Launch& launch) {
    writer.pass(binder, launch.pass(Linear{make_divisor(pixels)}, x, weights), shape);
  });
}

}  // namespace yoke::opencl
