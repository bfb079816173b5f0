// Runs a session, at once or through its queue.
#include "session.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <condition_variable>
#include <system_error>
#include <yoke/session.hpp>
#include <yoke/snapshot.hpp>

#include "calls.hpp"
#include "conversions.hpp"
#include "ctrl_c.hpp"
#include "model.hpp"

namespace yoke::python {
namespace {

using namespace nb::literals;

// `options` is None, or what _runs.py makes of the keywords.
RunOptions to_run_options(nb::handle output_names, nb::handle options) {
  RunOptions run{to_names(output_names)};
  if (options.is_none()) return run;
  run.keep = to_names(options[0]);
  run.give_up = to_names(options[1]);
  if (const nb::object stop = options[2]; !stop.is_none())
    run.stop = nb::cast<std::stop_source&>(stop).get_token();
  if (const nb::object seconds = options[3]; !seconds.is_none())
    run.timeout.emplace(nb::cast<double>(seconds));
  run.trace = nb::cast<Trace*>(options[4]);
  return run;
}

nb::list run(const Session& session, nb::handle output_names, nb::handle input_feed,
             nb::handle options) {
  RunOptions run = to_run_options(output_names, options);
  const Feeds feeds(input_feed, session.inputs());
  const auto work = [&] { return session.run(feeds.tensors(), run); };
  return to_arrays(until_ctrl_c(run.stop, [&] { return call(work); }));
}

// How a thread of libyoke wakes an event loop without the interpreter's lock.
class Bell {
 public:
  Bell() : file_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (file_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  }
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;
  ~Bell() { close(file_); }

  int fileno() const { return file_; }
  void ring() const { eventfd_write(file_, 1); }
  void silence() const {
    eventfd_t rings = 0;
    eventfd_read(file_, &rings);
  }

 private:
  int file_;
};

// A run in the session's queue. It holds all that the run uses, and does not end before the run.
class Request {
 public:
  Request(nb::handle session, nb::handle bell, nb::handle output_names, nb::handle input_feed,
          nb::handle options)
      : held_(nb::make_tuple(session, bell, options)),
        session_(nb::cast<const Session&>(session)),
        bell_(nb::cast<const Bell&>(bell)),
        options_(to_run_options(output_names, options)),
        feeds_(input_feed, session_.inputs()),
        relay_(std::exchange(options_.stop, stop_.get_token()), [this] { cancel(); }) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { abandon(); }

  // False if the queue is full. Otherwise the request has ended, or will.
  bool submit() {
    if (expire()) return true;
    RunOptions options = options_;
    options.timeout = time_left();
    const auto done = [outcome = outcome_, &bell = bell_](Tensors outputs,
                                                          std::exception_ptr error) {
      outcome->end(std::move(outputs), std::move(error), bell);
    };
    try {
      const Unlocked unlocked;
      if (!session_.submit(feeds_.tensors(), std::move(options), done, false)) return false;
      runs_in_ = getpid();
    } catch (const std::exception&) {
      done({}, std::current_exception());
    }
    return true;
  }

  // Ends a request that has not been submitted, if it was cancelled or its time is up.
  bool expire() {
    const auto left = time_left();
    if (!stop_.stop_requested() && !(left && left->count() <= 0)) return false;
    const Cancelled error(stop_.stop_requested() ? "the run was cancelled before it started"
                                                 : "the run passed its time-out before it started");
    outcome_->end({}, std::make_exception_ptr(error), bell_);
    return true;
  }

  bool has_ended() const {
    const std::lock_guard lock(outcome_->mutex);
    return outcome_->has_ended;
  }

  nb::list result() {
    flush_logs();
    if (outcome_->error) std::rethrow_exception(outcome_->error);
    return to_arrays(std::exchange(outcome_->outputs, {}));
  }

  void cancel() { stop_.request_stop(); }

  // Cancels the run and waits for it, unlocked, since it may be in an operator written in Python.
  // A forked child has no thread that would end it.
  void abandon() {
    if (runs_in_ != getpid() || has_ended()) return;
    const Unlocked unlocked;
    cancel();
    std::unique_lock lock(outcome_->mutex);
    outcome_->ended.wait(lock, [this] { return outcome_->has_ended; });
  }

 private:
  struct Outcome {
    std::mutex mutex;
    std::condition_variable ended;
    bool has_ended = false;
    Tensors outputs;
    std::exception_ptr error;

    // The bell rings under the lock, since whoever sees the end may destroy it.
    void end(Tensors given, std::exception_ptr thrown, const Bell& bell) {
      const std::lock_guard lock(mutex);
      outputs = std::move(given);
      error = std::move(thrown);
      has_ended = true;
      bell.ring();
      ended.notify_all();
    }
  };

