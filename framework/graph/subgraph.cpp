// Some of a graph's nodes, with the values that cross their edge.
#include "graph/subgraph.hpp"

#include <memory_resource>
#include <unordered_map>

namespace yoke {

Subgraph Subgraph::of(const Graph& graph, std::vector<size_t> nodes,
                      const std::vector<int>& readers) {
  Subgraph part{std::move(nodes)};
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<ValueId, int> read_here(part.nodes.size(), &memory);
  for (const size_t i : part.nodes) {
    for (const ValueId id : graph.nodes[i].inputs) {
      if (id == kOmitted || graph.values[id].constant) continue;
      const auto [reads, is_new] = read_here.try_emplace(id);
      if (is_new) part.inputs.push_back(id);
      ++reads->second;
    }
    for (const ValueId id : graph.nodes[i].outputs) read_here[id] = 0;
  }
  for (const size_t i : part.nodes) {
    for (const ValueId id : graph.nodes[i].outputs) {
      if (id == kOmitted) continue;
      const auto& shape = graph.values[id].shape;
      if (readers[id] > read_here[id] || (shape && has_unknown(*shape))) part.outputs.push_back(id);
    }
  }
  return part;
}

}  // namespace yoke
