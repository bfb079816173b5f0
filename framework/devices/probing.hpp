// Marks the thread on which a device is being timed, or a model tuned.
#pragma once

#include <cstddef>

namespace yoke {

// The probes' packed weights are of no use to anyone later, unlike their kernels, which are small.
class Probing {
 public:
  Probing() { ++depth(); }
  Probing(const Probing&) = delete;
  Probing& operator=(const Probing&) = delete;
  ~Probing() { --depth(); }

  static bool is_worth_caching(size_t bytes) { return depth() == 0 || bytes < (size_t{1} << 20); }

 private:
  static int& depth() {
    thread_local int count = 0;
    return count;
  }
};

}  // namespace yoke
