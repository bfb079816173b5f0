// Reads a simulated device's options, and keeps its queue, its memory and its faults.
#include "device.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cinttypes>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <iterator>
#include <sstream>

#include "nodes.hpp"

namespace yoke::sim {
namespace {

constexpr int kPoison = 0xFF;  // NaN in every floating type

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

template <class T>
T one_of(const std::string& word, const std::map<std::string, T>& choices) {
  if (!choices.contains(word)) throw sdk::Error("\"" + word + "\" is not a value of its option");
  return choices.at(word);
}

}  // namespace

Settings::Settings(const yoke_host& host) {
  const auto options = sdk::read_options(host, {{"kind", "simulated"},
                                                {"emulated", "false"},
                                                {"static_shapes", "false"},
                                                {"memory", "8589934592"},
                                                {"shares", "false"},
                                                {"only", ""},
                                                {"refuse", ""},
                                                {"soft_groups", "false"},
                                                {"hard_groups", "false"},
                                                {"gflops", "0"},
                                                {"gbps", "0"},
                                                {"launch_us", "0"},
                                                {"link_gbps", "0"},
                                                {"link_us", "0"},
                                                {"slowdown", "1"},
                                                {"narrow", ""},
                                                {"narrow_gain", "2"},
                                                {"laggards", ""},
                                                {"lag", "1"},
                                                {"fault_at", ""},
                                                {"fault", "failed"},
                                                {"fault_after", "0"},
                                                {"fault_node", ""},
                                                {"fault_file", ""},
                                                {"fault_lasts", "for_good"},
                                                {"log", ""}});
  const auto is_on = [&](const char* key) {
    return one_of<bool>(options.at(key), {{"true", true}, {"false", false}});
  };
  const auto number = [&](const char* key) { return std::stod(options.at(key)); };
  for (const auto& option : options) identity += option.second + '\n';
  kind = options.at("kind");
  blocks = kind == "cpu";
  flags = (blocks ? YOKE_SHARES_HOST_CORES : 0) | (is_on("emulated") ? YOKE_EMULATED : 0) |
          (is_on("static_shapes") ? YOKE_STATIC_SHAPES : 0);
  memory = std::stoull(options.at("memory"));
  shares = is_on("shares");
  only = words_of(options.at("only"));
  refuse = words_of(options.at("refuse"));
  soft_groups = is_on("soft_groups");
  hard_groups = is_on("hard_groups");
  gflops = number("gflops");
  gbps = number("gbps");
  launch_us = number("launch_us");
  link_gbps = number("link_gbps");
  link_us = number("link_us");
  slowdown = number("slowdown");
  for (const std::string& word : words_of(options.at("narrow"))) {
    narrow.push_back(one_of<yoke_type>(
        word, {{"fp16", YOKE_FLOAT16}, {"bf16", YOKE_BFLOAT16}, {"int8", YOKE_INT8}}));
  }
  narrow_gain = number("narrow_gain");
  laggards = options.at("laggards");
  lag = number("lag");
  using enum Fault::Lasts;
  fault = {.at = options.at("fault_at"),
           .node = options.at("fault_node"),
           .file = options.at("fault_file"),
           .after = std::stoll(options.at("fault_after")),
           .status = one_of<yoke_status>(options.at("fault"), {{"failed", YOKE_FAILED},
                                                               {"refused", YOKE_REFUSED},
                                                               {"memory", YOKE_OUT_OF_MEMORY},
                                                               {"lost", YOKE_DEVICE_LOST}}),
           .lasts = one_of<Fault::Lasts>(
               options.at("fault_lasts"),
               {{"once", once}, {"until_opened", until_opened}, {"for_good", for_good}})};
  log = options.at("log");
}

const yoke_plugin& cpu() {
  static const yoke_plugin* const table = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&cpu), &self);
    std::string path = self.dli_fname;
    path.replace(path.rfind('/'), std::string::npos, "/../lib/yoke/libyoke_cpu.so");
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw sdk::Error("cannot load " + path);
    return reinterpret_cast<decltype(&yoke_plugin_entry)>(dlsym(library, "yoke_plugin_entry"))();
  }();
  return *table;
}

