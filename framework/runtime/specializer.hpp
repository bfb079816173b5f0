// Compiles a graph during runs, once for each answer to what its nodes are waiting for.
#pragma once

#include <list>

#include "runtime/host_ops.hpp"
#include "runtime/planner.hpp"
#include "storage/fork.hpp"

namespace yoke {

class Routine;

// Thread-safe.
class Specializer {
 public:
  Specializer(Graph graph, Compiler& compiler, Gears gears);

  // As Routine::run.
  Data run(Data inputs, std::vector<int64_t> symbols, const Wants& wants,
           const RunControl& control) const;

 private:
  // How much of an input is built into a routine.
  enum class Fixed { nothing, rank, shape, contents };
  using Routines = std::list<std::pair<std::string, std::shared_ptr<const Routine>>>;

  std::string key_of(const Data& inputs) const;
  Graph specialized(const Data& inputs) const;
  std::shared_ptr<const Routine> known(const std::string& key) const;
  std::shared_ptr<const Routine> routine_for(const Data& inputs) const;

  Graph graph_;
  Compiler& compiler_;
  Gears gears_;
  std::vector<Fixed> fixed_;
  mutable BriefMutex mutex_;
  mutable Routines routines_;     // the most recently used first
  mutable bool has_any_ = false;  // under the fleet's mutex
};

}  // namespace yoke
