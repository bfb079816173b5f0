// What both kinds of tuning share: the devices that may compete, and timing in turns.
#pragma once

#include "runtime/engine.hpp"

namespace yoke {

Tensors run_once(Engine& engine, const Tensors& inputs, Trace* trace = nullptr);

// The entries of `devices` or, without that option, those that would give the same machine.
std::vector<DeviceChoice> devices_of(const Options& options, const Machine& machine);

// Microseconds, run by run. A drift in the machine's speed favours neither side.
struct Race {
  std::vector<double> own, other;
};
// For at least `least_turns`, and `budget_us` if runs are short. `other` may be null. Both have
// run before. `between` is called before each turn.
Race race(Engine& own, Engine* other, const Tensors& inputs, size_t least_turns, double budget_us,
          const std::function<void(size_t turn)>& between = {});

double median(std::vector<double> values);

}  // namespace yoke
