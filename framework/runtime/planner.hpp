// Places and compiles one stage, for one situation at a time.
#pragma once

#include "runtime/executable.hpp"
#include "runtime/fleet.hpp"
#include "scheduler/explain.hpp"

namespace yoke {

// The entries of `shapes`, for which a device that needs static shapes is compiled.
struct Gears {
  std::vector<std::vector<int64_t>> symbols;  // of the model's inputs
  std::string text;
};
inline constexpr int kNoGear = -1;

// What all stages of a session are planned with.
struct Policy {
  enum class Style {
    tuned,
    // No rewrite, every composite taken apart, and a partition for each node. It is slow, and
    // shares as little as it can with the real plan.
    plain,
    asked,  // the devices are asked about the nodes, and nothing is compiled
  };
  Style style = Style::tuned;
  Goal goal = Goal::latency;
  Strategy strategy = Strategy::fastest;
  bool lists_shapes = false;
  Calculator calculator;
};

// One way through a stage, compiled.
struct Route {
  Offers offers;
  std::shared_ptr<const Units> units;
  Schedule schedule;   // its `memory` is for the largest sizes that it has been chosen for
  int gear = kNoGear;  // the only one that it serves
  std::unique_ptr<const Executable> executable;
};

// Hold the fleet's mutex. It owns its routes, and drops them when their device fails or is full.
class Planner final : Fleet::Tenant {
 public:
  Planner(Graph graph, Fleet& fleet, const Policy& policy, Gears gears);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner();

  struct Choice {
    // The fastest first. For throughput, others that use the devices that it leaves idle.
    std::vector<std::weak_ptr<const Route>> routes;
    std::vector<Schedule> schedules;  // their times, without partitions
    bool is_tight = false;            // larger inputs might not fit
    bool rests_on_profiles = false;   // other times might give another route, and runs tell them
    int departures = 0;               // as of when it was made
  };
  Choice plan(const Situation& situation, int gear);
  Schedule predict(const Route& route, const Situation& situation);
  // Whether a route of it may have been dropped, though runs in flight keep it alive. This alone
  // needs no lock.
  bool is_stale(const Choice& choice) const { return choice.departures != departures_; }

  const Graph& graph() const { return graph_; }
  const Gears& gears() const { return gears_; }
  bool serves_any_shape() const;
  // Lets go of the model's files and folded constants. No further route can be compiled.
  void release_weights();

  void explain(Explainer& explainer, const Route& route, const Situation& situation);
  Offers offers_for(const Situation& situation, int gear);

 private:
  struct Compiled {
    std::weak_ptr<void> handle;
    Dims symbols;
  };

  double bytes_on(int device) const override;
  bool needs(int device) const override;
  void leave(int device) override;

  Sizing sizing_for(int device, const Situation& situation, int gear) const;
  std::string objection(int device, const Node& node, int gear) const;
  Costs costs_of(const Offers& offers, const Units& units, const Situation& situation,
                 const std::vector<bool>& timed);
  bool make_room(const Schedule& schedule, const Units& units);
  bool has_room(int device, double more, const Problem& problem) const;
  std::shared_ptr<Route> route_for(Route wanted, const Problem& problem, const Situation& situation,
                                   bool is_first);
  void compile(Route& route, const Situation& situation);

  Graph graph_;
  Fleet& fleet_;
  const Policy& policy_;
  Gears gears_;
  std::map<std::pair<int, int>, std::shared_ptr<const Offer>> offers_;  // by device and gear
  std::vector<std::shared_ptr<Route>> routes_;
  std::atomic<int> departures_ = 0;  // calls of leave
  std::vector<double> claimed_;      // by device, what the route that is being compiled needs
  std::map<std::vector<int64_t>, Compiled> programs_;  // routes share equal partitions
};

}  // namespace yoke
