// Moves bytes between the host and a device, on a queue of its own so that no run holds them up.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "driver.hpp"

namespace yoke::opencl {

// Thread-safe. Every call returns when the bytes have arrived.
class Transfers {
 public:
  // Writes `length` bytes of a source, from `offset` on. It may be called from several threads.
  using Reader = std::function<void(size_t offset, size_t length, void* into)>;

  Transfers(const yoke_host& host, const cl::Context& context, const FoundDevice& found);
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  // The flags with which to make a buffer.
  cl_mem_flags buffer_flags() const;

  // A buffer that is the host's memory, if that spares a copy. Downloading it to the same address
  // moves nothing, and makes what kernels wrote visible.
  std::optional<cl::Buffer> share(void* memory, size_t bytes, bool read_only) const;

  void upload(const void* from, const cl::Buffer& to, size_t offset, size_t bytes);
  void download(const cl::Buffer& from, size_t offset, void* to, size_t bytes);
  // Fills a new buffer. On a device that shares the host's memory, `read` writes straight into it.
  void fill(const Reader& read, const cl::Buffer& to, size_t bytes);

 private:
  // Pinned memory, which a discrete GPU reads and writes by itself.
  struct Slot {
    cl::Buffer buffer;
    void* data;
  };

  // Calls `move` for each piece of `bytes`, with a slot to move it through. One thread copies far
  // more slowly than the bus, so several share the pieces.
  void in_pieces(size_t bytes, const Reader& move);
  void send(const Reader& read, const cl::Buffer& to, size_t offset, size_t bytes);
  Slot take_slot();

  const yoke_host& host_;
  cl::Context context_;
  cl::CommandQueue queue_;
  bool unified_;
  size_t shared_alignment_, shared_multiple_;  // of the address and the size
  size_t slot_bytes_;
  std::mutex mutex_;
  std::vector<Slot> idle_;
};

}  // namespace yoke::opencl
