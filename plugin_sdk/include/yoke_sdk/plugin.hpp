// The C++ face of yoke_plugin.h: derive three classes, and return plugin_table<YourDevice>() from
// yoke_plugin_entry. Throw to fail; sdk::Error carries a status.
#pragma once

#include <yoke_plugin.h>

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "error.hpp"
#include "graph.hpp"

namespace yoke::sdk {

// Everything that crosses the ABI as a yoke_handle.
class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  virtual ~Handle() = default;

  template <class T>
  static T& from(yoke_handle handle) {
    return static_cast<T&>(*static_cast<Handle*>(handle));
  }
};

template <class T = std::byte>
T* host_pointer(yoke_tensor tensor) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(tensor.buffer) + tensor.offset);
}

// Asks the host where to write one output of a run.
inline yoke_tensor output_of(const yoke_run& run, size_t index, const Shape& shape) {
  yoke_tensor tensor{};
  const yoke_status status = run.output(run.user, index, shape.data(), shape.size(), &tensor);
  if (status != YOKE_OK) throw Error("the host refused output " + std::to_string(index), status);
  return tensor;
}

inline yoke_string keep_text(const yoke_run& run, std::string_view text) {
  yoke_string kept{};
  const yoke_status status = run.keep_text(run.user, text.data(), text.size(), &kept);
  if (status != YOKE_OK) throw Error("the host has no room for a string", status);
  return kept;
}

// Call it between kernels.
inline void stop_if_cancelled(const yoke_run& run) {
  if (run.cancelled != nullptr && run.cancelled(run.user) != 0)
    throw Error("the run was cancelled", YOKE_CANCELLED);
}

// Whether that output will lie where that input does.
inline bool take_over(const yoke_run& run, size_t output, size_t input) {
  return run.take_over != nullptr && run.take_over(run.user, output, input) != 0;
}

inline Blob cache_get(const yoke_host& host, std::string_view key) {
  yoke_blob blob{};
  if (host.cache_get == nullptr || host.cache_get(&host, key.data(), key.size(), &blob) == 0)
    return {};
  return Blob::adopt(blob);
}

inline void cache_put(const yoke_host& host, std::string_view key, const Blob& blob) {
  if (host.cache_put == nullptr) return;
  const auto release = [](void* owner) { delete static_cast<Blob*>(owner); };
  host.cache_put(&host, key.data(), key.size(),
                 {blob.data.get(), blob.bytes, new Blob(blob), release});
}

enum class Progress { finished, pending };

class Instance : public Handle {
 public:
  virtual size_t scratch_bytes() const = 0;
  // Whoever returns `pending` calls run.done later.
  virtual Progress run(const yoke_run& run) = 0;
};

class Program : public Handle {
 public:
  virtual std::unique_ptr<Instance> bind(const int64_t* symbols) const = 0;
};

struct Answer {
  std::string refusal;  // empty if the node is supported
  double microseconds = 0;
  int group = 0;  // see yoke_answer
  bool group_is_hard = false;
  yoke_type computes_in = 0;
  std::string remark;
};

struct DeviceInfo {
  std::string id, description, kind;
  uint64_t memory_bytes = 0;
  uint32_t flags = 0;
  std::string version;
  std::vector<yoke_type> types;
  std::vector<std::pair<std::string, std::string>> properties;
};

// A derived class also has:
//   static constexpr int kOpset;
//   static std::vector<DeviceInfo> list(const yoke_host&);
//   a constructor from (const yoke_host&, int index).
// If its manifest adds operators, this gives the shapes of their outputs:
//   static std::vector<std::vector<yoke_dim>> infer(const Graph&, const Node&);
class Device : public Handle {
 public:
  // One answer for each node.
  virtual std::vector<Answer> query(const Graph& graph) const = 0;
  virtual std::unique_ptr<Program> compile(Graph graph) = 0;
};

// The answers of a device that judges each node by itself, and gives a refusal or "".
template <class Refusal>
std::vector<Answer> answer_each(const Graph& graph, Refusal refusal) {
  std::vector<Answer> answers;
  answers.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) answers.push_back({refusal(graph, node)});
  return answers;
}

// The base for a device that has memory of its own.
class DeviceWithMemory : public Device {
 public:
  virtual std::unique_ptr<Handle> alloc(size_t bytes) = 0;
  virtual void upload(const void* from, yoke_tensor to, size_t bytes) = 0;
  virtual void download(yoke_tensor from, void* to, size_t bytes) = 0;
  // See yoke_plugin.share.
  virtual std::unique_ptr<Handle> share(int32_t /*direction*/, void* /*memory*/, size_t /*bytes*/) {
    return nullptr;
  }
};

// The plugin's options: `defaults` with the host's values laid over them. Other keys are an error.
inline std::map<std::string, std::string> read_options(
    const yoke_host& host, std::map<std::string, std::string> defaults) {
  for (const yoke_option& option : std::span(host.options, host.option_count)) {
    const auto found = defaults.find(option.key);
    if (found == defaults.end()) {
      std::string known;
      for (const auto& entry : defaults) known += (known.empty() ? "" : ", ") + entry.first;
      throw Error("unknown option \"" + std::string(option.key) + "\"; this device has " +
                  (known.empty() ? "none" : known));
    }
    found->second = option.value;
  }
  return defaults;
}

