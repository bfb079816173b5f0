// Rewrites a graph so that quantized layers reach the kernels and fusions of float32 ones.
//
// A DequantizeLinear of constants becomes a constant, which is dequantized as it is read. A
// QuantizeLinear whose readers all undo it becomes one elementwise node, RoundToGrid.
#pragma once

#include <deque>
#include <yoke_sdk/quantized.hpp>

#include "plan.hpp"

namespace yoke::opencl {

// The graph's new constants can be read as long as this lives.
class QuantizedRewrite {
 public:
  // A node that keeps its index but has no work left, and the node that it goes with.
  struct Dropped {
    int node, into;
    bool is_weight;
  };

  explicit QuantizedRewrite(Graph& graph);

  const std::vector<Dropped>& dropped() const { return dropped_; }

 private:
  void make_constant(Graph& graph, int index);
  void join_round_trip(Graph& graph, int index);

  std::deque<sdk::QuantizedConstant> constants_;
  std::vector<Dropped> dropped_;
};

// Equal for constants of equal bytes, whether they are the host's or the rewrite's.
std::string key_of_constant(const yoke_constant& constant);

}  // namespace yoke::opencl
