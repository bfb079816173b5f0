// Assignments that are made in one pass.
#include "scheduler/starts.hpp"

#include <algorithm>
#include <set>

namespace yoke {
namespace {

template <class Price>
int cheapest(const Problem& problem, Price price) {
  int best = 0;
  double least = kNever;
  for (int device = 0; device < problem.device_count(); ++device) {
    if (const double given = price(device); given < least)
      std::tie(best, least) = std::pair(device, given);
  }
  return best;
}

template <class Price>
Assignment assign_each(const Problem& problem, Price price) {
  Assignment assignment(problem.units.size());
  for (int unit = 0; unit < problem.unit_count(); ++unit) {
    assignment[unit] = cheapest(problem, [&](int device) {
      return problem.cost(unit, device).is_allowed() ? price(unit, device) : kNever;
    });
  }
  return assignment;
}

// Going forwards, the least cost of a unit and all before it, for each device that it could be on.
// Where paths part, each carries a share of what came before, so that it is counted once when they
// meet again. Going backwards, each unit then takes the device that suits its readers best.
class LeastTotal {
 public:
  explicit LeastTotal(const Problem& problem)
      : problem_(problem), readers_(problem.values.size()), fan_out_(problem.units.size()) {
    for (int unit = 0; unit < problem.unit_count(); ++unit) {
      for (const int value : problem.units[unit].inputs) {
        readers_[value].push_back(unit);
        if (problem.values[value].producer != kNoUnit) ++fan_out_[problem.values[value].producer];
      }
    }
    for (int unit = 0; unit < problem.unit_count(); ++unit) {
      for (int device = 0; device < problem.device_count(); ++device)
        so_far_.push_back(cost_to_reach(unit, device));
    }
  }

  Assignment assignment() const {
    Assignment assignment(problem_.units.size());
    for (int unit = problem_.unit_count(); unit-- > 0;) {
      assignment[unit] = cheapest(problem_, [&](int device) {
        double total = so_far(unit, device);
        for (const int value : problem_.units[unit].outputs) {
          for (const int reader : readers_[value])
            total += crossing(value, device, reader, assignment[reader]);
        }
        return total;
      });
    }
    return assignment;
  }

 private:
  double so_far(int unit, int device) const {
    return so_far_[unit * problem_.devices.size() + device];
  }
  double share(int value) const { return 1.0 / static_cast<double>(readers_[value].size()); }

  // One reader's part of a copy and a launch, and the fusion that it loses.
  double crossing(int index, int from, int reader, int to) const {
    if (from == to) return 0;
    const Problem::Value& value = problem_.values[index];
    const Problem::Cost& cost = problem_.cost(reader, to);
    const double copy = problem_.copy_time(value.bytes, problem_.memory_of(value, from),
                                           problem_.devices[to].memory);
    return (copy + problem_.devices[to].launch + kHandOver) * share(index) +
           (cost.fused_into == value.producer ? cost.alone - cost.fused : 0);
  }

  double cost_to_reach(int unit, int device) const {
    double total = problem_.cost(unit, device).at_best();
    if (total == kNever) return total;
    const int memory = problem_.devices[device].memory;
    for (const int index : problem_.units[unit].inputs) {
      const Problem::Value& value = problem_.values[index];
      if (value.producer == kNoUnit) {
        total += problem_.copy_time(value.bytes, value.memory, memory) * share(index);
        continue;
      }
      double least = kNever;
      for (int from = 0; from < problem_.device_count(); ++from) {
        least = std::min(least, so_far(value.producer, from) / fan_out_[value.producer] +
                                    crossing(index, from, unit, device));
      }
      total += least;
    }
    for (const int index : problem_.units[unit].outputs) {
      const Problem::Value& value = problem_.values[index];
      if (value.goes_to_host)
        total += problem_.copy_time(value.bytes, problem_.memory_of(value, device), kHostMemory);
    }
    return total;
  }

  const Problem& problem_;
  std::vector<std::vector<int>> readers_;  // by value
  std::vector<int> fan_out_;               // by unit
  std::vector<double> so_far_;
};

// The bytes that a changing set of units needs.
class Footprint {
 public:
  explicit Footprint(const Problem& problem)
      : problem_(problem), uses_(problem.weight_bytes.size()) {}

  void add(int unit) {
    live_.insert(problem_.units[unit].live_bytes);
    for (const int weight : problem_.units[unit].weights)
      weights_ += uses_[weight]++ == 0 ? problem_.weight_bytes[weight] : 0;
  }
  void remove(int unit) {
    live_.erase(live_.find(problem_.units[unit].live_bytes));
    for (const int weight : problem_.units[unit].weights)
      weights_ -= --uses_[weight] == 0 ? problem_.weight_bytes[weight] : 0;
  }
  double bytes() const { return weights_ + (live_.empty() ? 0 : *live_.rbegin()); }

 private:
  const Problem& problem_;
  std::vector<int> uses_;
  std::multiset<double> live_;
  double weights_ = 0;
};

void shed(const Problem& problem, int device, const std::vector<bool>& is_full,
          Assignment& assignment) {
  struct Movable {
    int unit, elsewhere;
    double gain;  // never 0, so that a longer stretch wins a tie
  };
  std::vector<Movable> units;
  Footprint footprint(problem);
  for (int unit = 0; unit < problem.unit_count(); ++unit) {
    if (assignment[unit] != device) continue;
    const auto price = [&](int d) { return is_full[d] ? kNever : problem.cost(unit, d).at_best(); };
    const int elsewhere = cheapest(problem, price);
    if (price(elsewhere) == kNever) {
      footprint.add(unit);
    } else {
      const double gain = price(elsewhere) - problem.cost(unit, device).at_best();
      units.push_back({unit, elsewhere, std::max(gain, 1e-3)});
    }
  }
  std::pair<size_t, size_t> kept;
  double gain = 0;
  double best = 0;
  for (size_t begin = 0, end = 0; end < units.size();) {
    footprint.add(units[end].unit);
    gain += units[end++].gain;
    for (; begin < end && footprint.bytes() > problem.devices[device].capacity; ++begin) {
      footprint.remove(units[begin].unit);
      gain -= units[begin].gain;
    }
    if (gain > best) std::tie(best, kept) = std::pair(gain, std::pair(begin, end));
  }
  for (size_t i = 0; i < units.size(); ++i) {
    if (i < kept.first || i >= kept.second) assignment[units[i].unit] = units[i].elsewhere;
  }
}

}  // namespace

Assignment first_that_accepts(const Problem& problem) {
  return assign_each(problem, [](int /*unit*/, int device) { return 1.0 * device; });
}

Assignment all_on(const Problem& problem, int device) {
  return assign_each(problem, [&](int unit, int other) {
    return other == device ? -1 : problem.cost(unit, other).alone;
  });
}

Assignment least_total(const Problem& problem) { return LeastTotal(problem).assignment(); }

Assignment fitted(const Problem& problem, Timeline& timeline, Assignment assignment) {
  std::vector<bool> is_full(problem.devices.size());
  for (;;) {
    const Schedule& schedule = timeline.estimate(assignment);
    if (schedule.fits) return assignment;
    int over = 0;
    while (over < problem.device_count() &&
           (is_full[over] || schedule.memory[over] <= problem.devices[over].capacity)) {
      ++over;
    }
    if (over == problem.device_count()) return assignment;
    is_full[over] = true;
    shed(problem, over, is_full, assignment);
  }
}

Schedule in_list_order(const Problem& problem) {
  Timeline timeline(problem);
  return timeline.in_turn(fitted(problem, timeline, first_that_accepts(problem)));
}

}  // namespace yoke
