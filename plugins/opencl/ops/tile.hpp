// The host's side of the tile primitive (kernels/tile.cl).
#pragma once

#include "kernel.hpp"

namespace yoke::opencl {

class Context;

// The fields are the primitive's macros. A group's size must divide the chunks of each operand.
struct Tiling {
  int row_lanes, column_lanes, rows, spans, depth;
  int stages = 1;  // slices of the depth that a product keeps in local memory

  int group() const { return row_lanes * column_lanes; }
  int tile_rows() const { return row_lanes * rows; }
  int tile_columns() const { return column_lanes * spans * 8; }

  // Whether it is worth building for a kernel that stages that many lines.
  bool may_fit(const Traits& traits, int lines) const;
  // The primitive and kernels/staging.cl, for operands of that type. kernels/blocks.cl
  // must come before it.
  std::string code(const Traits& traits, yoke_type type) const;
};

// Tries the tensor cores in float32 or float16 against plain arithmetic, and warns if they differ.
bool tensor_cores_work(Context& context, yoke_type type);

}  // namespace yoke::opencl
