// Lets a run be cancelled inside a long kernel.
#pragma once

#include <yoke_plugin.h>

#include <utility>

namespace yoke::cpu {

// While it lives, the long loops of a Team that this thread leads ask the run before each piece.
class Cancellation {
 public:
  explicit Cancellation(const yoke_run& run) : outer_(std::exchange(run_, &run)) {}
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation() { run_ = outer_; }

  static const yoke_run* run() { return run_; }

 private:
  static inline thread_local const yoke_run* run_ = nullptr;
  const yoke_run* outer_;
};

}  // namespace yoke::cpu
