// Compares each stretch of a partition with the same stretch on every other device.
#include "scheduler/reasons.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <yoke/units.hpp>

namespace yoke {
namespace {

class Comparer {
 public:
  Comparer(const Problem& problem, const Schedule& schedule)
      : problem_(problem),
        schedule_(schedule),
        devices_(assignment_of(schedule)),
        readers_(problem.values.size()) {
    for (int unit = 0; unit < problem.unit_count(); ++unit) {
      for (const int value : problem.units[unit].inputs) readers_[value].push_back(unit);
    }
  }

  std::string compare(const Schedule::Partition& partition, std::span<const int> stretch, int other,
                      const std::string& name) const {
    const std::set<int> members(stretch.begin(), stretch.end());
    const int own = partition.device;
    const double saved = work(members, own) - work(members, other);
    const int ends = (stretch.front() == partition.units.front() ? 1 : 0) +
                     (stretch.back() == partition.units.back() ? 1 : 0);
    const double added = copies(members, other) - copies(members, own) +
                         problem_.devices[other].launch + kHandOver +
                         (1 - ends) * (problem_.devices[own].launch + kHandOver);
    if (saved <= 0) {
      return fmt::format("{} would take {} longer", name,
                         format_duration(std::max(added, 0.0) - saved));
    }
    const std::string gain = fmt::format("{} would save {}", name, format_duration(saved));
    if (added >= saved) return gain + ", but copies and launches cost " + format_duration(added);
    if (schedule_.memory[other] + weights(members) > problem_.devices[other].capacity)
      return gain + ", but has no room";
    if (is_busy(other, partition)) return gain + ", but has other work at that time";
    return gain + ", too little for the copies and launches of a split";
  }

 private:
  double work(const std::set<int>& members, int device) const {
    double total = 0;
    for (const int unit : members) {
      const Problem::Cost& cost = problem_.cost(unit, device);
      const bool is_fused = cost.fused_into != kNoUnit && (members.contains(cost.fused_into) ||
                                                           devices_[cost.fused_into] == device);
      total += is_fused ? cost.fused : cost.alone;
    }
    return total;
  }

  double weights(const std::set<int>& members) const {
    double total = 0;
    for (const int unit : members) {
      for (const int weight : problem_.units[unit].weights) total += problem_.weight_bytes[weight];
    }
    return total;
  }

  // Across the edge of the stretch, if it is on that device.
  double copies(const std::set<int>& members, int device) const {
    std::set<std::tuple<int, int, int>> crossings;  // value, from, to
    for (const int unit : members) {
      for (const int index : problem_.units[unit].inputs) {
        const Problem::Value& value = problem_.values[index];
        if (members.contains(value.producer)) continue;
        const int from = value.producer == kNoUnit
                             ? value.memory
                             : problem_.memory_of(value, devices_[value.producer]);
        crossings.emplace(index, from, problem_.devices[device].memory);
      }
      for (const int index : problem_.units[unit].outputs) {
        const int from = problem_.memory_of(problem_.values[index], device);
        if (problem_.values[index].goes_to_host) crossings.emplace(index, from, kHostMemory);
        for (const int reader : readers_[index]) {
          if (!members.contains(reader))
            crossings.emplace(index, from, problem_.devices[devices_[reader]].memory);
        }
      }
    }
    double total = 0;
    for (const auto& [value, from, to] : crossings)
      total += problem_.copy_time(problem_.values[value].bytes, from, to);
    return total;
  }

  bool is_busy(int device, const Schedule::Partition& during) const {
    return schedule_.overlaps && std::ranges::any_of(schedule_.partitions, [&](const auto& other) {
             return other.device == device && other.start < during.start + during.duration &&
                    during.start < other.start + other.duration;
           });
  }

  const Problem& problem_;
  const Schedule& schedule_;
  Assignment devices_;
  std::vector<std::vector<int>> readers_;  // by value
};

void append(std::string& list, const std::string& item) {
  list += list.empty() ? item : "; " + item;
}

}  // namespace

std::vector<std::string> reasons_for(const Problem& problem, const Schedule& schedule,
                                     const Units& units, const Offers& offers,
                                     const Machine& machine, Strategy strategy) {
  const Comparer comparer(problem, schedule);
  std::vector<std::string> reasons(problem.units.size());
  for (const Schedule::Partition& partition : schedule.partitions) {
    const bool is_in_order =
        strategy == Strategy::first_accepts || machine[partition.device].listed.is(YOKE_EMULATED);
    for (int other = 0; other < (is_in_order ? partition.device : problem.device_count());
         ++other) {
      const Machine::Candidate& candidate = machine[other];
      if (other == partition.device || !candidate.takes_unpinned || candidate.is_custom) continue;
      const std::string& name = candidate.listed.name;
      const auto is_allowed = [&](int unit) { return units.is_allowed(unit, other); };
      for (auto unit = partition.units.begin(); unit != partition.units.end();) {
        const auto end = std::find_if_not(unit, partition.units.end(), is_allowed);
        if (end != unit) {
          const std::string reason = is_in_order
                                         ? name + ": has no room"
                                         : comparer.compare(partition, {unit, end}, other, name);
          for (; unit != end; ++unit) append(reasons[*unit], reason);
          continue;
        }
        if (const std::string* refusal = refusal_of(*offers[other], units.nodes[*unit])) {
          append(reasons[*unit], name + ": " + *refusal);
        } else if (!candidate.failure.empty()) {
          append(reasons[*unit], name + ": left out since it failed");
        }
        ++unit;
      }
    }
    for (const int unit : partition.units) {
      if (units.pins[unit] != kNoDevice) reasons[unit] = "in one group with a pinned node";
      if (!reasons[unit].empty()) continue;
      reasons[unit] = is_in_order || units.has_choice() ? "the first device that accepts it"
                                                        : "the only device";
    }
  }
  return reasons;
}

}  // namespace yoke
