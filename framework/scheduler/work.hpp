// How much work a node is, in terms that are the same for every device.
#pragma once

#include "graph/graph.hpp"

namespace yoke {

struct Work {
  // What a device is timed on. The first five count arithmetic operations, and the others bytes.
  enum class Kind : uint8_t {
    product,
    convolution,
    window,  // a dense 3x3 convolution of stride 1 over many pixels: it has faster algorithms
    depthwise,
    attention,
    stream,   // reading and writing, with next to no arithmetic
    rows,     // the same with an exponential, a reduction or an index for each element
    weights,  // reading a product's constant factor
    none,
  };
  static constexpr size_t kKinds = static_cast<size_t>(Kind::none);
  static constexpr bool is_arithmetic(Kind kind) { return kind < Kind::stream; }

  Kind kind = Kind::none;
  double amount = 0;
  double weight_bytes = 0;
  double moved_bytes = 0;  // what an arithmetic node reads and writes besides
  double steps = 1;        // a recurrent layer does all of that once for each, one after the other
};

// For likely sizes: see likely_size.
double bytes_of(const Value& value, Evaluator& sizes);
Work work_of(const Graph& graph, const Node& node, Evaluator& sizes);
// The float32 work that takes as long as that with factors of a narrower type.
Work narrowed(Work work, DataType factors);

}  // namespace yoke
