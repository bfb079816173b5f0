// An open device: the C++ side of the plugin ABI.
#include "devices/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "devices/objection.hpp"
#include "devices/threads.hpp"

namespace yoke {
namespace {

template <size_t size>
std::string_view bounded(const char (&text)[size]) {
  return {text, strnlen(text, size)};
}

// What a plugin's callbacks reach.
struct Completion {
  Device::Request& request;
  std::mutex mutex;
  std::condition_variable changed;
  bool finished = false;
  yoke_status status = YOKE_OK;
  std::string message;

  std::exception_ptr refusal;  // why a callback failed, which says more than the plugin can

  template <class Serve>
  static yoke_status serve(void* user, Serve serve) noexcept {
    auto& self = *static_cast<Completion*>(user);
    const std::lock_guard lock(self.mutex);
    try {
      serve(self.request);
      return YOKE_OK;
    } catch (...) {
      self.refusal = std::current_exception();
      return YOKE_FAILED;
    }
  }

  static yoke_status output(void* user, size_t index, const int64_t* dims, size_t rank,
                            yoke_tensor* tensor) noexcept {
    return serve(user, [&](Device::Request& request) {
      *tensor = request.output(index, {dims, rank});
    });
  }

  static yoke_status keep_text(void* user, const char* text, size_t length,
                               yoke_string* kept) noexcept {
    return serve(user, [&](Device::Request& request) {
      *kept = request.keep_text({text, length});
    });
  }

  static int32_t cancelled(void* user) noexcept {
    return static_cast<Completion*>(user)->request.is_stopped() ? 1 : 0;
  }

  static void trace(void* user, size_t node, double begin, double end) noexcept {
    serve(user, [&](Device::Request& request) { request.trace(node, begin, end); });
  }

  static int32_t take_over(void* user, size_t output, size_t input) noexcept {
    bool granted = false;
    serve(user, [&](Device::Request& request) { granted = request.take_over(output, input); });
    return granted ? 1 : 0;
  }

  static int64_t leave_room(void* user, size_t output, size_t axis, size_t input) noexcept {
    int64_t room = 0;
    serve(user, [&](Device::Request& request) { room = request.leave_room(output, axis, input); });
    return room;
  }

  static void done(void* user, yoke_status status, const char* message) noexcept {
    auto& self = *static_cast<Completion*>(user);
    const std::lock_guard lock(self.mutex);  // held while notifying: the waiter destroys `self`
    self.status = status;
    if (message != nullptr) self.message = message;
    self.finished = true;
    self.changed.notify_one();
  }

  void wait() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return finished; });
  }
};

}  // namespace

void Device::check_not_forked() const {
  if (!plugin_->lost_to_fork()) return;
  throw DeviceError(fmt::format(
      "device \"{}\" cannot be used: its driver was started before this process was forked",
      name()));
}

template <class Call>
void Device::call(std::string_view doing, Call call, int share) const {
  check_not_forked();
  yoke_error error;
  error.message[0] = '\0';
  yoke_status status = YOKE_OK;
  const auto work = [&] { status = call(&error); };
  share == 0 ? work() : with_threads(std::max(plugin_->host().threads / share, 1), std::ref(work));
  if (status != YOKE_OK) fail(doing, status, bounded(error.message));
}

void Device::fail(std::string_view doing, yoke_status status, std::string_view why) const {
  const char* state = status == YOKE_OUT_OF_MEMORY ? " is out of memory and"
                      : status == YOKE_DEVICE_LOST ? " was lost and"
                                                   : "";
  const std::string message =
      fmt::format("device \"{}\"{} failed to {}: {}", name(), state, doing, why);
  if (status == YOKE_FAILED && doing == "run") throw WorkError(message);
  if (status == YOKE_CANCELLED) throw Cancelled("the run was cancelled");
  throw DeviceFailure(message, this, status);
}

Device::Device(std::shared_ptr<const Plugin> plugin, ListedDevice listed)
    : plugin_(std::move(plugin)),
      listed_(std::move(listed)),
      device_{sizeof device_, &plugin_->host(), listed_.index, nullptr} {
  if (table().open == nullptr) return;
  yoke_handle context = nullptr;
  call(
      "open", [&](yoke_error* error) { return table().open(&device_, &context, error); },
      share_for_asking());
  device_.context = context;
}

Device::~Device() {
  if (device_.context != nullptr && !plugin_->lost_to_fork()) table().release(device_.context);
}

