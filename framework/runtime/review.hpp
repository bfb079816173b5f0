// Holds a plan's predicted times against those of its first runs. A profile comes from probes, and
// real layers may suit a device less well, meet colder caches, or keep fewer cores busy.
#pragma once

#include "runtime/planner.hpp"
#include "storage/fork.hpp"

namespace yoke {

// Collects the times of one route's runs. Thread-safe.
class Review {
 public:
  struct Timing {
    std::vector<int64_t> symbols;
    std::vector<double> partitions;
    double whole = 0;
  };

  // As Executable's, which must be asked for every output.
  Data run(const Route& route, std::span<const Feed> inputs, const std::vector<int64_t>& symbols,
           const Wants& wants, RunControl control);
  // Empty until there are enough, and again for every caller after the first.
  std::vector<Timing> take();

 private:
  BriefMutex mutex_;
  std::vector<Timing> timings_;
  bool is_over_ = false;
};

// These two need the fleet's mutex.

// What would make the predictions for that route's runs come true. Empty if they nearly did.
NodeFactors corrections_for(Planner& planner, const Route& route, Situation situation,
                            std::span<const Review::Timing> timings);
// The time of those runs over that predicted for `yardstick`, so that runs of different sizes and
// routes can be compared.
double pace_of(Planner& planner, const Route& yardstick, Situation situation,
               std::span<const Review::Timing> timings);

}  // namespace yoke
