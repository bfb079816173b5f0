// The NPU plugin's entry point: asks a vendor's compiler, and remembers what it said and made.
#include <mutex>
#include <numeric>
#include <sstream>

#include "objections.hpp"
#include "program.hpp"
#include "trial.hpp"

namespace yoke::npu {
namespace {

sdk::Blob blob_of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {{owner, owner->data()}, owner->size()};
}

std::string_view bytes_of(const sdk::Blob& blob) {
  return {static_cast<const char*>(blob.data.get()), blob.bytes};
}

// ONNX Runtime's rewrites could make of two nodes one that nobody has asked about, so they are off.
// But one of them quantizes a float bias, which Qualcomm's compiler would otherwise misread.
Source source_of(const Graph& graph, const OnnxParts& parts, const Excerpt& excerpt) {
  const bool needs_rewrites = std::ranges::any_of(
      excerpt.nodes, [&](int node) { return has_float_bias(graph, graph.nodes[node]); });
  return {parts.model_of(excerpt),
          needs_rewrites ? ort::Optimization::basic : ort::Optimization::none};
}

Provider provider_at(const yoke_host& host, int index) {
  std::vector<Provider> providers = Provider::find(host);
  if (index >= std::ssize(providers))
    throw sdk::Error("the device is no longer listed by its provider", YOKE_DEVICE_LOST);
  return std::move(providers[index]);
}

class Device final : public sdk::Device {
 public:
  static constexpr int kOpset = 29;

  static std::vector<sdk::DeviceInfo> list(const yoke_host& host) {
    const std::vector<Provider> providers = Provider::find(host);
    std::vector<sdk::DeviceInfo> devices(providers.size());
    std::ranges::transform(providers, devices.begin(), &Provider::info);
    return devices;
  }

  Device(const yoke_host& host, int index) : host_(host), provider_(provider_at(host, index)) {
    // A provider that cannot start fails here, and is not taken for one that refuses every node.
    provider_.load(idle_model());
  }

  std::vector<sdk::Answer> query(const Graph& graph) const override {
    std::vector<sdk::Answer> answers(graph.nodes.size());
    std::vector<Excerpt> offered;
    std::vector<Unit> units;
    for (const Unit& unit : find_units(graph)) {
      const std::string refusal = objection(graph, unit, provider_.settings());
      for (const int node : unit.nodes) answers[node].refusal = refusal;
      if (!refusal.empty()) continue;
      offered.emplace_back(graph, unit.nodes);
      units.push_back(unit);
    }
    const std::vector<std::string> refusals = ask_compiler(graph, offered);
    for (int i = 0; i < std::ssize(offered); ++i) {
      const bool is_group = refusals[i].empty() && offered[i].nodes.size() > 1;
      for (const int node : offered[i].nodes)
        answers[node] = {refusals[i], 0, is_group ? i + 1 : 0, is_group};
      answers[units[i].centre].computes_in = computes_in(graph, units[i], provider_.settings());
    }
    return answers;
  }

  std::unique_ptr<sdk::Program> compile(Graph graph) override {
    std::vector<int> nodes(graph.nodes.size());
    std::iota(nodes.begin(), nodes.end(), 0);
    const Excerpt whole(graph, std::move(nodes));
    return std::make_unique<Program>(Ports(graph, whole), session_for(graph, whole));
  }

 private:
  Session session_for(const Graph& graph, const Excerpt& whole) const {
    const auto source = [&] { return source_of(graph, OnnxParts(graph), whole); };
    if (!provider_.settings().has_contexts || host_.cache_get == nullptr) {
      const auto [model, optimization] = source();
      return provider_.load(model, optimization);
    }
    std::string key = "context " + provider_.identity() + whole.key(graph);
    for (const auto& ports : {whole.inputs, whole.outputs}) {
      for (const int value : ports) key += onnx_name(value);  // a context keeps those names
    }
    if (const sdk::Blob cached = sdk::cache_get(host_, key); cached.data)
      return provider_.load(bytes_of(cached));

    host_.log(YOKE_LOG_INFO, "compiling a context for the cache");
    const sdk::Blob context = blob_of(provider_.compile(source()));
    Session session = provider_.load(bytes_of(context));
    sdk::cache_put(host_, key, context);
    return session;
  }

  // Each unit is tried by itself, since the host may then choose any set of them. That is slow,
  // so the verdicts are kept: by unit for the host's next questions, and together in its cache.
  std::vector<std::string> ask_compiler(const Graph& graph,
                                        const std::vector<Excerpt>& units) const {
    std::vector<std::string> keys, refusals;
    keys.reserve(units.size());
    refusals.reserve(units.size());
    for (const Excerpt& unit : units) keys.push_back(unit.key(graph));
    const std::string key_of_all =
        std::accumulate(keys.begin(), keys.end(), "verdicts " + provider_.identity());

    const std::lock_guard lock(mutex_);
    const auto is_known = [&](const std::string& key) { return verdicts_.contains(key); };
    if (!std::ranges::all_of(keys, is_known)) {
      std::istringstream cached{std::string(bytes_of(sdk::cache_get(host_, key_of_all)))};
      std::string verdict;
      for (size_t i = 0; i < keys.size() && std::getline(cached, verdict, '\0'); ++i)
        verdicts_[keys[i]] = verdict;
    }
    if (!std::ranges::all_of(keys, is_known)) {
      host_.log(YOKE_LOG_INFO, "asking the vendor's compiler what it takes");
      const OnnxParts parts(graph);
      std::string all;
      for (size_t i = 0; i < units.size(); ++i) {
        if (!is_known(keys[i]))
          verdicts_.emplace(keys[i],
                            trial(provider_, source_of(graph, parts, units[i]), graph, units[i]));
        all += verdicts_.at(keys[i]) + '\0';
      }
      sdk::cache_put(host_, key_of_all, blob_of(std::move(all)));
    }
    for (const std::string& key : keys) refusals.push_back(verdicts_.at(key));
    return refusals;
  }

  const yoke_host& host_;
  const Provider provider_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::string> verdicts_;  // by key: a refusal, or ""
};

}  // namespace
}  // namespace yoke::npu

const yoke_plugin* yoke_plugin_entry() { return yoke::sdk::plugin_table<yoke::npu::Device>(); }
