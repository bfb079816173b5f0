// The CPU as a device: its description, its answers on nodes, and its programs.
#include <unistd.h>

#include <yoke_sdk/plugin.hpp>

#include "ops/answers.hpp"
#include "ops/expose_codes.hpp"
#include "program/instance.hpp"

namespace yoke::cpu {
namespace {

class Program final : public sdk::Program {
 public:
  Program(const Cpu& cpu, const yoke_host& host, sdk::Graph graph)
      : plan_{cpu, host.threads, std::move(graph)} {
    for (const sdk::Node& node : plan_.graph.nodes) {
      const std::string reason = refusal(plan_.graph, node);
      if (!reason.empty()) throw sdk::Error("node \"" + node.name + "\": " + reason, YOKE_REFUSED);
    }
    expose_codes(plan_.graph);
    Builder(plan_).build([](Builder& builder, const sdk::Node& node) {
      if (!node.op.empty()) find_operator(node.op)->lower(builder, node);
    });
    // A graph without inputs folds constants, and runs once.
    plan_.weights.load(plan_.graph.inputs.empty() ? nullptr : &host, cpu.isa);
  }

  std::unique_ptr<sdk::Instance> bind(const int64_t* symbols) const override {
    std::unique_ptr<Memo> memo = shelf_.take(plan_);
    auto instance = std::make_unique<Instance>(plan_, symbols, *memo);
    shelf_.put(std::move(memo));
    return instance;
  }

 private:
  Plan plan_;
  mutable Memo::Shelf shelf_;
};

Cpu configured_cpu(const yoke_host& host) {
  const auto options = sdk::read_options(host, {{"isa", "auto"}, {"squeeze", "auto"}});
  Cpu cpu = choose_cpu(options.at("isa"));
  if (const std::string& squeeze = options.at("squeeze");
      squeeze == "always" || squeeze == "never") {
    cpu.squeeze = squeeze == "always" ? Squeeze::always : Squeeze::never;
  } else if (squeeze != "auto") {
    throw sdk::Error("option squeeze: expected auto, always or never, got \"" + squeeze + '"',
                     YOKE_REFUSED);
  }
  return cpu;
}

auto properties_of(const std::string& isa) {
  decltype(sdk::DeviceInfo::properties) properties{
      {"instruction set", isa}, {"logical cores", std::to_string(sysconf(_SC_NPROCESSORS_ONLN))}};
  for (int level = 1; level <= 3; ++level) {
    if (cache_bytes(level) == 0) continue;
    properties.emplace_back("L" + std::to_string(level) + " cache",
                            std::to_string(cache_bytes(level) >> 10) + " KiB");
  }
  return properties;
}

class Device final : public sdk::Device {
 public:
  static constexpr int kOpset = 29;

  static std::vector<sdk::DeviceInfo> list(const yoke_host& host) {
    const std::string isa(configured_cpu(host).isa);
    return {{
        .id = "cpu",
        .description = processor_name() + " (" + isa + ")",
        .kind = "cpu",
        .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
        .flags = YOKE_SHARES_HOST_CORES,
        .version = YOKE_CPU_VERSION,
        .types = {YOKE_FLOAT32, YOKE_FLOAT64, YOKE_INT8, YOKE_INT16, YOKE_INT32, YOKE_INT64,
                  YOKE_UINT8, YOKE_UINT16, YOKE_UINT32, YOKE_UINT64, YOKE_BOOL},
        .properties = properties_of(isa),
    }};
  }

  Device(const yoke_host& host, int /*index*/) : cpu_(configured_cpu(host)), host_(host) {}

  std::vector<sdk::Answer> query(const sdk::Graph& graph) const override {
    return answer(cpu_, graph);
  }

  std::unique_ptr<sdk::Program> compile(sdk::Graph graph) override {
    return std::make_unique<Program>(cpu_, host_, std::move(graph));
  }

 private:
  Cpu cpu_;
  const yoke_host& host_;
};

}  // namespace
}  // namespace yoke::cpu

const yoke_plugin* yoke_plugin_entry() { return yoke::sdk::plugin_table<yoke::cpu::Device>(); }
