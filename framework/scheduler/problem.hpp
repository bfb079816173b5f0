// Placement as a problem in numbers alone: bytes, and times in microseconds.
#pragma once

#include <limits>

#include "scheduler/profile.hpp"

namespace yoke {

// Memory is the host's, or else that of the device with that index.
inline constexpr int kHostMemory = -1;
inline constexpr int kNoUnit = -1;
inline constexpr double kNever = std::numeric_limits<double>::infinity();

using Assignment = std::vector<int>;  // a device for each unit

struct Problem {
  struct Device {
    double launch = 0;
    int memory = kHostMemory;
    int cores = 0;  // the first device that has the same; such devices take turns
    Link upload, download;
    double capacity = kNever;
    double wake = 0;  // see Profile
  };
  // A node, or a hard group of them.
  struct Unit {
    std::vector<int> inputs, outputs;  // in `values`, each once
    std::vector<int> weights;          // in `weight_bytes`
    double live_bytes = 0;             // of the values in use while it runs
  };
  struct Value {
    double bytes = 0;
    int producer = kNoUnit;
    int memory = kHostMemory;  // where an input lies
    bool is_late = false;      // it is made in the host's memory
    bool goes_to_host = false;
  };
  struct Cost {
    double alone = kNever;  // if the unit may not go to that device
    // The unit whose kernel also does this one's work, if they share a partition.
    int fused_into = kNoUnit;
    double fused = 0;  // what it then adds to that kernel

    bool is_allowed() const { return alone != kNever; }
    double at_best() const { return fused_into == kNoUnit || !is_allowed() ? alone : fused; }
  };

  std::vector<Device> devices;
  std::vector<Unit> units;  // in an order in which they can run
  std::vector<Value> values;
  std::vector<double> weight_bytes;
  std::vector<Cost> costs;

  int unit_count() const { return static_cast<int>(units.size()); }
  int device_count() const { return static_cast<int>(devices.size()); }
  const Cost& cost(int unit, int device) const { return costs[unit * devices.size() + device]; }
  Cost& cost(int unit, int device) { return costs[unit * devices.size() + device]; }

  int memory_of(const Value& value, int maker) const {
    return value.is_late ? kHostMemory : devices[maker].memory;
  }
  // Between two devices, a copy goes through the host.
  double copy_time(double bytes, int from, int to) const {
    if (from == to) return 0;
    return (from == kHostMemory ? 0 : devices[from].download(bytes)) +
           (to == kHostMemory ? 0 : devices[to].upload(bytes));
  }
};

}  // namespace yoke
