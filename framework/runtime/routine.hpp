// A whole graph, ready to run: its stages, the host's nodes between them, and its tail.
#pragma once

#include "runtime/dispatcher.hpp"
#include "runtime/host_ops.hpp"

namespace yoke {

class Specializer;

// Thread-safe.
class Routine {
 public:
  Routine(Graph graph, Compiler& compiler, const Gears& gears);
  ~Routine();

  // `symbols` are those known so far; the rest are read off the data. Results may share memory with
  // inputs, constants and each other, and an input that is passed through stays a DeviceTensor.
  Data run(Data inputs, std::vector<int64_t> symbols, const Wants& wants,
           const RunControl& control) const;
  // Does ahead what it can of the first run with those sizes.
  void prepare(const std::vector<int64_t>& symbols) const;

 private:
  struct Step {
    std::vector<ValueId> inputs, outputs;
    std::vector<bool> is_last_use;  // by input
    std::shared_ptr<const Dispatcher> stage;
    bool has_guards = false;
    HostKernel kernel;  // if it is no stage
    std::string name, op;
    Wants wants;  // empty, unless an output goes only to other stages
  };
  class Frame;

  void find_last_uses();
  void leave_on_devices();
  std::vector<std::optional<Wants>> outputs_needed(const Wants& wants) const;

  Graph graph_;                          // without its nodes
  std::map<ValueId, Tensor> constants_;  // those that the host's nodes read, or that are outputs
  std::vector<Step> steps_;
  std::vector<ValueId> results_;      // what is read after the last step
  std::vector<bool> is_last_result_;  // of those with its value
  std::unique_ptr<const Specializer> tail_;
};

}  // namespace yoke
