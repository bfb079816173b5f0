// Turns a graph into a Problem.
#include "scheduler/costs.hpp"

#include <algorithm>
#include <unordered_map>

namespace yoke {
namespace {

// A graph's nodes, counted for one set of sizes.
class Workload {
 public:
  Workload(const Graph& graph, Evaluator& sizes) : graph_(graph), makers_(graph.values.size(), -1) {
    works_.reserve(graph.nodes.size());
    code_bytes_.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.outputs) {
        if (id != kOmitted) makers_[id] = static_cast<int>(works_.size());
      }
      weight_bytes += works_.emplace_back(work_of(graph, node, sizes)).weight_bytes;
      const bool has_codes = node.op == "DequantizeLinear" && graph.in(node, 0).constant;
      weight_bytes += code_bytes_.emplace_back(has_codes ? bytes_of(graph.in(node, 0), sizes) : 0);
    }
  }

  double weight_bytes = 0;

  std::vector<Problem::Cost> priced(const std::vector<Answer>& answers, const Offer& offer,
                                    const Profile& profile, double all_weights) const {
    Evaluator asked = evaluator_of(offer.sizes);
    std::vector<Problem::Cost> costs(answers.size());
    for (size_t i = 0; i < answers.size(); ++i) {
      const Answer& answer = answers[i];
      if (!answer.refusal.empty()) continue;
      const std::vector<int> absorbed = dequantizers_in(i, answers);
      Work work = works_[i];
      if (!profile.is_narrow) {
        work = narrowed(work, answer.computes_in);
        for (const int node : absorbed) work.weight_bytes += code_bytes_[node];
      }
      costs[i].alone = answer.microseconds > 0 ? answer.microseconds * growth(i, asked)
                                               : profile.time_of(work, all_weights);
      if (answer.group == 0 || answer.group_is_hard) continue;
      // Fusion spares the trip through memory, and not the arithmetic.
      const Work trip{Work::Kind::stream, works_[i].amount};
      if (works_[i].kind != Work::Kind::stream && answer.microseconds == 0) {
        const bool is_rows = works_[i].kind == Work::Kind::rows;
        costs[i].fused = std::max(costs[i].alone - (is_rows ? profile.time_of(trip, 0) : 0), 0.0);
      }
      for (const ValueId id : graph_.nodes[i].inputs) {
        if (id != kOmitted && makers_[id] >= 0 && answers[makers_[id]].group == answer.group)
          costs[i].fused_into = std::max(costs[i].fused_into, makers_[id]);
      }
      if (absorbed.empty() || answer.microseconds > 0) continue;
      // Cut off from its codes, it is a product of floats that have first to be made.
      costs[i].alone = profile.time_of(works_[i], all_weights);
      for (const int node : absorbed) {
        costs[i].alone += profile.time_of(works_[node], all_weights);
        costs[node] = {0};
      }
    }
    return costs;
  }

  // In a hard group, the conversions around the main node are no work of their own.
  void fuse_hard_groups(const std::vector<Answer>& answers,
                        std::vector<Problem::Cost>& costs) const {
    for (size_t i = 0; i < answers.size(); ++i) {
      const std::string& op = graph_.nodes[i].op;
      if (answers[i].group_is_hard && answers[i].microseconds == 0 &&
          (op == "DequantizeLinear" || op == "QuantizeLinear")) {
        costs[i].alone = 0;
      }
    }
  }

 private:
  // The DequantizeLinear nodes whose codes that product reads itself.
  std::vector<int> dequantizers_in(size_t node, const std::vector<Answer>& answers) const {
    std::vector<int> found;
    if (answers[node].group == 0 || !Work::is_arithmetic(works_[node].kind)) return found;
    for (const ValueId id : graph_.nodes[node].inputs) {
      const int maker = id == kOmitted ? -1 : makers_[id];
      if (maker >= 0 && graph_.nodes[maker].op == "DequantizeLinear" &&
          answers[maker].group == answers[node].group) {
        found.push_back(maker);
      }
    }
    return found;
  }

  // How much larger the node is now than when its plugin gave a time.
  double growth(size_t node, Evaluator& asked) const {
    const auto size = [](const Work& work) { return std::max(work.amount * work.steps, 1.0); };
    return size(works_[node]) / size(work_of(graph_, graph_.nodes[node], asked));
  }

  const Graph& graph_;
  std::vector<int> makers_;
  std::vector<Work> works_;
  std::vector<double> code_bytes_;  // by node: of the constant that it dequantizes
};

void remove_repeats(std::vector<int>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

}  // namespace

