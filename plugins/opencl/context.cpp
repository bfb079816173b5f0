// Device memory, and the weights in it.
#include "context.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "hopper.hpp"
#include "quantized.hpp"

namespace yoke::opencl {
namespace {

uint64_t next_serial() {
  static std::atomic<uint64_t> last;
  return ++last;
}

Traits traits_of(const FoundDevice& found, const Settings& settings) {
  const cl::Device& device = found.device;
  // An emulator is there to check what a GPU would run.
  const bool cpu_like = settings.cpu_like.value_or(found.info.flags == YOKE_SHARES_HOST_CORES);
  return {.cpu_like = cpu_like,
          .max_group = std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().at(0)),
          .local_bytes = device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(),
          .units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
          .tensor_cores = settings.tensor_cores && !cpu_like && is_hopper(device),
          .tune = settings.tune};
}

}  // namespace

Buffer::Buffer(cl::Buffer memory) : memory_(std::move(memory)), serial_(next_serial()) {}

Context::Context(const yoke_host& host, const FoundDevice& found, const Settings& settings)
    : host_(host),
      context_(found.device),
      queue_(context_, found.device),
      timed_queue_(context_, found.device, CL_QUEUE_PROFILING_ENABLE),
      traits_(traits_of(found, settings)),
      max_allocation_(found.device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
      programs_(host, found, context_, traits_),
      transfers_(host, context_, found) {}

std::unique_ptr<Buffer> Context::allocate(size_t bytes) const {
  if (bytes > max_allocation_) {
    throw sdk::Error(fmt::format("cannot allocate {} bytes: the device allows {} in one buffer",
                                 bytes, max_allocation_),
                     YOKE_OUT_OF_MEMORY);
  }
  return attempt(fmt::format("allocate {} bytes", bytes), [&] {
    return std::make_unique<Buffer>(cl::Buffer(context_, transfers_.buffer_flags(), bytes));
  });
}

std::unique_ptr<Buffer> Context::zeros(size_t bytes) const {
  auto buffer = allocate(bytes);
  attempt("clear a buffer", [&] {
    cl::Event done;
    queue_.enqueueFillBuffer(buffer->memory(), cl_uchar{0}, 0, bytes, nullptr, &done);
    done.wait();
  });
  return buffer;
}

void Context::execute(const Launch& launch, const std::vector<const Buffer*>& buffers) const {
  attempt("run the kernel " + launch.kernel->entry, [&] {
    cl::Kernel kernel(*launch.kernel->program, launch.kernel->entry.c_str());
    cl_uint index = 0;
    for (const Launch::Argument& argument : launch.arguments) {
      if (const auto* bytes = std::get_if<Launch::Bytes>(&argument)) {
        kernel.setArg(index++, bytes->size(), bytes->data());
      } else {
        kernel.setArg(index++, buffers.at(std::get<Tensor>(argument).id)->memory());
        kernel.setArg(index++, cl_ulong{0});
      }
    }
    const size_t group = launch.kernel->group;
    cl::Event done;
    queue_.enqueueNDRangeKernel(kernel, cl::NullRange, launch.groups * group, group, nullptr,
                                &done);
    done.wait();
  });
}

std::shared_ptr<const Buffer> Context::weight(const sdk::Value& constant) {
  const size_t bytes = constant.bytes();
  if (bytes == 0) return nullptr;
  return shared(key_of_constant(*constant.constant), [&] {
    auto buffer = allocate(bytes);
    transfers_.fill(std::bind_front(&sdk::Value::read, &constant), buffer->memory(), bytes);
    return buffer;
  });
}

std::shared_ptr<const Buffer> Context::shared(
    const std::string& key, const std::function<std::unique_ptr<Buffer>()>& make) {
  std::unique_lock lock(weights_mutex_);
  if (auto held = weights_[key].lock()) return held;
  // Making it runs tasks of the host's, which may come here too.
  lock.unlock();
  std::shared_ptr<const Buffer> buffer = make();
  lock.lock();
  if (auto held = weights_[key].lock()) return held;
  // Sweeping for every weight would take quadratic time.
  if (std::has_single_bit(weights_.size())) {
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
  }
  weights_[key] = buffer;
  return buffer;
}

}  // namespace yoke::opencl