// The worker shares it, since a job's `done` may release the device.
struct Device::Engine {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job> jobs;
  bool is_closed = false;
  Clock::time_point free_since;

  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_closed || !jobs.empty(); });
      if (jobs.empty()) return;
      const Job job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      free_since = job(free_since);
      lock.lock();
    }
  }
};

Device::Device(const yoke_host& host, bool has_own_memory)
    : settings_(host),
      has_own_memory_(has_own_memory),
      cpu_host_{
          .size = sizeof(yoke_host),
          .threads = 1,
          .log = host.log,
          .parallel_for =
              [](size_t count, void (*body)(void*, size_t), void* user) {
                for (size_t i = 0; i < count; ++i) body(user, i);
              },
      },
      cpu_device_{sizeof(yoke_device), &cpu_host_},
      engine_(std::make_shared<Engine>()) {
  if (!settings_.log.empty()) log_.reset(std::fopen(settings_.log.c_str(), "ae"));
  check_fault("open");
  yoke_error error;
  yoke_handle context = nullptr;
  sdk::check(cpu().open(&cpu_device_, &context, &error), error);
  cpu_context_.reset(context);
  cpu_device_.context = context;
  if (!settings_.blocks) worker_ = std::thread([engine = engine_] { engine->serve(); });
  log("open");
}

Device::~Device() {
  if (!worker_.joinable()) return;
  {
    const std::lock_guard lock(engine_->mutex);
    engine_->is_closed = true;
  }
  engine_->changed.notify_one();
  if (worker_.get_id() == std::this_thread::get_id()) {
    worker_.detach();
  } else {
    worker_.join();
  }
}

void Device::log(const char* what, int64_t number) const {
  if (log_) dprintf(fileno(log_.get()), "%s %" PRId64 "\n", what, number);
}

void Device::check_fault(const std::string& call, const sdk::Graph* graph) {
  const Fault& fault = settings_.fault;
  if (fault.at.empty()) return;
  const auto is_named = [&](const sdk::Node& node) { return fits(fault.node, node.name); };
  const bool counts =
      call == fault.at && (fault.file.empty() || access(fault.file.c_str(), F_OK) == 0) &&
      (fault.node.empty() || (graph != nullptr && std::ranges::any_of(graph->nodes, is_named)));

  static std::mutex mutex;
  static auto* const counted = new std::map<std::string, int64_t>;  // outlasts contexts
  const std::lock_guard lock(mutex);
  int64_t& calls = (*counted)[settings_.identity];
  calls += counts ? 1 : 0;
  const bool is_due = fault.lasts == Fault::Lasts::for_good
                          ? calls > fault.after && (counts || fault.status == YOKE_DEVICE_LOST)
                          : calls == fault.after + 1 && counts;
  if (!is_due && !is_broken_) return;
  is_broken_ = fault.lasts == Fault::Lasts::until_opened;
  log("fault");
  throw sdk::Error("a simulated fault", fault.status);
}

void Device::enqueue(Job job) {
  const std::shared_ptr<Engine> engine = engine_;
  const std::lock_guard lock(engine->mutex);
  if (settings_.blocks) {
    engine->free_since = job(engine->free_since);
  } else {
    engine->jobs.push_back(std::move(job));
    engine->changed.notify_one();
  }
}

Device::Claim Device::claim(size_t bytes) {
  const std::lock_guard lock(memory_mutex_);
  if (bytes > settings_.memory - bytes_in_use_) {
    throw sdk::Error("no room for " + std::to_string(bytes) + " more bytes", YOKE_OUT_OF_MEMORY);
  }
  bytes_in_use_ += bytes;
  log("memory", static_cast<int64_t>(bytes_in_use_));
  return {this, [this, bytes](const void*) {
            const std::lock_guard again(memory_mutex_);
            bytes_in_use_ -= bytes;
            log("memory", static_cast<int64_t>(bytes_in_use_));
          }};
}

