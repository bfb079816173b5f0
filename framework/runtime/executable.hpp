// A plan with its partitions compiled, ready to run for any input shapes.
#pragma once

#include <list>

#include "devices/device_tensor.hpp"
#include "runtime/control.hpp"
#include "runtime/flow.hpp"
#include "storage/fork.hpp"

namespace yoke {

struct Feed {
  const Datum* datum;  // a Tensor or a DeviceTensor; nothing if no wanted output needs it
  bool is_last_use;

  bool is_resident() const { return std::holds_alternative<DeviceTensor>(*datum); }
};

// Thread-safe. It reads no weight once it is made.
class Executable {
 public:
  // `programs` has one for each partition.
  Executable(Graph graph, Plan plan, std::vector<Program> programs);

  // `inputs` and the result follow the graph's ports.
  Data run(std::span<const Feed> inputs, const std::vector<int64_t>& symbols, const Wants& wants,
           const RunControl& control) const;
  // For each input, whether those outputs need it.
  std::vector<bool> inputs_for(const Wants& wants) const;
  // Does ahead what the first run with those sizes would.
  void prepare(const std::vector<int64_t>& symbols) const;

  const Graph& graph() const { return graph_; }  // without its nodes and constants
  const Plan& plan() const { return plan_; }

 private:
  // Everything that follows from one set of input shapes.
  struct Binding {
    struct Place {
      Sizes shape;
      size_t bytes = 0, offset = 0;
      bool is_late = false;
      Tensor known;
    };
    struct Call {
      std::vector<int64_t> symbols;
      Instance instance;
      size_t scratch_offset = 0;
    };
    std::vector<int64_t> key;  // the values of symbols_
    std::vector<Place> slots;
    std::vector<Call> calls;  // by partition
    std::vector<size_t> arena_bytes;
  };
  // What one run at a time uses. Its bindings share its arenas, so memory follows the largest shape
  // seen and not the number of shapes.
  struct Lane {
    struct Arena {
      Handle memory;
      size_t bytes = 0;
    };
    struct Arguments {
      std::vector<yoke_tensor> inputs;
      std::vector<uint8_t> wanted;
    };
    std::list<Binding> bindings;  // the most recently used first
    std::vector<Arena> arenas;
    std::vector<Arguments> arguments;  // by partition; kept here so that a run allocates none
    std::unique_ptr<Flow> flow;
  };
  class Borrowed;
  class Run;

  // Arenas and pools are indexed with the host's first.
  static size_t arena_of(int memory) { return memory - kHostMemory; }

  Binding bind(const std::vector<int64_t>& symbols) const;
  const Binding& binding_for(Lane& lane, const std::vector<int64_t>& symbols) const;
  // Adds the slots that the needed ones come from, unless the caller has filled them already.
  void add_sources(std::vector<bool>& needed, const std::vector<bool>& filled) const;
  Data run_in(Lane& lane, const Binding& binding, std::span<const Feed> inputs, const Wants& wants,
              const RunControl& control) const;

  Graph graph_;
  Plan plan_;
  std::vector<Program> programs_;
  std::vector<std::vector<int>> origins_;               // by node
  std::map<size_t, Tensor> constants_;                  // by slot: outputs that are constants
  std::vector<std::shared_ptr<const Constant>> texts_;  // programs point into string constants
  std::vector<int> symbols_;                            // those that matter here
  std::vector<std::shared_ptr<BufferPool>> pools_;
  mutable BriefMutex mutex_;
  mutable std::list<Lane> idle_;
};

}  // namespace yoke