namespace detail {

inline yoke_handle give(std::unique_ptr<Handle> handle) { return handle.release(); }

template <class D>
yoke_status list(const yoke_host* host, void (*report)(void*, const yoke_device_info*), void* user,
                 yoke_error* error) {
  return guarded(error, [&] {
    for (const DeviceInfo& d : D::list(*host)) {
      uint64_t types = 0;
      for (const yoke_type type : d.types) types |= uint64_t{1} << type;
      std::vector<yoke_option> properties;
      properties.reserve(d.properties.size());
      for (const auto& [key, value] : d.properties)
        properties.push_back({key.c_str(), value.c_str()});
      const yoke_device_info info{sizeof info,       d.id.c_str(),   d.description.c_str(),
                                  d.kind.c_str(),    d.memory_bytes, d.flags,
                                  d.version.c_str(), types,          properties.data(),
                                  properties.size()};
      report(user, &info);
    }
  });
}

template <class D>
yoke_status open(const yoke_device* device, yoke_handle* context, yoke_error* error) {
  return guarded(error,
                 [&] { *context = give(std::make_unique<D>(*device->host, device->index)); });
}

inline yoke_status query(const yoke_device* device, const yoke_graph* given, yoke_answer* answers,
                         size_t stride, yoke_error* error) {
  return guarded(error, [&] {
    const std::vector<Answer> all = Handle::from<Device>(device->context).query(Graph(*given));
    for (size_t i = 0; i < given->node_count; ++i) {
      const Answer& answer = all.at(i);
      yoke_answer& to = *YOKE_AT(yoke_answer, answers, stride, i);
      to.supported = answer.refusal.empty() ? 1 : 0;
      to.microseconds = answer.microseconds;
      (to.supported != 0 ? answer.remark : answer.refusal).copy(to.reason, sizeof to.reason - 1);
      to.computes_in = answer.computes_in;
      to.group = answer.group;
      to.group_is_hard = answer.group_is_hard ? 1 : 0;
    }
  });
}

inline yoke_status compile(const yoke_device* device, const yoke_graph* graph, yoke_handle* program,
                           yoke_error* error) {
  return guarded(error, [&] {
    *program = give(Handle::from<Device>(device->context).compile(Graph(*graph)));
  });
}

inline yoke_status bind(yoke_handle program, const int64_t* symbols, yoke_handle* instance,
                        size_t* scratch_bytes, yoke_error* error) {
  return guarded(error, [&] {
    auto bound = Handle::from<Program>(program).bind(symbols);
    *scratch_bytes = bound->scratch_bytes();
    *instance = give(std::move(bound));
  });
}

inline yoke_status run(yoke_handle instance, const yoke_run* run, yoke_error* error) {
  return guarded(error, [&] {
    if (Handle::from<Instance>(instance).run(*run) == Progress::finished) {
      run->done(run->user, YOKE_OK, nullptr);
    }
  });
}

inline void release(yoke_handle handle) { delete static_cast<Handle*>(handle); }

inline yoke_status alloc(const yoke_device* device, size_t bytes, yoke_handle* buffer,
                         yoke_error* error) {
  return guarded(
      error, [&] { *buffer = give(Handle::from<DeviceWithMemory>(device->context).alloc(bytes)); });
}

inline yoke_status copy(const yoke_device* device, int32_t direction, yoke_tensor tensor,
                        void* host_memory, size_t bytes, yoke_error* error) {
  return guarded(error, [&] {
    auto& memory = Handle::from<DeviceWithMemory>(device->context);
    if (direction == YOKE_TO_DEVICE) {
      memory.upload(host_memory, tensor, bytes);
    } else {
      memory.download(tensor, host_memory, bytes);
    }
  });
}

inline yoke_status share(const yoke_device* device, int32_t direction, void* host_memory,
                         size_t bytes, yoke_handle* buffer, yoke_error* error) {
  return guarded(error, [&] {
    auto& memory = Handle::from<DeviceWithMemory>(device->context);
    *buffer = give(memory.share(direction, host_memory, bytes));
  });
}

template <class D>
constexpr decltype(yoke_plugin::infer) infer() {
  if constexpr (requires { &D::infer; }) {
    return [](const yoke_graph* given, void (*report)(void*, size_t, const yoke_dim*, size_t),
              void* user, yoke_error* error) {
      return guarded(error, [&] {
        const Graph graph(*given);
        const auto shapes = D::infer(graph, graph.nodes.at(0));
        for (size_t i = 0; i < shapes.size(); ++i)
          report(user, i, shapes[i].data(), shapes[i].size());
      });
    };
  }
  return nullptr;
}

}  // namespace detail

template <class D>
const yoke_plugin* plugin_table() {
  constexpr bool kOwnMemory = std::is_base_of_v<DeviceWithMemory, D>;
  static constexpr yoke_plugin kTable{
      .size = sizeof(yoke_plugin),
      .abi_major = YOKE_ABI_MAJOR,
      .abi_minor = YOKE_ABI_MINOR,
      .opset = D::kOpset,
      .list = detail::list<D>,
      .query = detail::query,
      .compile = detail::compile,
      .run = detail::run,
      .release = detail::release,
      .bind = detail::bind,
      .open = detail::open<D>,
      .alloc = kOwnMemory ? detail::alloc : nullptr,
      .copy = kOwnMemory ? detail::copy : nullptr,
      .infer = detail::infer<D>(),
      .share = kOwnMemory ? detail::share : nullptr,
  };
  return &kTable;
}

}  // namespace yoke::sdk
