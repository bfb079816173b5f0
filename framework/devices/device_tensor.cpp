// Tensors that stay in a device's memory between runs.
#include "devices/device_tensor.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <yoke_sdk/arena.hpp>

#include "tensor/memory.hpp"

namespace yoke {
namespace {

Buffer allocate_on(const std::shared_ptr<const Device>& device, size_t bytes) {
  bytes = std::max(bytes, sdk::kAlignment);
  return {device, device ? device->alloc(bytes) : allocate(bytes, sdk::kAlignment), bytes};
}

std::shared_ptr<const Buffer> buffer_of(DeviceTensor::State& state) {
  const std::lock_guard lock(state.mutex);
  if (!state.buffer) throw InputError("the device tensor was given up to a run, and is gone");
  return state.buffer;
}

}  // namespace

DataType DeviceTensor::type() const { return state_->type; }
const Sizes& DeviceTensor::shape() const { return state_->shape; }
const std::string& DeviceTensor::device() const { return state_->device; }

Tensor DeviceTensor::to_host() const {
  Tensor tensor = Tensor::uninitialized(type(), shape());
  download(*this, tensor.data());
  return tensor;
}

void download(const DeviceTensor& tensor, void* to) {
  const auto buffer = buffer_of(tensor.state());
  const Sizes& shape = tensor.shape();
  const size_t bytes = checked_element_count(tensor.type(), shape) * size_of(tensor.type());
  if (bytes == 0) return;
  if (buffer->device)
    return buffer->device->copy(YOKE_TO_HOST, {buffer->memory.get(), 0}, to, bytes);
  size_t slab = bytes, pitch = bytes;
  if (const std::optional<Room>& room = tensor.state().room) {
    for (size_t axis = 0; axis < room->axis; ++axis) slab /= shape[axis];
    pitch = slab / shape[room->axis] * room->size;
  }
  const auto* from = static_cast<const std::byte*>(buffer->memory.get());
  for (size_t i = 0; i < bytes / slab; ++i)
    std::memcpy(static_cast<std::byte*>(to) + i * slab, from + i * pitch, slab);
}

DeviceTensor device_tensor(DataType type, Sizes shape, std::shared_ptr<const Buffer> buffer,
                           std::optional<Room> room) {
  auto state = std::make_shared<DeviceTensor::State>();
  state->type = type;
  state->shape = std::move(shape);
  state->device = buffer->device ? buffer->device->name() : "host";
  state->buffer = std::move(buffer);
  state->room = std::move(room);
  return DeviceTensor(std::move(state));
}

DeviceTensor upload(const Tensor& tensor, const std::shared_ptr<const Device>& device) {
  if (tensor.type() == DataType::string) throw InputError("strings cannot be kept on a device");
  const bool is_remote = device && device->has_own_memory();
  Buffer buffer = allocate_on(is_remote ? device : nullptr, tensor.bytes());
  if (tensor.bytes() > 0 && is_remote) {
    device->copy(YOKE_TO_DEVICE, {buffer.memory.get(), 0}, const_cast<void*>(tensor.data()),
                 tensor.bytes());
  } else if (tensor.bytes() > 0) {
    std::memcpy(buffer.memory.get(), tensor.data(), tensor.bytes());
  }
  return device_tensor(tensor.type(), tensor.shape(), std::make_shared<Buffer>(std::move(buffer)));
}

DeviceTensor borrow(const DeviceTensor& tensor, bool is_spare) {
  DeviceTensor other =
      device_tensor(tensor.type(), tensor.shape(), buffer_of(tensor.state()), tensor.state().room);
  other.state().is_spare = is_spare;
  return other;
}

void release(const DeviceTensor& tensor) {
  const std::lock_guard lock(tensor.state().mutex);
  tensor.state().buffer.reset();
}

void bring_to_host(Datum& datum) {
  const auto* tensor = std::get_if<DeviceTensor>(&datum);
  if (tensor == nullptr) return;
  const auto buffer = buffer_of(tensor->state());
  void* const data = buffer->memory.get();
  datum = buffer->device || tensor->state().room
              ? tensor->to_host()
              : Tensor::view(tensor->type(), tensor->shape(), data, {buffer, data});
}

std::shared_ptr<const Buffer> BufferPool::take(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 4, sdk::kAlignment);
  const size_t capacity = (bytes / step + 1) * step;
  Buffer buffer;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find(idle_, capacity, &Buffer::capacity);
        found != idle_.end()) {
      buffer = std::move(*found);
      idle_.erase(found);
      idle_bytes_ -= capacity;
    }
  }
  if (!buffer.memory) buffer = allocate_on(device_, capacity);
  const std::lock_guard lock(mutex_);
  peak_bytes_ = std::max(peak_bytes_, used_bytes_ += capacity);
  return {new Buffer(std::move(buffer)), [pool = weak_from_this()](Buffer* done) {
            const std::unique_ptr<Buffer> owned(done);
            if (const auto alive = pool.lock()) alive->give_back(std::move(*done));
          }};
}

void BufferPool::give_back(Buffer buffer) {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= buffer.capacity;
  idle_bytes_ += buffer.capacity;
  idle_.push_front(std::move(buffer));
  for (; idle_bytes_ > peak_bytes_; idle_.pop_back()) idle_bytes_ -= idle_.back().capacity;
}

}  // namespace yoke
