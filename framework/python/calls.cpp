// Turns libyoke's exceptions and log messages into Python's.
#include "calls.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <thread>
#include <utility>
#include <vector>
#include <yoke/error.hpp>
#include <yoke/log.hpp>
#include <yoke/printable.hpp>

namespace yoke::python {
namespace {

namespace nb = nanobind;

// Text for people, which must be printable whatever bytes a file put into it.
nb::object to_message(std::string_view text) { return nb::str(printable(text).c_str()); }

// Of those defined, the last that fits an exception is raised.
template <class Exception>
nb::handle define_error(nb::module_& module, const std::string& name, nb::handle base,
                        const char* doc) {
  PyObject* type = PyErr_NewExceptionWithDoc(("yoke." + name).c_str(), doc, base.ptr(), nullptr);
  if (!type) throw nb::python_error();
  module.attr(name.c_str()) = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Exception& error) {
          const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error);
          PyErr_SetObject(static_cast<PyObject*>(raised),
                          to_message(no_memory ? "out of memory" : error.what()).ptr());
        }
      },
      type);
  return type;
}

struct Inbox {
  std::mutex mutex;
  std::vector<std::pair<LogLevel, std::string>> messages;
  std::atomic<bool> filled = false;
};

// Shared with the handler, which libyoke may call after this library's statics are gone.
const auto inbox = std::make_shared<Inbox>();

using Clock = std::chrono::steady_clock;

// Until when the caller that last took the interpreter's lock is expected to come back with it.
std::atomic<Clock::time_point> expected_until;

constexpr std::chrono::microseconds kPatience(5);

// A thread that finds the lock taken goes to sleep, and waking it takes longer than a tiny run. So
// it first gives a fellow caller about that long to start its next run. False if one was
// expected and did not.
bool wait_for_turn(Clock::time_point since) {
  for (Clock::time_point now = since; now < since + kPatience; now = Clock::now()) {
    Clock::time_point until = expected_until;
    if (now >= until && expected_until.compare_exchange_weak(until, now + kPatience))
      return until <= since;
  }
  return false;
}

}  // namespace

void define_errors(nb::module_& module) {
  const nb::handle base = define_error<std::exception>(module, "Error", PyExc_Exception,
                                                       "The base of every error of yoke.");
  define_error<ModelError>(module, "ModelError", base,
                           "The model cannot be read, or uses something that yoke lacks.");
  define_error<ConfigError>(module, "ConfigError", base,
                            "An option, a deployment file or a pin is wrong.");
  define_error<InputError>(module, "InputError", base, "What a run is given does not fit.");
  define_error<DeviceError>(module, "DeviceError", base,
                            "A plugin cannot be loaded, or its device failed.");
  define_error<Cancelled>(module, "Cancelled", base,
                          "A run was stopped by its caller, or passed its time-out.");
}

void capture_logs() {
  // A child starts with an empty one. A fork must not hold its mutex, since it then waits for locks
  // of libyoke under which a plugin may log.
  static Inbox* const inherited = inbox.get();
  pthread_atfork(nullptr, nullptr, [] { new (inherited) Inbox; });
  set_log_handler([kept = inbox](LogLevel level, std::string_view message) {
    const std::lock_guard lock(kept->mutex);
    kept->messages.emplace_back(level, message);
    kept->filled = true;
  });
}

void flush_logs() {
  if (!inbox->filled) return;
  std::unique_lock lock(inbox->mutex);
  const auto messages = std::exchange(inbox->messages, {});
  inbox->filled = false;
  lock.unlock();

  // A program that has not imported logging has asked for no more than warnings, and is spared the
  // time of that import.
  const bool configured = PyDict_GetItemString(PyImport_GetModuleDict(), "logging");
  for (const auto& [level, message] : messages) {
    if (!configured && level != LogLevel::warning) continue;
    const char* method = level == LogLevel::warning ? "warning"
                         : level == LogLevel::info  ? "info"
                                                    : "debug";
    nb::module_::import_("logging").attr("getLogger")("yoke").attr(method)(to_message(message));
  }
}

Unlocked::Unlocked(bool may_sleep)
    : state_(PyEval_SaveThread()), may_sleep_(may_sleep), since_(Clock::now()) {
  expected_until = Clock::time_point();
}

Unlocked::~Unlocked() {
  // Where the lock changes hands slowly, as between distant cores, that costs more than tiny runs
  // gain by overlapping. Their callers then take turns in bursts.
  constexpr std::chrono::milliseconds kBurst(1);
  const Clock::time_point now = Clock::now();
  if (!wait_for_turn(now) && may_sleep_ && now - since_ < kPatience) {
    std::this_thread::sleep_for(kBurst);
    wait_for_turn(Clock::now());
  }
  try {
    PyEval_RestoreThread(state_);
  } catch (const abi::__forced_unwind&) {
    // An exiting interpreter ends a daemon thread here, by an unwinding that would abort the
    // process. Wait for the exit instead, as Python itself does from 3.14.
    for (;;) pause();
  }
}

}  // namespace yoke::python
