// The way from a graph to something that runs: pins, passes, placement, partitions, programs.
#pragma once

#include "formats/onnx.hpp"
#include "runtime/dispatcher.hpp"

namespace yoke {

class Routine;

// It must outlive its routines, since parts of them are compiled during a run. Thread-safe.
class Compiler {
 public:
  // Puts the pins on `graph`, which is the model's or a part of it.
  Compiler(const Options& options, const Model::State& model, Graph& graph,
           Policy::Style style = Policy::Style::tuned, Corrections corrections = {});

  // A graph that repeats the nodes of an earlier one is not `explained`.
  std::shared_ptr<const Routine> compile(Graph graph, const Gears& gears = {},
                                         bool explained = true);
  // After the model's own graph has been compiled.
  void settle();

  // These tell of the routines that still exist.
  Explanation explanation();
  std::vector<std::string> refusals();
  // For each node that is placed, the user's nodes that it does the work of.
  std::vector<std::vector<int>> origins();

  Fleet& fleet() { return fleet_; }
  const std::vector<NodeInfo>& nodes() const { return nodes_; }

  // For a routine that is being compiled.
  std::shared_ptr<const Dispatcher> compile_stage(Graph graph, const Gears& gears);
  void note(const std::map<int, Fate>& fates);

 private:
  Fleet fleet_;
  Policy policy_;
  std::vector<NodeInfo> nodes_;
  std::vector<std::string> pins_;
  std::vector<std::map<int, Fate>> fates_;
  std::vector<std::weak_ptr<const Dispatcher>> stages_;
  bool explained_ = true;
};

}  // namespace yoke
