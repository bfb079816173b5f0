// Times two plans in turns.
#include "tuner/race.hpp"

#include <algorithm>

namespace yoke {

Tensors run_once(Engine& engine, const Tensors& inputs, Trace* trace) {
  const RunOptions options{.trace = trace};
  return engine.run(inputs, options, engine.control_for(options));
}

std::vector<DeviceChoice> devices_of(const Options& options, const Machine& machine) {
  std::vector<DeviceChoice> devices = options.devices;
  for (int i = 0; options.devices.empty() && i < machine.size(); ++i) {
    if (machine[i].takes_unpinned && !machine[i].is_custom)
      devices.emplace_back(machine[i].listed.name);
  }
  return devices;
}

Race race(Engine& own, Engine* other, const Tensors& inputs, size_t least_turns, double budget_us,
          const std::function<void(size_t)>& between) {
  constexpr size_t kMostTurns = 2000;
  constexpr double kOutlastsCaches = 50'000;
  const Trace clock;
  const auto time = [&](Engine& engine, std::vector<double>& times) {
    // The other one has had the caches.
    if (other != nullptr && (times.empty() || times.back() < kOutlastsCaches))
      run_once(engine, inputs);
    const double start = clock.now_us();
    run_once(engine, inputs);
    times.push_back(clock.now_us() - start);
  };
  Race result;
  for (size_t turn = 0; turn < least_turns || (turn < kMostTurns && clock.now_us() < budget_us);
       ++turn) {
    if (between) between(turn);
    time(own, result.own);
    if (other != nullptr) time(*other, result.other);
  }
  return result;
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace yoke
