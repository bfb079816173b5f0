// Direct transfers for devices that share the host's memory, and staged ones for the others.
#include "transfers.hpp"

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>

#include "parallel.hpp"

namespace yoke::opencl {
namespace {

constexpr size_t kSlotBytes = size_t{1} << 20;
// Oclgrind takes all but the last piece written to a buffer for uninitialized.
constexpr size_t kEmulatedSlotBytes = size_t{4} << 20;
constexpr size_t kMinStaged = size_t{32} << 10;  // the driver is as quick with less
constexpr size_t kMaxLanes = 8;
constexpr size_t kMinShared = size_t{64} << 10;  // a new buffer costs more than copying less
constexpr size_t kCpuAlignment = 16;             // all that kernels/blocks.cl assumes there
constexpr size_t kCacheLine = 64;  // Intel's driver copies a buffer that is not whole lines

// A blocking write promises only that the source is free again, not that other queues see the
// bytes.
void write(const cl::CommandQueue& queue, const void* from, const cl::Buffer& to, size_t offset,
           size_t bytes) {
  cl::Event arrived;
  queue.enqueueWriteBuffer(to, CL_FALSE, offset, bytes, from, nullptr, &arrived);
  arrived.wait();
}

}  // namespace

Transfers::Transfers(const yoke_host& host, const cl::Context& context, const FoundDevice& found)
    : host_(host),
      context_(context),
      queue_(context, found.device),
      unified_(found.device.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() == CL_TRUE),
      slot_bytes_((found.info.flags & YOKE_EMULATED) != 0 ? kEmulatedSlotBytes : kSlotBytes) {
  const bool cpu = (found.info.flags & YOKE_SHARES_HOST_CORES) != 0;
  const size_t base = found.device.getInfo<CL_DEVICE_MEM_BASE_ADDR_ALIGN>() / CHAR_BIT;
  shared_alignment_ = cpu ? kCpuAlignment : std::max(base, kCacheLine);
  shared_multiple_ = cpu ? 1 : kCacheLine;
}

Transfers::~Transfers() {
  for (const Slot& slot : idle_) {
    clEnqueueUnmapMemObject(queue_(), slot.buffer(), slot.data, 0, nullptr, nullptr);
  }
  clFinish(queue_());
}

cl_mem_flags Transfers::buffer_flags() const {
  return CL_MEM_READ_WRITE | (unified_ ? CL_MEM_ALLOC_HOST_PTR : 0);
}

std::optional<cl::Buffer> Transfers::share(void* memory, size_t bytes, bool read_only) const {
  if (!unified_ || bytes < kMinShared || bytes % shared_multiple_ != 0 ||
      reinterpret_cast<uintptr_t>(memory) % shared_alignment_ != 0) {
    return std::nullopt;
  }
  const cl_mem_flags access = read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
  try {
    return cl::Buffer(context_, access | CL_MEM_USE_HOST_PTR, bytes, memory);
  } catch (const cl::Error&) {
    return std::nullopt;  // a driver cannot pin every kind of page, but it can copy them
  }
}

void Transfers::upload(const void* from, const cl::Buffer& to, size_t offset, size_t bytes) {
  attempt("copy to the device", [&] {
    if (unified_ || bytes < kMinStaged) return write(queue_, from, to, offset, bytes);
    const auto read = [from](size_t begin, size_t length, void* into) {
      std::memcpy(into, static_cast<const std::byte*>(from) + begin, length);
    };
    send(read, to, offset, bytes);
  });
}

void Transfers::download(const cl::Buffer& from, size_t offset, void* to, size_t bytes) {
  attempt("copy from the device", [&] {
    if (unified_ && from.getInfo<CL_MEM_HOST_PTR>() == to) {
      cl::Event unmapped;
      void* mapped = queue_.enqueueMapBuffer(from, CL_TRUE, CL_MAP_READ, offset, bytes);
      queue_.enqueueUnmapMemObject(from, mapped, nullptr, &unmapped);
      unmapped.wait();
      return;
    }
    if (unified_ || bytes < kMinStaged) {
      queue_.enqueueReadBuffer(from, CL_TRUE, offset, bytes, to);
      return;
    }
    in_pieces(bytes, [&](size_t begin, size_t length, void* slot) {
      queue_.enqueueReadBuffer(from, CL_TRUE, offset + begin, length, slot);
      std::memcpy(static_cast<std::byte*>(to) + begin, slot, length);
    });
  });
}

void Transfers::fill(const Reader& read, const cl::Buffer& to, size_t bytes) {
  attempt("copy a weight to the device", [&] {
    if (!unified_) return send(read, to, 0, bytes);
    void* mapped = queue_.enqueueMapBuffer(to, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, bytes);
    yoke_error error;
    const yoke_status status = sdk::guarded(&error, [&] { read(0, bytes, mapped); });
    queue_.enqueueUnmapMemObject(to, mapped);
    queue_.finish();
    sdk::check(status, error);
  });
}

void Transfers::send(const Reader& read, const cl::Buffer& to, size_t offset, size_t bytes) {
  in_pieces(bytes, [&](size_t begin, size_t length, void* slot) {
    read(begin, length, slot);
    write(queue_, slot, to, offset + begin, length);
  });
}

void Transfers::in_pieces(size_t bytes, const Reader& move) {
  const size_t pieces = (bytes + slot_bytes_ - 1) / slot_bytes_;
  const size_t lanes =
      std::min({pieces, kMaxLanes, static_cast<size_t>(std::max(host_.threads, 1))});
  std::atomic<size_t> next = 0;
  in_parallel(host_, lanes, [&](size_t /*lane*/) {
    // After a failure the slot is dropped, since a transfer may still be using it.
    const Slot slot = take_slot();
    for (size_t begin = 0; (begin = slot_bytes_ * next++) < bytes;) {
      move(begin, std::min(slot_bytes_, bytes - begin), slot.data);
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(slot);
  });
}

Transfers::Slot Transfers::take_slot() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) {
    const cl::Buffer buffer(context_, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, slot_bytes_);
    return {buffer,
            queue_.enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, slot_bytes_)};
  }
  Slot slot = std::move(idle_.back());
  idle_.pop_back();
  return slot;
}

}  // namespace yoke::opencl
