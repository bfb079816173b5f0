// A stage, ready to run: it picks the plan that suits each run's sizes.
#pragma once

#include "runtime/planner.hpp"
#include "storage/fork.hpp"

namespace yoke {

class Review;

// Where no run and no `shapes` tell: 1 for an input's first axis, and 128 for any other size.
std::vector<int64_t> assumed_symbols(const Graph& graph);

// Thread-safe. It is made with a plan for each gear and one for any other shapes, and makes more
// as runs bring other sizes.
class Dispatcher {
 public:
  // Hold the fleet's mutex.
  Dispatcher(Graph graph, Fleet& fleet, const Policy& policy, const Gears& gears);

  // As Executable's.
  Data run(std::span<const Feed> inputs, const std::vector<int64_t>& symbols, const Wants& wants,
           const RunControl& control) const;
  std::vector<bool> inputs_for(const Wants& wants) const;
  void prepare(const std::vector<int64_t>& symbols) const;
  bool has_remote_memory() const;
  const Graph& graph() const { return planner_.graph(); }

  // These three need the fleet's mutex.
  void plan_ahead() const;
  void explain(Explainer& explainer) const;
  // Sets the first device's refusals, by the user's node.
  void add_refusals(std::vector<std::string>& refusals) const;

 private:
  // Runs with the same key share a plan.
  struct Key {
    int gear = kNoGear;
    int doublings = 0;  // of the inputs' sizes
    std::vector<int> input_memories;
    std::vector<bool> stays;

    bool operator==(const Key&) const = default;
  };
  struct Entry {
    Key key;
    double size = 0;  // that it was planned for
    Planner::Choice choice;
    std::shared_ptr<Review> review;  // while its first runs are being timed
    // Of a plan that was made from measured times: those, and while it is under review, the plan
    // that it has to beat.
    NodeFactors corrections;
    std::shared_ptr<const Entry> rival;
    double rival_pace = 0;
  };
  struct Found {
    std::shared_ptr<const Entry> entry;
    std::vector<std::shared_ptr<const Route>> routes;
  };

  double size_of(const std::vector<int64_t>& symbols) const;
  Key key_of(const std::vector<int64_t>& symbols, std::span<const Feed> inputs = {},
             const Wants& wants = {}) const;
  Found known(const Key& key, const std::vector<int64_t>& symbols) const;
  Found find(const Key& key, const std::vector<int64_t>& symbols) const;
  Found reviewed(Found found, const std::vector<int64_t>& symbols) const;
  void remember(Key key, const std::vector<int64_t>& symbols,
                std::shared_ptr<const Entry> entry) const;
  std::shared_ptr<const Route> same_as_latest(const std::vector<int64_t>& symbols) const;

  Fleet& fleet_;
  std::vector<int> symbols_;  // those that its sizes depend on
  mutable Planner planner_;
  std::vector<std::string> memories_;  // by device, its name if it has memory of its own
  std::shared_ptr<const Route> only_;  // if the host's device is all that there is

  mutable BriefMutex mutex_;  // never held while the fleet's is taken
  mutable std::list<std::shared_ptr<const Entry>> entries_;  // the most recently used first
  mutable Key latest_key_;
  mutable std::vector<int64_t> latest_symbols_;
  mutable std::shared_ptr<const Entry> latest_plain_;  // if that run had only tensors on the host
};

}  // namespace yoke
