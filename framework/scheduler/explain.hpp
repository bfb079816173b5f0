// Tells plans in terms of the user's own nodes.
#pragma once

#include <yoke/explanation.hpp>
#include <yoke/model.hpp>

#include "scheduler/costs.hpp"
#include "scheduler/plan.hpp"

namespace yoke {

class Explainer {
 public:
  struct Stage {
    const Graph& graph;  // before any node was taken apart
    const Units& units;
    const Offers& offers;
    const Situation& situation;
    const Costs& costs;
    const Schedule& schedule;
    std::vector<std::string> reasons;  // by unit
    std::vector<bool> is_timed;        // by device
    const Graph& placed;               // its values are the plan's
    const Plan& plan;
    std::vector<Explanation::Alternative> alternatives;
  };

  // `pins` is what apply_pins gave.
  Explainer(const std::vector<NodeInfo>& nodes, const std::vector<std::string>& pins);

  void add_fates(const std::map<int, Fate>& fates);
  void add_stage(const Stage& stage);
  void add_note(const std::string& note);

  Explanation finish();

 private:
  void add_nodes(const Stage& stage, size_t partition, const std::vector<int>& makers);
  void add_answer(const Answer& answer, const std::string& device, Explanation::Node& told);
  void add_starts(const Schedule& schedule, size_t first_partition, size_t first_transfer);
  void add_transfers(const Stage& stage, size_t first_partition);
  void add_alternatives(const Stage& stage);

  const std::vector<std::string>& pins_;
  Explanation explanation_;
  std::vector<bool> has_work_;  // by the user's node: whether it is more than conversions
  double elapsed_ = 0;
  bool is_timed_ = true;
};

}  // namespace yoke
