// The host's side of kernels/product.cl: the tiles to build, and the one to launch for a size.
#pragma once

#include "ops/tile.hpp"
#include "ops/writer.hpp"

namespace yoke::opencl {

struct ProductSize {
  int64_t batches, rows, columns, depth;
};

// What is known of a product's size when it is compiled.
struct LikelySize : ProductSize {
  bool varies;
};

// How a product's operands are stored. The rows have the columns' type, or float32.
struct OperandTypes {
  yoke_type rows = YOKE_FLOAT32, columns = YOKE_FLOAT32;
};

class ProductKernel {
 public:
  // `problem` is the code that tells product.cl where the matrices lie.
  ProductKernel(Builder& builder, const Source& problem, OperandTypes types, const Writer& writer,
                const LikelySize& likely);

  // `pass_rest` passes the problem, a, b and the writer. It may be called for several launches.
  void launch(Binder& binder, const ProductSize& size,
              const std::function<void(Launch&)>& pass_rest) const;

 private:
  Traits traits_;
  bool narrow_;
  std::string name_;  // for the tuner
  std::vector<Tiling> tilings_;
  std::vector<const Kernel*> kernels_;  // one for each of those
};

// A value's shape if the symbols have their likely values, and whether it can have another.
Shape likely_shape(const Graph& graph, int value);
bool shape_varies(const Graph& graph, int value);

}  // namespace yoke::opencl