Costs::Costs(const Graph& graph, const Machine& machine, const Offers& offers, const Units& units,
             const std::vector<Speed>& speeds, const Situation& situation)
    : nodes_(graph.nodes.size() * offers.size()) {
  Evaluator sizes = evaluator_of(situation.symbols);
  describe_devices(machine, speeds);
  describe_values(graph, units, situation, sizes);
  count_live_bytes();

  const Workload workload(graph, sizes);
  problem.costs.resize(units.nodes.size() * offers.size());
  for (int device = 0; device < problem.device_count(); ++device) {
    const Offer& offer = *offers[device];
    const Speed& speed = speeds[device];
    std::vector<Problem::Cost> costs =
        workload.priced(offer.answers, offer, *speed.profile, workload.weight_bytes);
    workload.fuse_hard_groups(offer.answers, costs);
    for (size_t i = 0; i < costs.size(); ++i) {
      if (offer.in_parts[i]) costs[i].alone = 0;
    }
    const auto parts =
        Workload(offer.parts, sizes)
            .priced(offer.part_answers, offer, *speed.profile, workload.weight_bytes);
    for (size_t i = 0; i < parts.size(); ++i) {
      const int whole = offer.parts.nodes[i].origins.front();
      if (offer.in_parts[whole]) costs[whole].alone += parts[i].at_best();
    }

    for (size_t i = 0; i < costs.size(); ++i) {
      double correction = situation.corrections.empty() ? 1 : situation.corrections[device][i];
      if (!speed.corrections.empty())
        correction *= speed.corrections[graph.nodes[i].origins.front()];
      costs[i].alone *= correction;
      costs[i].fused *= correction;
      nodes_[i * offers.size() + device] = costs[i];
    }
    for (int unit = 0; unit < problem.unit_count(); ++unit) {
      if (!units.is_allowed(unit, device)) continue;
      const std::vector<size_t>& nodes = units.nodes[unit];
      Problem::Cost& cost = problem.cost(unit, device) = {0};
      for (const size_t i : nodes) cost.alone += costs[i].at_best();
      if (nodes.size() > 1) continue;
      cost = costs[nodes[0]];
      if (cost.fused_into != kNoUnit) cost.fused_into = units.of_node[cost.fused_into];
    }
  }
}

void Costs::describe_devices(const Machine& machine, const std::vector<Speed>& speeds) {
  std::optional<int> on_host_cores;
  for (int index = 0; index < std::ssize(speeds); ++index) {
    const Machine::Candidate& candidate = machine[index];
    const Profile& profile = *speeds[index].profile;
    const bool shares = candidate.listed.runs_on_host_cores();
    if (shares && !on_host_cores) on_host_cores = index;
    problem.devices.push_back(
        {profile.launch, candidate.listed.has_own_memory ? index : kHostMemory,
         shares ? *on_host_cores : index, profile.upload, profile.download,
         candidate.memory == UINT64_MAX ? kNever : static_cast<double>(candidate.memory),
         profile.wake});
  }
}

void Costs::describe_values(const Graph& graph, const Units& units, const Situation& situation,
                            Evaluator& sizes) {
  std::vector<int> indices(graph.values.size(), -1);
  const auto index_of = [&](ValueId id) {
    if (indices[id] < 0) {
      indices[id] = static_cast<int>(problem.values.size());
      const Value& value = graph.values[id];
      problem.values.push_back(
          {.bytes = bytes_of(value, sizes), .is_late = !value.has_known_shape()});
    }
    return indices[id];
  };
  std::unordered_map<uint64_t, int> weights;
  problem.units.resize(units.nodes.size());
  for (int index = 0; index < problem.unit_count(); ++index) {
    Problem::Unit& unit = problem.units[index];
    for (const size_t i : units.nodes[index]) {
      for (const ValueId id : graph.nodes[i].inputs) {
        if (id == kOmitted) continue;
        if (const auto& constant = graph.values[id].constant) {
          const auto [entry, added] = weights.try_emplace(constant->id(), weights.size());
          if (added) problem.weight_bytes.push_back(static_cast<double>(constant->bytes()));
          unit.weights.push_back(entry->second);
        } else if (const int value = index_of(id); problem.values[value].producer != index) {
          unit.inputs.push_back(value);
        }
      }
      for (const ValueId id : graph.nodes[i].outputs) {
        if (id == kOmitted) continue;
        unit.outputs.push_back(index_of(id));
        problem.values[unit.outputs.back()].producer = index;
      }
    }
    remove_repeats(unit.inputs);
  }
  for (size_t i = 0; i < situation.input_memories.size(); ++i)
    problem.values[index_of(graph.inputs[i].value)].memory = situation.input_memories[i];
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (situation.stays.empty() || !situation.stays[i])
      problem.values[index_of(graph.outputs[i].value)].goes_to_host = true;
  }
}

void Costs::count_live_bytes() {
  std::vector<int> last(problem.values.size(), kNoUnit);
  for (int unit = 0; unit < problem.unit_count(); ++unit) {
    for (const int value : problem.units[unit].inputs) last[value] = unit;
  }
  std::vector<double> change(problem.units.size() + 1);
  for (size_t i = 0; i < last.size(); ++i) {
    const Problem::Value& value = problem.values[i];
    const int end =
        value.goes_to_host ? problem.unit_count() : std::max(last[i], value.producer) + 1;
    change[std::max(value.producer, 0)] += value.bytes;
    change[end] -= value.bytes;
  }
  double live = 0;
  for (int unit = 0; unit < problem.unit_count(); ++unit)
    problem.units[unit].live_bytes = live += change[unit];
}

}  // namespace yoke
