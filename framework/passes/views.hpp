// Cuts and joins weights without reading them, as exporters do to reorder an RNN's gates or to part
// an attention's projections.
#pragma once

#include "graph/graph.hpp"

namespace yoke {

class Views {
 public:
  using Constants = std::vector<std::shared_ptr<const Constant>>;

  // For each output, a constant that reads the node's inputs where they lie. Empty unless the node
  // is a Slice, Split or Concat along the outermost axis of large weights.
  Constants of(const Graph& graph, const Node& node);

 private:
  std::map<uint64_t, int> depths_;  // by a view's id, how many views a read of it passes through
};

}  // namespace yoke
