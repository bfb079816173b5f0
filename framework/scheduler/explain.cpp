// Tells a plan in terms of the user's own nodes.
#include "scheduler/explain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/op.hpp"

namespace yoke {
namespace {

std::string reason_for(Fate fate) {
  switch (fate) {
    case Fate::constant:
      return "a constant";
    case Fate::folded:
      return "folded: its result is known before any run";
    case Fate::shape_arithmetic:
      return "shape arithmetic, which the host does once for each shape";
    case Fate::no_effect:
      return "removed: it changes nothing";
    case Fate::host:
      return "control flow or a container, which the host handles";
    case Fate::deferred:
      return "placed during the first run: it waits for a rank, or for a tensor's contents";
    case Fate::unused:
      break;
  }
  return "removed: no output needs its result";
}

bool runs_as_parts(const std::string& name) {
  const Op* op = find_op(name);
  return op != nullptr && op->runs == Runs::as_parts;
}

// Whether it only converts an operand or the result of the user's node, which may well be on
// another device.
bool is_conversion(const Node& node, const Explanation::Node& told) {
  return node.op != told.op &&
         (node.op == "Cast" || node.op == "DequantizeLinear" || node.op == "QuantizeLinear");
}

void add_once(std::vector<size_t>& list, size_t item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// Whether the caller has the value where it is needed, or leaves it where it is made.
bool is_spared(const Situation& situation, const Slot& from, const Slot& to) {
  return (from.home == Slot::Home::input && !situation.input_memories.empty() &&
          situation.input_memories[from.port] == to.memory) ||
         (to.home == Slot::Home::output && to.readers == 0 && !situation.stays.empty() &&
          situation.stays[to.port]);
}

}  // namespace

Explainer::Explainer(const std::vector<NodeInfo>& nodes, const std::vector<std::string>& pins)
    : pins_(pins), has_work_(nodes.size()) {
  for (const NodeInfo& node : nodes)
    explanation_.nodes.push_back({node.name, node.op, {}, reason_for(Fate::unused)});
}

void Explainer::add_fates(const std::map<int, Fate>& fates) {
  for (const auto& [origin, fate] : fates) {
    if (!explanation_.nodes[origin].device) explanation_.nodes[origin].reason = reason_for(fate);
    if (fate == Fate::host || fate == Fate::deferred) is_timed_ = false;
  }
}

void Explainer::add_note(const std::string& note) {
  if (std::ranges::count(explanation_.notes, note) == 0) explanation_.notes.push_back(note);
}

void Explainer::add_stage(const Stage& stage) {
  add_fates(stage.graph.fates);
  std::vector<int> makers(stage.graph.values.size(), -1);  // the last of the user's nodes in each
  for (const Node& node : stage.graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kOmitted) makers[id] = std::ranges::max(node.origins);
    }
    for (const int origin : node.origins) {
      if (!is_conversion(node, explanation_.nodes[origin])) has_work_[origin] = true;
    }
  }
  add_alternatives(stage);
  const size_t first = explanation_.partitions.size();
  for (size_t i = 0; i < stage.schedule.partitions.size(); ++i) {
    const Schedule::Partition& partition = stage.schedule.partitions[i];
    auto& told = explanation_.partitions.emplace_back(
        Explanation::Partition{stage.plan.devices[partition.device]->name()});
    is_timed_ &= stage.is_timed[partition.device];
    if (stage.is_timed[partition.device]) told.predicted_us = partition.duration;
    add_nodes(stage, i, makers);
  }
  const size_t first_transfer = explanation_.transfers.size();
  add_transfers(stage, first);
  if (std::ranges::count(stage.is_timed, false) == 0)
    add_starts(stage.schedule, first, first_transfer);
  elapsed_ += stage.schedule.time;
}

// The schedule's starts are those with overlap. Without it, each partition follows the one before
// it and its own copies, and waits for no thread to wake.
void Explainer::add_starts(const Schedule& schedule, size_t first_partition,
                           size_t first_transfer) {
  std::vector<double> copying(schedule.partitions.size());
  for (const auto& copy : std::span(explanation_.transfers).subspan(first_transfer)) {
    if (copy.reader) copying[*copy.reader - first_partition] += copy.predicted_us.value_or(0);
  }
  double in_turn = 0;
  for (size_t i = 0; i < schedule.partitions.size(); ++i) {
    const Schedule::Partition& partition = schedule.partitions[i];
    in_turn += copying[i];
    explanation_.partitions[first_partition + i].start_us =
        elapsed_ + (schedule.overlaps ? partition.start : in_turn);
    in_turn += partition.duration;
  }
}

