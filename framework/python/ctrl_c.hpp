// Lets Ctrl-C stop a run. Python only notes a signal, and acts on it once the call has returned.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>
#include <yoke/error.hpp>

namespace yoke::python {

// While it lives, a SIGINT that raises KeyboardInterrupt also stops a token. A handler that the
// program has set may want the run to finish, and is left alone. For the main thread only.
class CtrlC {
 public:
  // Replaces `stop` by a token that the signal stops too.
  explicit CtrlC(std::stop_token& stop)
      : relay_(std::exchange(stop, source_.get_token()), Relay{source_}) {
    listen();
    outer_ = waiting_.exchange(&source_);
  }
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;
  ~CtrlC() {
    if (foreign_) sigaction(SIGINT, &*foreign_, nullptr);
    waiting_ = outer_;
    while (handling_ > 0) std::this_thread::yield();
  }

  bool was_pressed() const { return waiting_ != &source_; }

 private:
  using Clock = std::chrono::steady_clock;
  using Handler = void (*)(int);
  struct Relay {
    std::stop_source& source;
    void operator()() const { source.request_stop(); }
  };

  static nanobind::handle of_signal(const char* name) {
    return nanobind::object(nanobind::module_::import_("_signal").attr(name)).release();
  }

  // Our handler does all that Python's does, so it can stay in that one's place, until Python sets
  // it again. A system call is a tenth of a tiny run, so runs in close succession share one.
  void listen() {
    static Clock::time_point trusted_until;
    const Clock::time_point now = Clock::now();
    if (now < trusted_until) return;
    static const nanobind::handle get = of_signal("getsignal");
    static const nanobind::handle usual = of_signal("default_int_handler");
    if (!get(SIGINT).is(usual)) return;
    static const Handler pythons = handler_behind(usual);

    struct sigaction ours {};
    struct sigaction old {};
    ours.sa_handler = on_signal;
    ours.sa_flags = SA_ONSTACK;
    sigaction(SIGINT, &ours, &old);
    if (old.sa_handler == on_signal || old.sa_handler == pythons) {
      trusted_until = now + std::chrono::microseconds(50);
    } else {
      foreign_ = old;
    }
  }

  static Handler handler_behind(nanobind::handle usual) {
    struct sigaction before {};
    struct sigaction set {};
    sigaction(SIGINT, nullptr, &before);
    try {
      of_signal("signal")(SIGINT, usual);
    } catch (const nanobind::python_error& error) {
      if (!error.matches(PyExc_ValueError)) throw;
      return on_signal;  // an embedded interpreter has another main thread
    }
    sigaction(SIGINT, &before, &set);
    return set.sa_handler;
  }

  // A source without callbacks is stopped by atomic operations alone.
  static void on_signal(int /*number*/) {
    const int error = errno;
    ++handling_;
    PyErr_SetInterrupt();
    if (std::stop_source* source = waiting_.exchange(nullptr)) source->request_stop();
    --handling_;
    errno = error;
  }

  static inline std::atomic<std::stop_source*> waiting_;
  static inline std::atomic<int> handling_;

  std::stop_source source_;
  std::stop_callback<Relay> relay_;
  std::stop_source* outer_ = nullptr;  // of a run whose operator, written in Python, makes this one
  std::optional<struct sigaction> foreign_;  // another library's handler, to put back
};

// Calls `run`, which must heed `stop`, and raises KeyboardInterrupt if Ctrl-C ended it.
template <class Run>
auto until_ctrl_c(std::stop_token& stop, const Run& run) {
  thread_local const bool is_main = gettid() == getpid();
  if (!is_main) return run();
  const CtrlC ctrl_c(stop);
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  try {
    return run();
  } catch (const Error&) {
    if (!ctrl_c.was_pressed()) throw;
    // An operator written in Python may have taken the signal.
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw nanobind::python_error();
  }
}

}  // namespace yoke::python
