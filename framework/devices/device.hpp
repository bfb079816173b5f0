// An open device: the C++ side of the plugin ABI. Failures are DeviceErrors that name the device.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "devices/flat_graph.hpp"
#include "devices/plugin.hpp"
#include "devices/work_queue.hpp"
#include "graph/subgraph.hpp"

namespace yoke {

// Something that a plugin made. It keeps its device open.
using Handle = std::shared_ptr<void>;

// The device itself is well: the fault is in what it was given, such as an index out of range.
class WorkError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

class Device;

// The device could not do what it had agreed to. Another one may.
class DeviceFailure : public DeviceError {
 public:
  DeviceFailure(const std::string& message, const Device* failed, yoke_status cause)
      : DeviceError(message), device(failed), status(cause) {}

  const Device* device;  // only to compare
  yoke_status status;
};

struct Answer {
  std::string refusal;  // empty if the device takes the node
  double microseconds = 0;
  int group = 0;
  bool group_is_hard = false;
  DataType computes_in = DataType::undefined;  // if that is narrower than the node's own type
  std::string remark;
};

struct Program {
  Handle handle;
  Dims symbols;  // what to evaluate for bind and run
};

struct Instance {
  Handle handle;
  size_t scratch_bytes = 0;
};

class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(std::shared_ptr<const Plugin> plugin, ListedDevice listed);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return listed_.name; }
  const ListedDevice& listed() const { return listed_; }
  bool has_own_memory() const { return table().alloc != nullptr; }

  // One answer for each of `nodes`.
  std::vector<Answer> query(const Graph& graph, const std::vector<size_t>& nodes,
                            const Sizing& sizing = {}) const;
  Program compile(const Graph& graph, const Subgraph& part, const Sizing& sizing = {}) const;
  Instance bind(const Program& program, const std::vector<int64_t>& symbols) const;

  // The host's side of one run. Its functions may be called from any thread.
  class Request {
   public:
    const int64_t* symbols = nullptr;
    const yoke_tensor* inputs = nullptr;
    const uint8_t* wanted = nullptr;
    yoke_tensor scratch{};
    const int64_t* rooms = nullptr;
    // Which of the last four functions the plugin is offered.
    bool can_stop = false, is_traced = false, has_spare = false, keeps_on_host = false;
    bool shares_threads = false;  // runs at the same time divide the threads between them

    // Where an output of that shape goes. Throws if it cannot have that shape.
    virtual yoke_tensor output(size_t index, std::span<const int64_t> shape) = 0;
    virtual yoke_string keep_text(std::string_view text) = 0;
    virtual bool is_stopped() const { return false; }
    virtual void trace(size_t /*node*/, double /*begin*/, double /*end*/) {}
    virtual bool take_over(size_t /*output*/, size_t /*input*/) { return false; }
    virtual int64_t leave_room(size_t /*output*/, size_t /*axis*/, size_t /*input*/) { return 0; }

   protected:
    ~Request() = default;
  };
  // Returns when the outputs are written. Throws Cancelled if the plugin stopped as asked.
  void run(const Instance& instance, Request& request) const;

  Handle alloc(size_t bytes) const;
  void copy(int32_t direction, yoke_tensor tensor, void* host_memory, size_t bytes) const;
  // A buffer that is the host's memory, or null if the device wants a copy.
  Handle share(int32_t direction, void* host_memory, size_t bytes) const;

  // A thread for each thing that the device can do at the same time as the others.
  enum class Channel { run, upload, download };
  WorkQueue& queue(Channel channel) const { return queues_.at(static_cast<size_t>(channel)); }
  void check_not_forked() const;

 private:
  const yoke_plugin& table() const { return plugin_->table(); }
  Handle own(yoke_handle handle) const;
  // The plugin gets one share of the threads or, with 0, none.
  template <class Call>
  void call(std::string_view doing, Call call, int share = 1) const;
  // For `open` and `query`. A process's first session can so go on while TBB is being started.
  int share_for_asking() const { return listed_.is_host ? 0 : 1; }
  [[noreturn]] void fail(std::string_view doing, yoke_status status, std::string_view why) const;

  std::shared_ptr<const Plugin> plugin_;
  ListedDevice listed_;
  yoke_device device_;
  mutable std::atomic<int> running_ = 0;
  mutable std::array<WorkQueue, 3> queues_;
};

}  // namespace yoke
