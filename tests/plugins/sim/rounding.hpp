// The graph that a simulated device hands to the CPU plugin.
#pragma once

#include <deque>

#include "settings.hpp"

namespace yoke::sim {

// Every node is exact, so that no result depends on the real CPU's instructions. In their stead,
// the weights that a 16-bit product reads are rounded to that type's digits.
class RoundedGraph {
 public:
  RoundedGraph(const Settings& settings, const yoke_graph& given, const sdk::Graph& graph);
  RoundedGraph(const RoundedGraph&) = delete;
  RoundedGraph& operator=(const RoundedGraph&) = delete;

  const yoke_graph* get() const { return &graph_; }

 private:
  struct Weight {
    std::shared_ptr<std::vector<float>> elements;
    yoke_constant constant;
  };

  const yoke_constant* rounded(const yoke_constant& exact, yoke_type type);

  std::deque<Weight> weights_;
  std::vector<yoke_value> values_;
  std::vector<yoke_node> nodes_;
  yoke_graph graph_;
};

}  // namespace yoke::sim
