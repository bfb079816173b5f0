// A device for tests, whose operators, speed, link, memory and faults are set in its manifest. It
// gives real results and takes real time. settings.hpp lists what can be set.
#include "nodes.hpp"
#include "program.hpp"

namespace yoke::sim {
namespace {

constexpr bool kOwnMemory = SIM_OWN_MEMORY;

Device& device_of(const yoke_device* device) { return sdk::Handle::from<Device>(device->context); }

yoke_handle give(std::unique_ptr<sdk::Handle> handle) { return handle.release(); }

yoke_status list(const yoke_host* host, void (*report)(void*, const yoke_device_info*), void* user,
                 yoke_error* error) {
  return sdk::guarded(error, [&] {
    const Settings settings(*host);
    const yoke_device_info info{.size = sizeof info,
                                .id = "simulated",
                                .description = "simulated",
                                .kind = settings.kind.c_str(),
                                .memory_bytes = settings.memory,
                                .flags = settings.flags};
    report(user, &info);
  });
}

yoke_status open(const yoke_device* device, yoke_handle* context, yoke_error* error) {
  return sdk::guarded(
      error, [&] { *context = give(std::make_unique<Device>(*device->host, kOwnMemory)); });
}

yoke_status query(const yoke_device* device, const yoke_graph* given, yoke_answer* answers,
                  size_t stride, yoke_error* error) {
  return sdk::guarded(error, [&] {
    Device& self = device_of(device);
    const sdk::Graph graph(*given);
    self.check_fault("query", &graph);
    yoke_error inner;
    sdk::check(cpu().query(self.cpu_device(), given, answers, stride, &inner), inner);
    const std::vector<sdk::Answer> own = judge(self.settings(), graph);
    for (size_t i = 0; i < own.size(); ++i) {
      yoke_answer& answer = *YOKE_AT(yoke_answer, answers, stride, i);
      if (answer.supported == 0) continue;
      answer = {.size = answer.size,
                .supported = own[i].refusal.empty() ? 1 : 0,
                .group = own[i].group,
                .group_is_hard = own[i].group_is_hard ? 1 : 0,
                .computes_in = own[i].computes_in};
      own[i].refusal.copy(answer.reason, sizeof answer.reason - 1);
    }
  });
}

yoke_status compile(const yoke_device* device, const yoke_graph* graph, yoke_handle* program,
                    yoke_error* error) {
  return sdk::guarded(
      error, [&] { *program = give(std::make_unique<Program>(device_of(device), *graph)); });
}

yoke_status bind(yoke_handle program, const int64_t* symbols, yoke_handle* instance,
                 size_t* scratch_bytes, yoke_error* error) {
  return sdk::guarded(error, [&] {
    auto bound = std::make_unique<Instance>(sdk::Handle::from<Program>(program), symbols);
    *scratch_bytes = bound->scratch_bytes();
    *instance = give(std::move(bound));
  });
}

yoke_status run(yoke_handle instance, const yoke_run* run, yoke_error* error) {
  return sdk::guarded(error, [&] { sdk::Handle::from<Instance>(instance).start(*run); });
}

void release(yoke_handle handle) { delete static_cast<sdk::Handle*>(handle); }

yoke_status alloc(const yoke_device* device, size_t bytes, yoke_handle* buffer, yoke_error* error) {
  return sdk::guarded(error, [&] { *buffer = give(device_of(device).alloc(bytes)); });
}

yoke_status copy(const yoke_device* device, int32_t direction, yoke_tensor tensor,
                 void* host_memory, size_t bytes, yoke_error* error) {
  return sdk::guarded(error,
                      [&] { device_of(device).copy(direction, tensor, host_memory, bytes); });
}

yoke_status share(const yoke_device* device, int32_t /*direction*/, void* host_memory, size_t bytes,
                  yoke_handle* buffer, yoke_error* error) {
  return sdk::guarded(error, [&] { *buffer = give(device_of(device).share(host_memory, bytes)); });
}

constexpr yoke_plugin kTable{
    .size = sizeof(yoke_plugin),
    .abi_major = YOKE_ABI_MAJOR,
    .abi_minor = YOKE_ABI_MINOR,
    .opset = 29,
    .list = list,
    .query = query,
    .compile = compile,
    .run = run,
    .release = release,
    .bind = bind,
    .open = open,
    .alloc = kOwnMemory ? alloc : nullptr,
    .copy = kOwnMemory ? copy : nullptr,
    .share = kOwnMemory ? share : nullptr,
};

}  // namespace
}  // namespace yoke::sim

const yoke_plugin* yoke_plugin_entry() { return &yoke::sim::kTable; }
