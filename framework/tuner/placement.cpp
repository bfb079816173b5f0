// Finds the fastest plan by measuring. Each plan is timed as the pins that would be written, so
// the result is what was measured.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <yoke/log.hpp>
#include <yoke/tune.hpp>

#include "formats/compiled_file.hpp"
#include "tuner/race.hpp"

namespace yoke {
namespace {

// A node may have run as parts on several devices, but a pin names one, which must take all of
// them. That is the host, or else the device of the last part. A DequantizeLinear is not in parts:
// each of its readers has a copy.
void gather_parts(Explanation& explanation, const Trace& run, const std::string& host) {
  std::unordered_map<std::string, std::string> homes;
  for (const Trace::Event& event : run.events()) {
    if (event.kind != Trace::Event::Kind::partition) continue;
    for (const std::string& node : event.nodes) {
      if (homes[node] != host) homes[node] = event.device;
    }
  }
  for (Explanation::Node& node : explanation.nodes) {
    if (node.op != "DequantizeLinear" && homes.contains(node.name)) node.device = homes[node.name];
  }
}

// The commonest device for all, and the exceptions by name.
std::vector<Pin> pins_of(const Explanation& explanation) {
  std::map<std::string, size_t> counts;
  for (const Explanation::Node& node : explanation.nodes) {
    if (node.device) ++counts[*node.device];
  }
  if (counts.empty()) return {};
  const std::string usual =
      std::ranges::max_element(counts, {}, [](auto& e) { return e.second; })->first;
  // A pin that is a node's name means only that node.
  std::string all = "*";
  while (std::ranges::count(explanation.nodes, all, &Explanation::Node::name) > 0) all += '*';
  std::vector<Pin> pins{{all, usual}};
  std::set<std::string> named;
  for (const Explanation::Node& node : explanation.nodes) {
    if (node.device.value_or(usual) != usual && named.insert(node.name).second)
      pins.push_back({node.name, *node.device});
  }
  return pins;
}

class Tuner {
 public:
  Tuner(const Model& model, const Options& options, const Tensors& inputs,
        const std::function<void(const std::string&)>& progress)
      : model_(model),
        options_(options),
        inputs_(inputs),
        progress_(progress),
        tuning_{.options = options} {
    options_.goal = Goal::latency;
    options_.strategy = Strategy::fastest;
  }

  Tuning run() {
    const std::vector<DeviceChoice> devices = try_plan("predicted", options_, {});
    for (size_t first = 0; devices.size() > 1 && first < devices.size(); ++first) {
      Options preferring = options_;
      preferring.strategy = Strategy::first_accepts;
      preferring.devices = devices;
      std::swap(preferring.devices.front(), preferring.devices[first]);
      try {
        try_plan(devices[first].name + " first", preferring, {});
      } catch (const Cancelled&) {
        throw;
      } catch (const Error& error) {
        log(LogLevel::warning,
            fmt::format("{} first was not timed: {}", devices[first].name, error.what()));
      }
    }
    if (devices.size() > 1) try_plan("from measured times", options_, corrections_);
    tuning_.options.placement = plans_[tuning_.best];
    return tuning_;
  }

 private:
  // Gives the devices that may take any node.
  std::vector<DeviceChoice> try_plan(std::string name, const Options& options,
                                     const Corrections& corrections) {
    if (progress_) progress_(name);
    Options pinned = options_;
    std::vector<DeviceChoice> devices;
    std::optional<double> predicted;
    {
      const std::unique_ptr<Engine> engine = warmed_up(options, corrections);
      Trace trace;
      run_once(*engine, inputs_, &trace);
      Explanation explanation = engine->explain();
      Machine& machine = engine->compiler().fleet().machine;
      gather_parts(explanation, trace, machine.host()->name());
      pinned.placement = pins_of(explanation);
      predicted = explanation.predicted_us;
      devices = devices_of(options, machine);
    }
    if (pinned.placement.size() == 1 && name.ends_with(" first"))
      name = pinned.placement[0].device + " alone";
    const auto same = std::ranges::find_if(plans_, [&](const std::vector<Pin>& earlier) {
      return std::ranges::equal(earlier, pinned.placement, [](const Pin& a, const Pin& b) {
        return a.nodes == b.nodes && a.device == b.device;
      });
    });
    const double measured =
        same != plans_.end() ? tuning_.trials[same - plans_.begin()].measured_us : measure(pinned);
    tuning_.trials.push_back({std::move(name), predicted, measured});
    plans_.push_back(std::move(pinned.placement));
    return devices;
  }