Device::Claim Device::claim_weight(const yoke_constant& weight) {
  const std::lock_guard lock(memory_mutex_);
  Claim shared = weights_[weight.id].lock();
  if (!shared) weights_[weight.id] = shared = claim(weight.bytes);
  return shared;
}

class Device::Buffer final : public sdk::Handle {
 public:
  Buffer(Device& device, size_t bytes)
      : device_(device),
        claim_(device.claim(bytes)),
        data_(static_cast<std::byte*>(operator new(bytes, kAlignment)), bytes) {
    std::memset(data_.data(), kPoison, bytes);
    const std::lock_guard lock(device_.memory_mutex_);
    device_.buffers_[static_cast<Handle*>(this)] = data_;
  }

  ~Buffer() override {
    std::memset(data_.data(), kPoison, data_.size());
    const std::lock_guard lock(device_.memory_mutex_);
    device_.buffers_.erase(static_cast<Handle*>(this));
    operator delete(data_.data(), kAlignment);
  }

 private:
  static constexpr std::align_val_t kAlignment{256};

  Device& device_;
  Claim claim_;
  std::span<std::byte> data_;
};

// Like a driver, it touches the memory when it is released.
class Device::Shared final : public sdk::Handle {
 public:
  Shared(Device& device, std::span<std::byte> data) : device_(device), data_(data) {
    const std::lock_guard lock(device_.memory_mutex_);
    device_.buffers_[static_cast<Handle*>(this)] = data_;
  }

  ~Shared() override {
    device_.log("unshare", std::to_integer<int>(data_[data_.size() / 2]));
    const std::lock_guard lock(device_.memory_mutex_);
    device_.buffers_.erase(static_cast<Handle*>(this));
  }

 private:
  Device& device_;
  std::span<std::byte> data_;
};

std::unique_ptr<sdk::Handle> Device::share(void* host_memory, size_t bytes) {
  if (!settings_.shares) return nullptr;
  return std::make_unique<Shared>(*this, std::span(static_cast<std::byte*>(host_memory), bytes));
}

std::unique_ptr<sdk::Handle> Device::alloc(size_t bytes) {
  check_fault("alloc");
  if (bytes == 0) throw sdk::Error("alloc was asked for 0 bytes");
  return std::make_unique<Buffer>(*this, bytes);
}

std::byte* Device::locate(yoke_tensor tensor, size_t bytes) {
  if (!has_own_memory_) return sdk::host_pointer(tensor);
  alignas(256) static std::byte nothing;
  if (bytes == 0) return &nothing;
  const std::lock_guard lock(memory_mutex_);
  const auto found = buffers_.find(tensor.buffer);
  if (found == buffers_.end()) throw sdk::Error("a tensor is in no buffer of this device");
  if (tensor.offset % 256 != 0 || tensor.offset + bytes > found->second.size()) {
    throw sdk::Error("a tensor is misaligned, or runs past the end of its buffer");
  }
  return found->second.data() + tensor.offset;
}

void Device::copy(int32_t direction, yoke_tensor tensor, void* host_memory, size_t bytes) {
  check_fault("copy");
  if (bytes == 0) throw sdk::Error("copy was asked for 0 bytes");
  std::byte* const own = locate(tensor, bytes);
  const std::lock_guard lock(links_.at(direction));
  const Clock::time_point end = later(
      Clock::now(),
      settings_.slowdown *
          (settings_.link_us + microseconds_at(settings_.link_gbps, static_cast<double>(bytes))));
  const bool is_upload = direction == YOKE_TO_DEVICE;
  std::memmove(is_upload ? own : host_memory, is_upload ? host_memory : own, bytes);
  log(is_upload ? "upload" : "download", static_cast<int64_t>(bytes));
  wait_until(end);
}

}  // namespace yoke::sim
