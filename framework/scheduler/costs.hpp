// Puts a time on every node for every device, and so turns a graph into a Problem.
#pragma once

#include "scheduler/problem.hpp"
#include "scheduler/units.hpp"

namespace yoke {

// By device and node, how many times its predicted time it takes.
using NodeFactors = std::vector<std::vector<double>>;

// What a plan is made for.
struct Situation {
  std::vector<int64_t> symbols;
  std::vector<int> input_memories;  // by input; empty if all are in the host's
  std::vector<bool> stays;          // by output, whether it need not reach the host; empty if none
  NodeFactors corrections;          // empty unless earlier runs have shown them
};

struct Speed {
  const Profile* profile = &Profile::nominal();
  // By the user's node, its measured time over its predicted one; empty if none was measured.
  std::span<const float> corrections;
};

class Costs {
 public:
  Costs(const Graph& graph, const Machine& machine, const Offers& offers, const Units& units,
        const std::vector<Speed>& speeds, const Situation& situation);

  Problem problem;

  // Fused or not, as its device would have it beside its neighbours.
  double time_of(size_t node, int device) const {
    return nodes_[node * problem.devices.size() + device].at_best();
  }

 private:
  void describe_devices(const Machine& machine, const std::vector<Speed>& speeds);
  void describe_values(const Graph& graph, const Units& units, const Situation& situation,
                       Evaluator& sizes);
  void count_live_bytes();

  std::vector<Problem::Cost> nodes_;  // by node and device; they are fused into nodes, not units
};

}  // namespace yoke