  // In turns with the best plan so far, and scaled by that one's earlier time, so that a drift in
  // the machine's speed favours neither.
  double measure(const Options& options) {
    constexpr double kBudget = 600'000;
    constexpr size_t kLeastRuns = 5;
    constexpr double kClearlyFaster = 0.98;
    std::unique_ptr<Engine> engine = warmed_up(options);
    const Race times = race(*engine, champion_.get(), inputs_, kLeastRuns, kBudget);
    learn(*engine);
    const double best = plans_.empty() ? kNever : tuning_.trials[tuning_.best].measured_us;
    const double time = median(times.own) * (champion_ ? best / median(times.other) : 1);
    if (time < kClearlyFaster * best) {
      tuning_.best = plans_.size();
      champion_ = std::move(engine);
    }
    return time;
  }

  std::unique_ptr<Engine> warmed_up(const Options& options, const Corrections& corrections = {}) {
    try {
      auto engine = std::make_unique<Engine>(model_, options, Policy::Style::tuned, corrections);
      run_once(*engine, inputs_);
      return engine;
    } catch (const DeviceFailure& failure) {
      if (failure.status != YOKE_OUT_OF_MEMORY || !champion_) throw;
      champion_.reset();  // there is no room for two plans
      return warmed_up(options, corrections);
    }
  }

  // A node's time is its kernel's or, if its plugin reports none, its share of its partition's.
  void learn(Engine& engine) {
    constexpr int kRuns = 3;
    constexpr double kLeast = 0.01;
    Trace trace;
    for (int i = 0; i < kRuns; ++i) run_once(engine, inputs_, &trace);
    const Explanation explanation = engine.explain();
    std::unordered_map<std::string, double> predicted;
    for (const auto& node : explanation.nodes)
      predicted[node.name] += node.predicted_us.value_or(0);

    std::map<std::string, std::unordered_map<std::string, double>> kernels, shares;
    for (const Trace::Event& event : trace.events()) {
      const double time = (event.end_us - event.begin_us) / kRuns;
      if (event.kind == Trace::Event::Kind::kernel) kernels[event.device][event.name] += time;
      if (event.kind != Trace::Event::Kind::partition) continue;
      double whole = kLeast;
      for (const std::string& node : event.nodes) whole += predicted[node];
      for (const std::string& node : event.nodes)
        shares[event.device][node] += time * predicted[node] / whole;
    }
    for (size_t i = 0; i < explanation.nodes.size(); ++i) {
      const Explanation::Node& node = explanation.nodes[i];
      if (!node.device || predicted[node.name] == 0) continue;
      auto& measured =
          kernels.contains(*node.device) ? kernels[*node.device] : shares[*node.device];
      std::vector<float>& corrections = corrections_[*node.device];
      corrections.resize(explanation.nodes.size(), 1);
      corrections[i] =
          static_cast<float>(std::max(measured[node.name] / predicted[node.name], kLeast));
    }
  }

  const Model& model_;
  Options options_;
  const Tensors& inputs_;
  const std::function<void(const std::string&)>& progress_;
  Tuning tuning_;
  std::unique_ptr<Engine> champion_;  // of the best trial
  Corrections corrections_;
  std::vector<std::vector<Pin>> plans_;  // by trial
};

}  // namespace

Tuning tune(const Model& model, const Options& options, const Tensors& inputs,
            const std::function<void(const std::string&)>& progress) {
  return Tuner(model, options_for(model.state(), options), inputs, progress).run();
}

}  // namespace yoke
