// The OpenCL plugin's entry point and options.
#include "compiler.hpp"
#include "instance.hpp"
#include "ops/tile.hpp"
#include "precision.hpp"
#include "tuner.hpp"

namespace yoke::opencl {
namespace {

Settings read_settings(const yoke_host& host) {
  const auto options =
      sdk::read_options(host, {{"tiles", "auto"}, {"tensor_cores", "true"}, {"tune", "false"}});
  const auto refuse = [&](const std::string& key, std::string_view expected) {
    return sdk::Error(
        fmt::format(R"(option "{}": expected {}, got "{}")", key, expected, options.at(key)));
  };
  const auto flag = [&](const std::string& key) {
    if (options.at(key) != "true" && options.at(key) != "false") throw refuse(key, "true or false");
    return options.at(key) == "true";
  };
  Settings settings{.tensor_cores = flag("tensor_cores"), .tune = flag("tune")};
  if (const std::string& tiles = options.at("tiles"); tiles != "auto") {
    if (tiles != "cpu" && tiles != "gpu") throw refuse("tiles", "auto, gpu or cpu");
    settings.cpu_like = tiles == "cpu";
  }
  return settings;
}

Context open_context(const yoke_host& host, int index) {
  const Settings settings = read_settings(host);
  const std::vector<FoundDevice> devices = find_devices();
  if (index >= std::ssize(devices)) {
    throw sdk::Error("the device is no longer listed by its driver", YOKE_DEVICE_LOST);
  }
  const FoundDevice& found = devices[index];
  return attempt("open " + found.info.description, [&] { return Context(host, found, settings); });
}

class Program : public sdk::Program {
 public:
  Program(Context& context, Tuner& tuner, Plan plan)
      : context_(context), tuner_(tuner), plan_(std::move(plan)) {}

  std::unique_ptr<sdk::Instance> bind(const int64_t* symbols) const override {
    const Chooser chooser = context_.traits().tune ? tuner_.tune(plan_, symbols) : Chooser{};
    return std::make_unique<Instance>(context_, plan_, symbols, chooser);
  }

 private:
  Context& context_;
  Tuner& tuner_;
  Plan plan_;
};

class Device : public sdk::DeviceWithMemory {
 public:
  static constexpr int kOpset = 29;

  static std::vector<sdk::DeviceInfo> list(const yoke_host& /*host*/) {
    std::vector<sdk::DeviceInfo> devices;
    for (FoundDevice& found : find_devices()) devices.push_back(std::move(found.info));
    return devices;
  }

  Device(const yoke_host& host, int index) : context_(open_context(host, index)) {
    if (context_.traits().tensor_cores && !tensor_cores_work(context_, YOKE_FLOAT32)) {
      context_.forgo_tensor_cores();
    }
  }

  std::vector<sdk::Answer> query(const Graph& graph) const override {
    return answer(context_, traits_for(graph), graph);
  }
  std::unique_ptr<sdk::Program> compile(Graph graph) override {
    const Traits traits = traits_for(graph);
    return std::make_unique<Program>(context_, tuner_,
                                     compile_plan(context_, traits, std::move(graph)));
  }

  std::unique_ptr<sdk::Handle> alloc(size_t bytes) override { return context_.allocate(bytes); }
  void upload(const void* source, yoke_tensor to, size_t bytes) override {
    context_.transfers().upload(source, Handle::from<Buffer>(to.buffer).memory(), to.offset, bytes);
  }
  void download(yoke_tensor source, void* to, size_t bytes) override {
    context_.transfers().download(Handle::from<Buffer>(source.buffer).memory(), source.offset, to,
                                  bytes);
  }
  std::unique_ptr<sdk::Handle> share(int32_t direction, void* memory, size_t bytes) override {
    const auto shared = context_.transfers().share(memory, bytes, direction == YOKE_TO_DEVICE);
    return shared ? std::make_unique<Buffer>(*shared) : nullptr;
  }

 private:
  Traits traits_for(const Graph& graph) const {
    Traits traits = context_.traits();
    if (traits.tensor_cores && std::ranges::any_of(graph.nodes, allows_float16)) {
      const std::lock_guard lock(mutex_);
      if (!float16_cores_) float16_cores_ = tensor_cores_work(context_, YOKE_FLOAT16);
      traits.float16_cores = *float16_cores_;
    }
    return traits;
  }

  mutable Context context_;
  Tuner tuner_{context_};
  mutable std::mutex mutex_;
  mutable std::optional<bool> float16_cores_;
};

}  // namespace
}  // namespace yoke::opencl

const yoke_plugin* yoke_plugin_entry() { return yoke::sdk::plugin_table<yoke::opencl::Device>(); }
