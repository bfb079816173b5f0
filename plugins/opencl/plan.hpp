// A compiled graph: where each value is stored, and the steps that compute them.
#pragma once

#include <functional>
#include <memory>
#include <vector>
#include <yoke_sdk/graph.hpp>

namespace yoke::opencl {

using sdk::Graph;
using sdk::Node;
using sdk::Shape;

// The values that a node reads and then those that it writes, without the omitted ones.
inline std::vector<int> values_of(const Node& node) {
  std::vector<int> values = node.inputs;
  values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  std::erase(values, -1);
  return values;
}

class Binder;
class Buffer;

// A value's index in the graph or, past those, one of the plan's copies and then a temporary. The
// default is none, which a kernel gets as a null pointer.
struct Tensor {
  int id = -1;
};

// Turns one node, with whatever was fused into it, into launches for one set of shapes.
using Step = std::function<void(Binder&)>;

// A value's elements in another order or type.
struct Copy {
  int value;
  yoke_type type;
  std::shared_ptr<const Buffer> weight;  // null if it lives in the scratch buffer
};

// Steps refer to the graph's nodes, which stay in place when the plan is moved.
struct Plan {
  Graph graph;
  std::vector<std::pair<const Node*, Step>> steps;
  // These two have an entry for each value.
  std::vector<int> shares;                             // the value whose bytes it is, or -1
  std::vector<std::shared_ptr<const Buffer>> weights;  // set for constants that kernels read
  // Places among the graph's outputs and inputs: the output may take the input over.
  std::vector<std::pair<int, int>> in_place;
  std::vector<Copy> copies;

  // The value that owns the bytes of `value`.
  int owner_of(int value) const {
    while (shares[value] >= 0) value = shares[value];
    return value;
  }
  // Whether `owner` lives in the scratch buffer.
  bool is_inner(int owner) const {
    const sdk::Value& value = graph.values[owner];
    return value.producer >= 0 && value.output < 0;
  }
};

}  // namespace yoke::opencl
