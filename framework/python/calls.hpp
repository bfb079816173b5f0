// How a call from Python enters libyoke: unlocked, with its logs and errors brought back.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <optional>
#include <type_traits>

namespace yoke::python {

// Defines Error and its subclasses, and has every C++ exception raise one of them.
void define_errors(nanobind::module_& module);

// Keeps libyoke's messages until flush_logs(). No thread of libyoke ever waits for the
// interpreter's lock, so none can deadlock with it or outlive it at exit.
void capture_logs();
void flush_logs();

// Releases the interpreter's lock while it lives. A call that blocks anyway may then sleep a little
// before it takes the lock back; an event loop's must not.
class Unlocked {
 public:
  explicit Unlocked(bool may_sleep = false);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
  bool may_sleep_;
  std::chrono::steady_clock::time_point since_;
};

template <class Work>
requires(!std::is_void_v<std::invoke_result_t<Work>>) auto call(const Work& work) {
  std::optional<decltype(work())> result;
  try {
    const Unlocked unlocked(/*may_sleep=*/true);
    result.emplace(work());
  } catch (...) {
    flush_logs();
    throw;
  }
  flush_logs();
  return std::move(*result);
}

template <class Work>
requires std::is_void_v<std::invoke_result_t<Work>>
void call(const Work& work) {
  call([&] {
    work();
    return true;
  });
}

}  // namespace yoke::python