Handle Device::own(yoke_handle handle) const {
  return {handle, [device = shared_from_this()](yoke_handle owned) {
            if (!device->plugin_->lost_to_fork()) device->table().release(owned);
          }};
}

std::vector<Answer> Device::query(const Graph& graph, const std::vector<size_t>& nodes,
                                  const Sizing& sizing) const {
  std::vector<Answer> answers(nodes.size());
  std::vector<size_t> offered;
  for (size_t i = 0; i < nodes.size(); ++i) {
    answers[i].refusal = objection_to(graph, graph.nodes[nodes[i]], table(), listed_);
    if (answers[i].refusal.empty()) offered.push_back(nodes[i]);
  }
  std::vector<yoke_answer> given(offered.size(), {sizeof(yoke_answer)});
  if (!offered.empty()) {
    const FlatGraph flat(graph, Subgraph::of(graph, offered, graph.count_readers()), sizing,
                         table().opset);
    call(
        "answer a query",
        [&](yoke_error* error) {
          return table().query(&device_, flat.get(), given.data(), sizeof(yoke_answer), error);
        },
        share_for_asking());
  }
  auto next = given.begin();
  for (Answer& answer : answers) {
    if (!answer.refusal.empty()) continue;
    const yoke_answer& said = *next++;
    if (said.supported != 0) {
      const double time = std::isfinite(said.microseconds) ? std::max(said.microseconds, 0.0) : 0;
      answer = {"", time, said.group, said.group != 0 && said.group_is_hard != 0};
      answer.computes_in = static_cast<DataType>(said.computes_in);
      answer.remark = bounded(said.reason);
    } else {
      answer.refusal = said.reason[0] != '\0' ? bounded(said.reason) : "not supported";
    }
  }
  return answers;
}

Program Device::compile(const Graph& graph, const Subgraph& part, const Sizing& sizing) const {
  const FlatGraph flat(graph, part, sizing, table().opset, plugin_->cache());
  yoke_handle program = nullptr;
  call("compile",
       [&](yoke_error* error) { return table().compile(&device_, flat.get(), &program, error); });
  return {own(program), flat.symbols()};
}

Instance Device::bind(const Program& program, const std::vector<int64_t>& symbols) const {
  if (table().bind == nullptr) return {program.handle};
  yoke_handle instance = nullptr;
  size_t scratch_bytes = 0;
  call("prepare for these shapes", [&](yoke_error* error) {
    return table().bind(program.handle.get(), symbols.data(), &instance, &scratch_bytes, error);
  });
  return {own(instance), scratch_bytes};
}

void Device::run(const Instance& instance, Request& request) const {
  Completion completion{request};
  const yoke_run run{sizeof run,
                     request.symbols,
                     request.inputs,
                     request.scratch,
                     &completion,
                     Completion::output,
                     Completion::done,
                     Completion::keep_text,
                     request.wanted,
                     request.can_stop ? Completion::cancelled : nullptr,
                     request.is_traced ? Completion::trace : nullptr,
                     request.has_spare ? Completion::take_over : nullptr,
                     request.keeps_on_host ? Completion::leave_room : nullptr,
                     request.rooms};
  const auto leave = [](std::atomic<int>* running) { --*running; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> counted(
      request.shares_threads ? &running_ : nullptr);
  try {
    call(
        "run", [&](yoke_error* error) { return table().run(instance.handle.get(), &run, error); },
        counted ? ++running_ : 1);
    completion.wait();
    if (completion.status != YOKE_OK) fail("run", completion.status, completion.message);
  } catch (const DeviceError&) {
    if (!completion.refusal) throw;
  }
  if (completion.refusal) std::rethrow_exception(completion.refusal);
}

Handle Device::alloc(size_t bytes) const {
  yoke_handle buffer = nullptr;
  call("allocate",
       [&](yoke_error* error) { return table().alloc(&device_, bytes, &buffer, error); });
  return own(buffer);
}

Handle Device::share(int32_t direction, void* host_memory, size_t bytes) const {
  if (table().share == nullptr || bytes == 0) return nullptr;
  yoke_handle buffer = nullptr;
  call("share the host's memory", [&](yoke_error* error) {
    return table().share(&device_, direction, host_memory, bytes, &buffer, error);
  });
  return buffer != nullptr ? own(buffer) : nullptr;
}

void Device::copy(int32_t direction, yoke_tensor tensor, void* host_memory, size_t bytes) const {
  call("copy", [&](yoke_error* error) {
    return table().copy(&device_, direction, tensor, host_memory, bytes, error);
  });
}

}  // namespace yoke
