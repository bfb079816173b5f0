// The memory behind a DeviceTensor, and a pool that spares runs from allocating it.
#pragma once

#include <list>
#include <optional>
#include <yoke/datum.hpp>

#include "devices/device.hpp"
#include "storage/fork.hpp"

namespace yoke {

struct Buffer {
  std::shared_ptr<const Device> device;  // null for the host's memory
  Handle memory;
  size_t capacity = 0;
};

// A tensor in the host's memory that is stored as if one axis were longer, so that it can grow.
struct Room {
  size_t axis = 0;
  int64_t size = 0;
  // The only reader that may see it so.
  std::weak_ptr<void> program;
  size_t input = 0;
};

struct DeviceTensor::State {
  DataType type;
  Sizes shape;
  std::string device;
  bool is_spare = false;  // a run's own, whose memory an output may take over
  BriefMutex mutex;
  std::shared_ptr<const Buffer> buffer;  // null once it has been given up
  std::optional<Room> room;
};

DeviceTensor device_tensor(DataType type, Sizes shape, std::shared_ptr<const Buffer> buffer,
                           std::optional<Room> room = {});
// Copies the elements, densely, into the host's memory. Throws InputError if they were given up.
void download(const DeviceTensor& tensor, void* to);
// In that device's memory or, if it is null or has none, the host's.
DeviceTensor upload(const Tensor& tensor, const std::shared_ptr<const Device>& device);
// Another tensor on the same memory, which it keeps even if the original is given up. Throws
// InputError if that has happened already.
DeviceTensor borrow(const DeviceTensor& tensor, bool is_spare = false);
void release(const DeviceTensor& tensor);
// Replaces a DeviceTensor by a Tensor. One that lies densely in the host's memory is not copied,
// and no run takes over its memory while the Tensor lives.
void bring_to_host(Datum& datum);

// Thread-safe. It keeps no more idle bytes than were ever in use at once.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(std::shared_ptr<const Device> device) : device_(std::move(device)) {}

  // With up to a quarter more room, so that a tensor that grows a little in each run seldom moves.
  std::shared_ptr<const Buffer> take(size_t bytes);

 private:
  void give_back(Buffer buffer);

  std::shared_ptr<const Device> device_;
  BriefMutex mutex_;
  std::list<Buffer> idle_;  // the newest first
  size_t idle_bytes_ = 0, used_bytes_ = 0, peak_bytes_ = 0;
};

}  // namespace yoke
