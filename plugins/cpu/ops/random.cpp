// yoke.Random. Each node has one series of numbers, which the runs of all threads draw from in
// turn.
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>
#include <numbers>
#include <random>

#include "operators.hpp"

namespace yoke::cpu {
namespace {

// A forked child takes it from its parent's holder: a series that is half advanced is still one.
class ProcessLock {
 public:
  void lock() {
    for (const pid_t self = getpid(); holder_.exchange(self) == self;) holder_.wait(self);
  }
  void unlock() {
    holder_ = 0;
    holder_.notify_all();
  }

 private:
  std::atomic<pid_t> holder_ = 0;
};

// The standard fixes the engine's numbers but not its distributions', so those are written out. The
// uniform float64 series of a whole seed is also that of NumPy's RandomState.
class Series {
 public:
  explicit Series(uint32_t seed) : engine_(seed) {}

  template <class T>
  void fill(T* out, int64_t count, bool normal) {
    const std::lock_guard lock(mutex_);
    if (!normal) {
      std::generate_n(out, count, [this] { return uniform<T>(); });
      return;
    }
    for (int64_t i = 0; i < count; i += 2) {  // Box and Muller's pairs
      const T radius = std::sqrt(-2 * std::log(1 - uniform<T>()));
      const T angle = 2 * std::numbers::pi_v<T> * uniform<T>();
      out[i] = radius * std::cos(angle);
      if (i + 1 < count) out[i + 1] = radius * std::sin(angle);
    }
  }

 private:
  // In [0, 1), with as many random bits as T holds.
  template <class T>
  T uniform() {
    if constexpr (std::same_as<T, float>) {
      return static_cast<float>(engine_() >> 8) * 0x1p-24F;
    } else {
      const auto high = static_cast<double>(engine_() >> 5);
      return high * 0x1p-27 + static_cast<double>(engine_() >> 6) * 0x1p-53;
    }
  }

  ProcessLock mutex_;
  std::mt19937 engine_;
};

uint32_t seed_of(const Node& node) {
  if (!node.has("seed")) return std::random_device()();
  const float seed = node.real("seed");
  const bool is_whole = seed >= 0 && seed < 0x1p32F && seed == std::floor(seed);
  return is_whole ? static_cast<uint32_t>(seed) : std::bit_cast<uint32_t>(seed);
}

void lower_random(Builder& builder, const Node& node) {
  const Tensor out = builder.write(node.output());
  const bool normal = node.integer("normal") != 0;
  const auto series = std::make_shared<Series>(seed_of(node));
  builder.emit({}, {out}, [=](const Binding& at) -> Task {
    return [=, count = at.count(out)](const Frame& f) {
      if (out.type == YOKE_FLOAT32) return series->fill(f.data(out), count, normal);
      series->fill(f.data<double>(out), count, normal);
    };
  });
}

constexpr Operator kOperators[] = {{"yoke.Random", any_type, lower_random}};

}  // namespace

Operators random_operators() { return kOperators; }

}  // namespace yoke::cpu