  std::optional<std::chrono::duration<double>> time_left() const {
    if (!options_.timeout) return {};
    const auto left = *options_.timeout - (std::chrono::steady_clock::now() - made_);
    return std::max(left, decltype(left)::zero());
  }

  nb::object held_;
  const Session& session_;
  const Bell& bell_;
  RunOptions options_;
  Feeds feeds_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> relay_;  // from the caller's token to stop_
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  std::shared_ptr<Outcome> outcome_ = std::make_shared<Outcome>();
  pid_t runs_in_ = 0;  // the process that submitted it
};

DeviceTensor to_device(const Session& session, nb::handle array, nb::handle device) {
  nb::dict feed;
  feed["array"] = array;
  const Feeds feeds(feed, {});
  const std::string name = to_text(device);
  const Datum& given = feeds.tensors().at(0).value;
  return call([&] {
    const auto* placed = std::get_if<DeviceTensor>(&given);
    return session.to_device(placed ? placed->to_host() : feeds.tensors()[0], name);
  });
}

void define_device_tensor(nb::module_& module) {
  nb::class_<DeviceTensor>(module, "DeviceTensor",
                           "A tensor that stays in a device's memory between runs.")
      .def_prop_ro("shape",
                   [](const DeviceTensor& self) { return nb::tuple(to_python(self.shape())); })
      .def_prop_ro("dtype", [](const DeviceTensor& self) { return numpy_dtype(self.type()); })
      .def_prop_ro("device", [](const DeviceTensor& self) { return to_str(self.device()); })
      .def(
          "numpy",
          [](const DeviceTensor& self) { return to_python(call([&] { return self.to_host(); })); },
          "A copy of the elements, in the host's memory.")
      .def("__repr__", [](const DeviceTensor& self) { return to_str(to_string(Datum(self))); })
      .attr("__module__") = "yoke";
}

nb::list list_events(const Trace& trace) {
  constexpr std::array kKinds{"partition", "kernel", "upload", "download"};
  nb::list events;
  for (const Trace::Event& event : trace.events()) {
    events.append(nb::make_tuple(kKinds.at(static_cast<size_t>(event.kind)), to_str(event.device),
                                 to_str(event.name), to_python(event.nodes), event.begin_us,
                                 event.end_us));
  }
  return events;
}

}  // namespace

void define_session(nb::module_& module) {
  define_device_tensor(module);
  nb::class_<std::stop_source>(module, "Stop",
                               "Cancels the runs that it is given to, from any thread.")
      .def(nb::init<>())
      .def(
          "request", [](std::stop_source& self) { self.request_stop(); },
          "Those runs, and any later ones, raise Cancelled.")
      .def_prop_ro("requested", [](const std::stop_source& self) { return self.stop_requested(); })
      .attr("__module__") = "yoke";
  nb::class_<Trace>(module, "Trace")
      .def(nb::init<>())
      .def("events", list_events)
      .def("to_json", [](const Trace& self) { return to_str(self.to_json()); });
  nb::class_<Bell>(module, "Bell")
      .def(nb::init<>())
      .def("fileno", &Bell::fileno)
      .def("silence", &Bell::silence);
  nb::class_<Request>(module, "Request")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>(), "session"_a,
           "bell"_a, "output_names"_a.none(), "input_feed"_a.none(), "options"_a.none())
      .def("submit", &Request::submit)
      .def("expire", &Request::expire)
      .def("has_ended", &Request::has_ended)
      .def("result", &Request::result)
      .def("cancel", &Request::cancel)
      .def("abandon", &Request::abandon);
  nb::class_<Session>(module, "Session")
      .def_static("compile",
                  [](const Model& model, const Deployment& deployment) {
                    return call([&] { return Session(model, deployment.options); });
                  })
      .def_static("open",
                  [](const Deployment& deployment) {
                    auto opened = call([&] { return open_deployment(deployment); });
                    return nb::make_tuple(std::move(opened.first), std::move(opened.second));
                  })
      .def("run", run, "output_names"_a.none(), "input_feed"_a.none(), "options"_a.none())
      .def("to_device", to_device, "array"_a.none(), "device"_a.none())
      .def("inputs", [](const Session& self) { return describe(self.inputs()); })
      .def("outputs", [](const Session& self) { return describe(self.outputs()); })
      .def("explain", [](const Session& self) {
        return to_str(call([&] { return self.explain().to_json(); }));
      });
}

}  // namespace yoke::python
