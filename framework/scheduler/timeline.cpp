// Plays a run through, unit by unit. A partition grows until another device reads from it, or
// until waiting for one would leave its own device idle.
#include "scheduler/timeline.hpp"

#include <algorithm>
#include <climits>
#include <numeric>

namespace yoke {
namespace {

// Steps that overlap are on different threads, and one that waits for another must be woken.
constexpr double kWakeUp = 30;
// What a run pays for overlapping at all. A cut that gains less is not made.
constexpr double kOverlapCost = 2 * kWakeUp;

}  // namespace

Assignment assignment_of(const Schedule& schedule) {
  Assignment assignment;
  for (const Schedule::Partition& partition : schedule.partitions) {
    assignment.resize(std::max<size_t>(assignment.size(), std::ranges::max(partition.units) + 1));
    for (const int unit : partition.units) assignment[unit] = partition.device;
  }
  return assignment;
}

Timeline::Timeline(const Problem& problem)
    : problem_(problem),
      order_(problem.units.size()),
      readers_(problem.units.size()),
      producer_counts_(problem.units.size()),
      lanes_(problem.devices.size()),
      placed_(problem.units.size()),
      ready_(problem.devices.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  for (const int unit : order_) {
    for (const int value : problem.units[unit].inputs) {
      if (problem.values[value].producer == kNoUnit) continue;
      readers_[problem.values[value].producer].push_back(unit);
      ++producer_counts_[unit];
    }
  }
  for (int value = 0; value < std::ssize(problem.values); ++value) {
    if (problem.values[value].goes_to_host) results_.push_back(value);
  }
  double live = 0;
  for (const Problem::Unit& unit : problem.units) live = std::max(live, unit.live_bytes);
  const double most = std::reduce(problem.weight_bytes.begin(), problem.weight_bytes.end(), live);
  may_overflow_ = std::ranges::any_of(problem.devices, [&](auto& d) { return d.capacity < most; });
}

const Schedule& Timeline::estimate(const Assignment& assignment) {
  constexpr size_t kSmall = 32;
  simulate(assignment, order_, false, true);
  if (order_.size() <= kSmall) try_others(assignment);
  return result_;
}

Schedule Timeline::schedule(const Assignment& assignment) {
  simulate(assignment, order_, true, true);
  if (result_.partitions.size() > 1) try_others(assignment);
  return result_;
}

Schedule Timeline::in_turn(const Assignment& assignment) {
  const auto in_order = [&](const std::vector<int>& order) {
    simulate(assignment, order, true, false);
    result_.overlaps = false;
    result_.time = in_turn_;
    return result_;
  };
  Schedule own = in_order(order_);
  Schedule by_device = in_order(order_by_device(assignment));
  return own.time <= by_device.time ? std::move(own) : std::move(by_device);
}

void Timeline::try_others(const Assignment& assignment) {
  const std::vector<int>& order = order_by_device(assignment);
  for (const bool may_cut : {true, false}) {
    std::swap(result_, other_);
    simulate(assignment, order, in_full_, may_cut);
    if (other_.time <= result_.time) std::swap(result_, other_);
  }
}

Schedule Timeline::replay(const Schedule& made) {
  const Assignment assignment = assignment_of(made);
  begin(assignment, true, false);
  for (const Schedule::Partition& partition : made.partitions) {
    for (const int unit : partition.units) add(unit);
    close(partition.device, lanes_[partition.device].units.size());
  }
  end();
  result_.overlaps = made.overlaps;
  result_.time = made.overlaps ? end_ + kOverlapCost : in_turn_;
  return result_;
}

void Timeline::simulate(const Assignment& assignment, const std::vector<int>& order, bool in_full,
                        bool may_cut) {
  begin(assignment, in_full, may_cut);
  for (const int unit : order) add(unit);
  end();
}

void Timeline::begin(const Assignment& assignment, bool in_full, bool may_cut) {
  assignment_ = &assignment;
  may_cut_ = may_cut;
  in_full_ = in_full;
  in_turn_ = end_ = 0;
  result_.partitions.clear();
  result_.loads.assign(lanes_.size(), 0);
  arrivals_.assign(problem_.values.size() * (lanes_.size() + 1), -1);
  for (Lane& lane : lanes_) {
    lane.units.clear();
    lane = {.units = std::move(lane.units)};
  }
}

void Timeline::end() {
  for (int device = 0; device < std::ssize(lanes_); ++device)
    close(device, lanes_[device].units.size());
  for (const int value : results_) end_ = std::max(end_, fetch(value, kHostMemory, 0));

  result_.overlaps = end_ + kOverlapCost < in_turn_;
  result_.time = std::min(end_ + kOverlapCost, in_turn_);
  result_.busiest = std::ranges::max(result_.loads);
  for (const Lane& lane : lanes_)
    result_.busiest = std::max({result_.busiest, lane.uploading, lane.downloading});
  result_.fits = true;
  if (may_overflow_ || in_full_) count_memory();
}

void Timeline::add(int unit) {
  const Assignment& assignment = *assignment_;
  const int index = assignment[unit];
  const Problem::Device& device = problem_.devices[index];
  Lane& lane = lanes_[index];
  // A cut between two of its inputs would gain it nothing.
  for (const int value : problem_.units[unit].inputs) {
    const int producer = problem_.values[value].producer;
    if (producer == kNoUnit || assignment[producer] == index) continue;
    size_t& needed = lanes_[assignment[producer]].needed;
    needed = std::max(needed, placed_[producer].position + 1);
  }
  double ready = 0;
  double awaited = 0;  // the part of that which is other devices' results
  for (const int value : problem_.units[unit].inputs) {
    const int producer = problem_.values[value].producer;
    if (producer != kNoUnit && assignment[producer] == index) continue;
    const double arrival = fetch(value, device.memory, device.cores);
    ready = std::max(ready, arrival);
    if (producer != kNoUnit) awaited = std::max(awaited, arrival);
  }

  const double idle = awaited - std::max(lane.ready, lanes_[device.cores].cores_free);
  const double gain = std::min(lane.work - lane.closed_work, idle - device.launch);
  if (may_cut_ && gain > device.launch + kOverlapCost) close(index, lane.units.size());
  lane.ready = lane.open == lane.units.size() ? ready : std::max(lane.ready, ready);

  const Problem::Cost& cost = problem_.cost(unit, index);
  const bool is_fused = cost.fused_into != kNoUnit && assignment[cost.fused_into] == index &&
                        placed_[cost.fused_into].position >= lane.open;
  lane.work += is_fused ? cost.fused : cost.alone;
  placed_[unit] = {lane.units.size(), lane.work, 0};
  lane.units.push_back(unit);
}

// When the value is in that memory, for a reader on those cores.
double Timeline::fetch(int value, int memory, int cores) {
  const Problem::Value& fetched = problem_.values[value];
  double* const arrival = &arrivals_[value * (lanes_.size() + 1) - kHostMemory];
  if (arrival[memory] >= 0) return arrival[memory];

  int source = fetched.memory;
  double time = 0;
  if (fetched.producer != kNoUnit) {
    const int maker = (*assignment_)[fetched.producer];
    const Problem::Device& device = problem_.devices[maker];
    const Lane& lane = lanes_[maker];
    const Placed& placed = placed_[fetched.producer];
    if (placed.position >= lane.open) {
      const double rest = lane.work - placed_[lane.units[lane.needed - 1]].work;
      const bool is_worth_a_cut =
          may_cut_ && device.cores != cores && rest > device.launch + kOverlapCost;
      close(maker, is_worth_a_cut ? lane.needed : lane.units.size());
    }
    source = problem_.memory_of(fetched, maker);
    time = placed.finish + (device.cores != cores ? kWakeUp : 0);
  }
  const auto copy = [&](const Link& link, double& free, double& busy) {
    const double duration = link(fetched.bytes);
    in_turn_ += duration;
    busy += duration;
    free = std::max(free, time) + duration;
    return free + kWakeUp;
  };
  if (source != memory && source != kHostMemory) {
    Lane& lane = lanes_[source];
    if (arrival[kHostMemory] < 0) {
      arrival[kHostMemory] =
          copy(problem_.devices[source].download, lane.download_free, lane.downloading);
    }
    time = arrival[kHostMemory];
  }
  if (source != memory && memory != kHostMemory) {
    Lane& lane = lanes_[memory];
    time = copy(problem_.devices[memory].upload, lane.upload_free, lane.uploading);
  }
  return arrival[memory] = time;
}

void Timeline::close(int device, size_t end) {
  Lane& lane = lanes_[device];
  if (end == lane.open) return;
  const int cores = problem_.devices[device].cores;
  const double work = placed_[lane.units[end - 1]].work;
  const double own = work - lane.closed_work;
  // Work that is over before a worker could wake does not wait for one.
  const double hand_over = end - lane.open == placed_.size()
                               ? 0
                               : kHandOver + std::min(problem_.devices[device].wake, own);
  const double duration = problem_.devices[device].launch + own + hand_over;
  const double start = std::max(lane.ready, lanes_[cores].cores_free);
  lanes_[cores].cores_free = start + duration;
  end_ = std::max(end_, start + duration);
  in_turn_ += duration;
  result_.loads[cores] += duration;

  const std::span units(lane.units.data() + lane.open, end - lane.open);
  for (const int unit : units) placed_[unit].finish = start + duration;
  if (in_full_)
    result_.partitions.push_back({device, {units.begin(), units.end()}, start, duration, own});
  lane.open = end;
  lane.closed_work = work;
}

// Each weight once, and the values that are in use at the fullest moment.
void Timeline::count_memory() {
  result_.memory.assign(lanes_.size(), 0);
  for (size_t device = 0; device < lanes_.size(); ++device) {
    counted_.assign(problem_.weight_bytes.size(), false);
    double live = 0;
    for (const int unit : lanes_[device].units) {
      live = std::max(live, problem_.units[unit].live_bytes);
      for (const int weight : problem_.units[unit].weights) {
        if (!counted_[weight]) result_.memory[device] += problem_.weight_bytes[weight];
        counted_[weight] = true;
      }
    }
    result_.memory[device] += live;
    result_.fits &= result_.memory[device] <= problem_.devices[device].capacity;
  }
}

const std::vector<int>& Timeline::order_by_device(const Assignment& assignment) {
  const auto make_ready = [&](int unit) {
    ready_[assignment[unit]].push_back(unit);
    std::ranges::push_heap(ready_[assignment[unit]], std::greater());
  };
  waiting_ = producer_counts_;
  for (const int unit : order_) {
    if (waiting_[unit] == 0) make_ready(unit);
  }
  other_order_.clear();
  while (other_order_.size() < order_.size()) {
    std::vector<int>& heap = *std::ranges::min_element(
        ready_, {}, [](const std::vector<int>& h) { return h.empty() ? INT_MAX : h.front(); });
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, std::greater());
      other_order_.push_back(heap.back());
      heap.pop_back();
      for (const int reader : readers_[other_order_.back()]) {
        if (--waiting_[reader] == 0) make_ready(reader);
      }
    }
  }
  return other_order_;
}

}  // namespace yoke
