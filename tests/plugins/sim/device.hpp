// An open simulated device: its engine, link, memory and faults, and the CPU plugin inside it.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "clock.hpp"
#include "settings.hpp"

namespace yoke::sim {

// The CPU plugin of the same build, which does the real work.
const yoke_plugin& cpu();

using CpuHandle = std::unique_ptr<void, void (*)(yoke_handle)>;

class Device final : public sdk::Handle {
 public:
  // A share of the device's memory, which lasts as long as any copy of it.
  using Claim = std::shared_ptr<const void>;
  // Is told when the engine became free, and returns when it will be again.
  using Job = std::function<Clock::time_point(Clock::time_point free_since)>;

  Device(const yoke_host& host, bool has_own_memory);
  ~Device() override;

  const Settings& settings() const { return settings_; }
  const yoke_device* cpu_device() const { return &cpu_device_; }
  bool has_own_memory() const { return has_own_memory_; }

  void log(const char* what, int64_t number = 1) const;
  // Throws if the fault is due at this call.
  void check_fault(const std::string& call, const sdk::Graph* graph = nullptr);

  // Jobs are done one at a time, in order.
  void enqueue(Job job);

  // Programs share the claim of a weight that they have in common.
  Claim claim_weight(const yoke_constant& weight);
  std::unique_ptr<sdk::Handle> alloc(size_t bytes);
  std::unique_ptr<sdk::Handle> share(void* host_memory, size_t bytes);
  // Where a tensor really is. Throws unless it lies inside a live buffer of this device.
  std::byte* locate(yoke_tensor tensor, size_t bytes);
  void copy(int32_t direction, yoke_tensor tensor, void* host_memory, size_t bytes);

  std::atomic<int> runs_in_flight = 0;

 private:
  class Buffer;
  class Shared;
  struct Engine;

  Claim claim(size_t bytes);

  Settings settings_;
  bool has_own_memory_;
  yoke_host cpu_host_;
  yoke_device cpu_device_{};
  CpuHandle cpu_context_{nullptr, cpu().release};
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> log_{nullptr, std::fclose};
  std::atomic<bool> is_broken_ = false;

  std::recursive_mutex memory_mutex_;
  uint64_t bytes_in_use_ = 0;
  std::map<uint64_t, std::weak_ptr<const void>> weights_;
  std::map<const void*, std::span<std::byte>> buffers_;  // by handle
  std::array<std::mutex, 2> links_;                      // by direction

  std::shared_ptr<Engine> engine_;
  std::thread worker_;
};

}  // namespace yoke::sim