void Explainer::add_nodes(const Stage& stage, size_t partition, const std::vector<int>& makers) {
  const int device = stage.schedule.partitions[partition].device;
  Explanation::Partition& whole = explanation_.partitions.back();
  std::vector<int> origins;
  for (const int unit : stage.schedule.partitions[partition].units) {
    for (const size_t i : stage.units.nodes[unit]) {
      const Node& node = stage.graph.nodes[i];
      for (const int origin : node.origins) {
        Explanation::Node& told = explanation_.nodes[origin];
        if (has_work_[origin] && is_conversion(node, told)) continue;
        // Among a composite's parts, the fused attention is the one that a user looks for.
        const bool is_main = node.op == "yoke.Attention" && runs_as_parts(told.op);
        if (told.device && !is_main) continue;
        told.reason = pins_[origin].empty() ? stage.reasons[unit]
                                            : fmt::format("pinned by \"{}\"", pins_[origin]);
        if (stage.offers[device]->in_parts[i] || (!is_main && runs_as_parts(told.op))) {
          told.reason += "; run as its parts";
        } else if (is_main || (node.origins.size() > 1 && node.op != told.op)) {
          told.reason += "; fused into " + node.op;
        }
        if (told.partition != explanation_.partitions.size() - 1) {
          if (told.partition) std::erase(explanation_.partitions[*told.partition].nodes, told.name);
          origins.push_back(origin);
        }
        told.device = whole.device;
        told.partition = explanation_.partitions.size() - 1;
      }
      for (const int origin : node.origins)
        add_answer(stage.offers[device]->answers[i], whole.device, explanation_.nodes[origin]);
      Explanation::Node& first = explanation_.nodes[node.origins.front()];
      if (stage.is_timed[device])
        first.predicted_us = first.predicted_us.value_or(0) + stage.costs.time_of(i, device);
      const int last = std::ranges::max(node.origins);
      for (const ValueId id : node.inputs) {
        if (id != kOmitted && makers[id] >= 0 && makers[id] != last)
          explanation_.nodes[last].after.push_back(makers[id]);
      }
    }
  }
  std::ranges::sort(origins);
  for (const int origin : origins) whole.nodes.push_back(explanation_.nodes[origin].name);
}

void Explainer::add_answer(const Answer& answer, const std::string& device,
                           Explanation::Node& told) {
  if (!answer.remark.empty()) add_note(device + ": " + answer.remark);
  if (told.device != device) return;
  if (size_of(answer.computes_in) > 0) told.computes_in = to_string(answer.computes_in);
  if (told.reason.find(answer.remark) == std::string::npos) told.reason += "; " + answer.remark;
}

// A copy is named for the device that made the value and the one that first needs it there.
void Explainer::add_transfers(const Stage& stage, size_t first_partition) {
  const Plan& plan = stage.plan;
  std::map<ValueId, std::optional<size_t>> makers;
  std::map<size_t, std::optional<size_t>> readers;  // by slot
  for (const auto& step : plan.steps) {
    const auto* run = std::get_if<RunStep>(&step);
    if (run == nullptr) continue;
    const size_t partition = first_partition + run->partition;
    for (const size_t slot : run->inputs) {
      readers.emplace(slot, partition);
      if (const auto maker = makers[plan.slots[slot].value])
        add_once(explanation_.partitions[partition].after, *maker);
    }
    for (const size_t slot : run->outputs) makers[plan.slots[slot].value] = partition;
  }
  const auto name_of = [&](std::optional<size_t> partition) {
    return partition ? explanation_.partitions[*partition].device : "host";
  };
  Evaluator sizes = evaluator_of(stage.situation.symbols);
  for (const auto& step : plan.steps) {
    const auto* copy = std::get_if<CopyStep>(&step);
    if (copy == nullptr) continue;
    const Slot& from = plan.slots[copy->from];
    const Slot& to = plan.slots[copy->to];
    const bool passes_through = to.home == Slot::Home::arena && !readers.contains(copy->to);
    if (from.memory == to.memory || passes_through || is_spared(stage.situation, from, to))
      continue;
    const Value& value = stage.placed.values[to.value];
    const double bytes = bytes_of(value, sizes);
    const std::optional<size_t> maker = makers[to.value];
    const std::optional<size_t> reader = readers[copy->to];
    auto& told =
        explanation_.transfers.emplace_back(Explanation::Transfer{value.name,
                                                                  value.describe(),
                                                                  name_of(maker),
                                                                  name_of(reader),
                                                                  static_cast<uint64_t>(bytes),
                                                                  {},
                                                                  maker,
                                                                  reader});
    if (stage.is_timed[std::max(from.memory, to.memory)])
      told.predicted_us = stage.costs.problem.copy_time(bytes, from.memory, to.memory);
  }
}

// One counts only if every stage has it.
void Explainer::add_alternatives(const Stage& stage) {
  if (stage.schedule.partitions.empty()) return;
  if (explanation_.partitions.empty()) {
    explanation_.alternatives = stage.alternatives;
    return;
  }
  for (Explanation::Alternative& earlier : std::exchange(explanation_.alternatives, {})) {
    const auto found =
        std::ranges::find(stage.alternatives, earlier.name, &Explanation::Alternative::name);
    if (found == stage.alternatives.end()) continue;
    earlier.predicted_us += found->predicted_us;
    explanation_.alternatives.push_back(std::move(earlier));
  }
}

Explanation Explainer::finish() {
  if (is_timed_) explanation_.predicted_us = elapsed_;
  if (!is_timed_) explanation_.alternatives.clear();
  for (Explanation::Node& node : explanation_.nodes) {
    std::ranges::sort(node.after);
    node.after.erase(std::unique(node.after.begin(), node.after.end()), node.after.end());
  }
  return std::move(explanation_);
}

}  // namespace yoke
