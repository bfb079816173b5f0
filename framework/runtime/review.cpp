// Times a route's first runs, and corrects the costs by them. A first run's warming up and other
// programs can only add to a time, so the least one counts.
#include "runtime/review.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace yoke {
namespace {

constexpr size_t kRuns = 5;
// Predictions that are off by less, as a share of the plan's time or in microseconds, stand.
constexpr double kNearEnough = 0.15, kTrifle = 100;
constexpr double kLeastFactor = 0.1;

// By partition, its measured time over its predicted one.
std::vector<double> ratios_of(Planner& planner, const Route& route, Situation situation,
                              std::span<const Review::Timing> timings) {
  std::vector<double> ratios(route.schedule.partitions.size(), kNever);
  Schedule predicted;
  for (const Review::Timing& timing : timings) {
    if (std::exchange(situation.symbols, timing.symbols) != timing.symbols ||
        predicted.partitions.empty()) {
      predicted = planner.predict(route, situation);
    }
    for (size_t i = 0; i < ratios.size(); ++i)
      ratios[i] = std::min(ratios[i], timing.partitions[i] / predicted.partitions[i].duration);
  }
  return ratios;
}

}  // namespace

Data Review::run(const Route& route, std::span<const Feed> inputs,
                 const std::vector<int64_t>& symbols, const Wants& wants, RunControl control) {
  Timing timing{symbols, std::vector<double>(route.schedule.partitions.size())};
  control.partition_times = timing.partitions;
  const Trace clock;
  Data results = route.executable->run(inputs, symbols, wants, control);
  timing.whole = clock.now_us();
  const std::lock_guard lock(mutex_);
  if (!is_over_ && timings_.size() < kRuns) timings_.push_back(std::move(timing));
  return results;
}

std::vector<Review::Timing> Review::take() {
  const std::lock_guard lock(mutex_);
  if (timings_.size() < kRuns) return {};
  is_over_ = true;
  return std::exchange(timings_, {});
}

NodeFactors corrections_for(Planner& planner, const Route& route, Situation situation,
                            std::span<const Review::Timing> timings) {
  const Units& units = *route.units;
  const Schedule predicted = planner.predict(route, situation);
  const std::vector<double> ratios = ratios_of(planner, route, std::move(situation), timings);

  std::vector<double> expected(route.offers.size());
  std::vector<double> taken(route.offers.size());
  double error = 0;
  for (size_t i = 0; i < ratios.size(); ++i) {
    const Schedule::Partition& partition = predicted.partitions[i];
    if (!units.competes[partition.device]) continue;
    expected[partition.device] += partition.duration;
    taken[partition.device] += partition.duration * ratios[i];
    error += partition.duration * std::abs(ratios[i] - 1);
  }
  if (error < std::max(kNearEnough * predicted.time, kTrifle)) return {};

  // Nodes that have not run on a device are taken to be as far off as those that have. Otherwise
  // the search would merely trade the ones for the others.
  NodeFactors factors;
  factors.reserve(expected.size());
  for (size_t device = 0; device < expected.size(); ++device) {
    const double ratio = expected[device] > 0 ? taken[device] / expected[device] : 1;
    factors.emplace_back(units.of_node.size(), std::max(ratio, kLeastFactor));
  }
  for (size_t i = 0; i < ratios.size(); ++i) {
    const Schedule::Partition& partition = predicted.partitions[i];
    if (!units.competes[partition.device] || partition.work <= 0) continue;
    const double factor = 1 + partition.duration * (ratios[i] - 1) / partition.work;
    for (const int unit : partition.units) {
      for (const size_t node : units.nodes[unit])
        factors[partition.device][node] = std::max(factor, kLeastFactor);
    }
  }
  return factors;
}

double pace_of(Planner& planner, const Route& yardstick, Situation situation,
               std::span<const Review::Timing> timings) {
  double pace = kNever;
  double predicted = 0;
  for (const Review::Timing& timing : timings) {
    if (std::exchange(situation.symbols, timing.symbols) != timing.symbols || predicted == 0)
      predicted = planner.predict(yardstick, situation).time;
    pace = std::min(pace, timing.whole / predicted);
  }
  return pace;
}

}  // namespace yoke
