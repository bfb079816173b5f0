// Each kind of work is timed at rising sizes, until a node is slow enough to extrapolate from. A
// node's time is the difference between a graph of several and a graph of one, which leaves out the
// launch and any change of layout at the edge.
#include "scheduler/measure.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <numeric>
#include <thread>

#include "devices/device_tensor.hpp"
#include "devices/probing.hpp"
#include "ops/builder.hpp"

namespace yoke {
namespace {

using Kind = Work::Kind;

constexpr int kChain = 4;
// A ladder ends where one node takes this many microseconds: the first figure once it has enough
// points to tell a rate from a fixed cost, and the second at once.
constexpr double kSlowEnough = 600, kTooSlow = 30'000;
constexpr size_t kEnoughPoints = 3;
// What a session does around a partition and a probe does not: it checks, binds and allocates.
constexpr double kAroundALaunch = 1;

template <class Call>
double time_once(Call call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

// Other programs can only add to a time, so the least counts, once other tries have come near it.
class Stopwatch {
 public:
  template <class Call>
  double time(Call call) {
    constexpr double kUsualBudget = 4'000, kFullBudget = 100'000;
    constexpr size_t kAgreeing = 3, kUsualTries = 20, kFullTries = 8;
    call();
    std::vector<double> times;
    for (double spent = 0;;) {
      const double taken = time_once(call);
      times.insert(std::ranges::upper_bound(times, taken), taken);
      spent += taken;
      const bool agree = times.size() >= kAgreeing && times[kAgreeing - 1] <= 1.08 * times[0] + 1;
      if (agree ? spent > kUsualBudget || times.size() >= kUsualTries
                : spent > kFullBudget && times.size() >= kFullTries) {
        ++(agree ? steady_ : unsteady_);
        return times[0];
      }
    }
  }

  bool was_disturbed() const { return 10 * unsteady_ > steady_; }

 private:
  int steady_ = 0, unsteady_ = 0;
};

// A byte that makes a small, normal float32 and a middling uint8.
constexpr int kFilling = 0x3a;

// A device is timed in the first of these that it takes.
enum class Form { exact, quantized, half };

// A graph to time.
class Probe {
 public:
  explicit Probe(Form form) : type_(form == Form::quantized ? DataType::uint8 : DataType::float32) {
    if (form == Form::half) model_.precision = Precision::half;
  }

  Graph graph;
  size_t main_node = 0;

  ValueId input(const Sizes& shape) {
    const ValueId id = graph.add({"x", type_, Dims(shape.begin(), shape.end())});
    graph.inputs.push_back({"x", id});
    return id;
  }
  ValueId weight(const Sizes& shape) {
    const size_t bytes = std::reduce(shape.begin(), shape.end(), size_of(type_), std::multiplies());
    const auto fill = [](size_t, size_t length, void* into) {
      std::memset(into, kFilling, length);
    };
    return graph.add(Value::of("w", type_, shape, std::make_shared<Constant>(bytes, fill)));
  }
  ValueId apply(std::string op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    Builder b(graph, model_);
    const auto convert = [&](const char* how, ValueId value) {
      if (type_ == DataType::float32) return value;
      return b.emit(how, {value, b.scalar(1.0 / 256, DataType::float32), b.scalar(0, type_)});
    };
    for (ValueId& id : inputs) id = convert("DequantizeLinear", id);
    main_node = graph.nodes.size();
    return convert("QuantizeLinear",
                   b.emit(std::move(op), std::move(inputs), std::move(attributes)));
  }
  void output(ValueId id) { graph.outputs.push_back({"y", id}); }

  void chain(int count, ValueId x, const std::string& op, std::vector<ValueId> others,
             const Attributes& attributes = {}) {
    for (others.insert(others.begin(), x); count-- > 0;) others[0] = apply(op, others, attributes);
    output(others[0]);
  }

 private:
  DataType type_;
  Node model_{.name = "probe", .origins = {0}};
};

struct Ladder {
  Kind kind;
  void (*build)(Probe& probe, const Sizes& size, int count);
  std::vector<Sizes> sizes;
};

void product(Probe& p, const Sizes& s, int count) {
  p.chain(count, p.input({s[0], s[1]}), "MatMul", {p.weight({s[1], s[2]})});
}

template <int64_t taps, bool depthwise>
void convolution(Probe& p, const Sizes& s, int count) {
  p.chain(count, p.input({s[0], s[1], s[2], s[2]}), "Conv",
          {p.weight({s[1], depthwise ? 1 : s[1], taps, taps})},
          {{"pads", Ints(4, taps / 2)}, {"group", depthwise ? s[1] : 1}});
}

void attention(Probe& p, const Sizes& s, int count) {
  const Sizes shape{s[0], s[1], 512};
  p.chain(count, p.input(shape), "yoke.Attention", {p.input(shape), p.input(shape)},
          {{"heads", int64_t{8}}});
}

// Side by side, since a chain would be fused.
void stream(Probe& p, const Sizes& s, int count) {
  while (count-- > 0) p.output(p.apply("Add", {p.input(s), p.input(s)}));
}

void rows(Probe& p, const Sizes& s, int count) { p.chain(count, p.input(s), "Softmax", {}); }

std::vector<Ladder> ladders() {
  const std::vector<Sizes> matrices{{1, 16}, {32, 256}, {512, 256}, {8192, 256}};
  return {
      {Kind::stream, stream, matrices},
      {Kind::rows, rows, matrices},
      {Kind::product,
       product,
       {{4, 32, 32}, {32, 128, 128}, {128, 384, 384}, {256, 1024, 1024}, {4096, 1024, 1024}}},
      {Kind::convolution,
       convolution<1, false>,
       {{1, 8, 4}, {1, 64, 14}, {1, 256, 14}, {1, 512, 28}, {16, 512, 28}}},
      {Kind::window,
       convolution<3, false>,
       {{1, 16, 10}, {1, 64, 14}, {1, 256, 14}, {4, 128, 28}, {32, 128, 28}}},
      {Kind::depthwise,
       convolution<3, true>,
       {{1, 16, 4}, {1, 384, 14}, {1, 144, 56}, {8, 144, 56}}},
      {Kind::attention, attention, {{1, 4}, {1, 32}, {1, 128}, {1, 512}, {32, 256}}},
      {Kind::weights, product, {{1, 64, 64}, {1, 256, 512}, {1, 1024, 2048}, {1, 4096, 4096}}},
  };
}

Tensor filled(DataType type, const Sizes& shape) {
  Tensor tensor = Tensor::uninitialized(type, shape);
  std::memset(tensor.data(), kFilling, tensor.bytes());
  return tensor;
}

// One probe on the device, with all that it reads and writes already there.
class Trial final : Device::Request {
 public:
  Trial(const std::shared_ptr<const Device>& device, const Graph& graph, const Subgraph& part)
      : device_(device),
        program_(device->compile(graph, part)),
        instance_(device->bind(program_, {})) {
    const auto place = [&](DataType type, const Sizes& shape) {
      return yoke_tensor{
          held_.emplace_back(upload(filled(type, shape), device)).state().buffer->memory.get(), 0};
    };
    for (const auto* list : {&part.inputs, &part.outputs}) {
      for (const ValueId id : *list) {
        const Value& value = graph.values[id];
        (list == &part.inputs ? inputs_ : outputs_)
            .push_back(place(value.type, static_values(value.dims()).value()));
      }
    }
    inputs = inputs_.data();
    scratch = place(DataType::uint8, {static_cast<int64_t>(instance_.scratch_bytes)});
  }

  void run() { device_->run(instance_, *this); }

 private:
  yoke_tensor output(size_t index, std::span<const int64_t> /*shape*/) override {
    return outputs_.at(index);
  }
  yoke_string keep_text(std::string_view /*text*/) override { throw Error("a probe has no text"); }

  std::shared_ptr<const Device> device_;
  Program program_;
  Instance instance_;
  std::vector<DeviceTensor> held_;
  std::vector<yoke_tensor> inputs_, outputs_;
};

class Meter {
 public:
  Meter(std::shared_ptr<const Device> device, uint64_t memory)
      : device_(std::move(device)), memory_(static_cast<double>(memory)) {}

  Profile run() {
    profile_.launch = Profile::nominal().launch;
    for (const Ladder& ladder : ladders()) {
      for (const Form form : {Form::exact, Form::quantized, Form::half}) {
        if (!profile_[ladder.kind].points.empty()) continue;
        attempt([&] { climb(ladder, form); });
        if (ladder.kind == Kind::product && !profile_[ladder.kind].points.empty()) products_ = form;
      }
    }
    profile_.is_narrow = products_ != Form::exact;
    attempt([&] { measure_wake(); });
    if (device_->has_own_memory()) attempt([&] { measure_links(); });
    profile_.complete();
    profile_.launch += kAroundALaunch;
    if (stopwatch_.was_disturbed()) profile_.doubts = 1;
    return profile_;
  }

 private:
  template <class Step>
  void attempt(Step step) {
    try {
      step();
    } catch (const DeviceFailure& failure) {
      if (failure.status != YOKE_OUT_OF_MEMORY && failure.status != YOKE_REFUSED)
        profile_.doubts = 1;
    } catch (const DeviceError&) {
      profile_.doubts = 1;
    }
  }

  // Null if the device refuses it, or has no room for it.
  std::unique_ptr<Trial> trial_of(const Probe& probe) {
    const Graph& graph = probe.graph;
    double bytes = 0;
    for (const Value& value : graph.values) bytes += bytes_of(value, sizes_);
    if (2 * bytes > memory_) return {};
    std::vector<size_t> nodes(graph.nodes.size());
    std::iota(nodes.begin(), nodes.end(), 0);
    for (const Answer& answer : device_->query(graph, nodes)) {
      if (!answer.refusal.empty()) return {};
    }
    return std::make_unique<Trial>(device_, graph,
                                   Subgraph::of(graph, nodes, graph.count_readers()));
  }

  std::optional<double> time(const Probe& probe) {
    const std::unique_ptr<Trial> trial = trial_of(probe);
    if (!trial) return {};
    return stopwatch_.time([&] { trial->run(); });
  }

  // The ladders run back to back, so that no worker ever sleeps. A partition that has waited for
  // another device is not so lucky. The product is large enough to be shared out.
  void measure_wake() {
    constexpr int kTries = 5;
    constexpr std::chrono::milliseconds kPause(2);
    Probe probe(products_);
    product(probe, {128, 384, 384}, 1);
    const Curve& curve = profile_[Kind::product];
    const double amount = work_of(probe.graph, probe.graph.nodes[probe.main_node], sizes_).amount;
    if (curve.points.empty() || curve(amount) > kTooSlow / kTries) return;
    const std::unique_ptr<Trial> trial = trial_of(probe);
    if (!trial) return;
    const auto run = [&] { trial->run(); };
    const double awake = stopwatch_.time(run);
    double asleep = INFINITY;
    for (int i = 0; i < kTries; ++i) {
      std::this_thread::sleep_for(kPause);
      asleep = std::min(asleep, time_once(run));
    }
    profile_.wake = std::max(asleep - awake, 0.0);
  }

  void climb(const Ladder& ladder, Form form) {
    constexpr double kLeastTime = 0.02;
    double& launch = profile_.launch;
    auto& points = profile_[ladder.kind].points;
    for (const Sizes& size : ladder.sizes) {
      Probe one(form);
      ladder.build(one, size, 1);
      const std::optional<double> single = time(one);
      if (!single) return;
      double amount = work_of(one.graph, one.graph.nodes[one.main_node], sizes_).amount;
      double each = *single - launch;
      if (ladder.kind == Kind::weights) {
        amount = static_cast<double>(size[1] * size[2] * sizeof(float));
      } else {
        Probe several(form);
        ladder.build(several, size, kChain);
        const std::optional<double> chained = time(several);
        if (!chained) return;
        each = std::min((*chained - *single) / (kChain - 1), *chained / kChain);
        if (points.empty()) {
          launches_.push_back(*single - std::clamp(each, 0.0, *single));
          std::ranges::sort(launches_);
          launch = launches_[(launches_.size() - 1) / 2];
        }
      }
      points.emplace_back(amount, std::max(each, kLeastTime));
      // Less work cannot take longer.
      for (auto& point : points) point.second = std::min(point.second, points.back().second);
      // A model's weights are read all in one run, so that curve must reach their size.
      const bool is_enough = points.size() >= kEnoughPoints && ladder.kind != Kind::weights;
      if (each > (is_enough ? kSlowEnough : kTooSlow)) return;
    }
  }

  void measure_links() {
    constexpr size_t kFew = 256;
    const auto many = static_cast<size_t>(std::clamp(memory_ / 4, 2.0 * kFew, 2e6));
    Tensor host = filled(DataType::uint8, {static_cast<int64_t>(many)});
    const Handle buffer = device_->alloc(many);
    for (const int32_t direction : {YOKE_TO_DEVICE, YOKE_TO_HOST}) {
      const auto copying = [&](size_t bytes) {
        return stopwatch_.time([&] {
          device_->copy(direction, {buffer.get(), 0}, host.data(), bytes);
        });
      };
      Link& link = direction == YOKE_TO_DEVICE ? profile_.upload : profile_.download;
      link.latency = copying(kFew);
      link.per_byte = std::max(copying(many) - link.latency, 0.0) / static_cast<double>(many);
    }
  }

  std::shared_ptr<const Device> device_;
  double memory_;
  Evaluator sizes_{Ints()};
  Stopwatch stopwatch_;
  std::vector<double> launches_;  // as each kind of work has it
  Form products_ = Form::exact;
  Profile profile_;
};

}  // namespace

Profile measure(const std::shared_ptr<const Device>& device, uint64_t memory) {
  const Probing probing;
  return Meter(device, memory).run();
}

}  // namespace yoke
