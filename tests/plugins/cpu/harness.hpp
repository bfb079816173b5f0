// What the kernel tests share: every variant that the machine can run, a team, and comparisons.
#pragma once

#include <gtest/gtest.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <random>
#include <vector>

#include "kernels/cpu.hpp"
#include "kernels/packing.hpp"
#include "kernels/team.hpp"

namespace yoke::cpu {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

inline constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

// Errors are relative above 1 and absolute below it. NaNs and infinities must match.
inline testing::AssertionResult is_close(const Floats& given, const Doubles& expected,
                                         double tolerance = 1e-5) {
  if (given.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < given.size(); ++i) {
    const double x = given[i], y = expected[i];
    if (x == static_cast<float>(y) || (std::isnan(x) && std::isnan(y))) continue;
    if (std::isfinite(y) && std::abs(x - y) <= tolerance * std::max(1.0, std::abs(y))) continue;
    return testing::AssertionFailure() << "element " << i << " is " << x << ", not " << y;
  }
  return testing::AssertionSuccess();
}

class KernelTest : public testing::TestWithParam<Cpu> {
 protected:
  static constexpr int kThreads = 3;  // an odd number, so that shares are uneven

  const Cpu& cpu() const { return GetParam(); }
  const Variant& simd() const { return cpu().simd; }

  Floats random(int64_t count, float size = 1) {
    Floats values(count);
    for (float& x : values) x = std::uniform_real_distribution<float>(-size, size)(engine_);
    return values;
  }

  // Results start as NaN, so that an element that is not written is noticed.
  static Floats unwritten(int64_t count) { return Floats(count, kNotANumber); }

  template <class T>
  std::vector<T> integers(int64_t count, int low, int high) {
    std::vector<T> values(count);
    for (T& x : values) x = static_cast<T>(std::uniform_int_distribution(low, high)(engine_));
    return values;
  }

  template <class T = float>
  Floats packed(const Packing& packing, const std::vector<T>& source) const {
    Floats panels(packing.floats(simd()), std::same_as<T, float> ? kNotANumber : 0);
    for (int64_t i = 0; i < packing.pieces(); ++i) {
      packing.pack(simd(), i, source.data() + packing.source_of(i).begin, panels.data());
    }
    return panels;
  }

  // Calls work(team) with a team that already counts its run as long enough for threads.
  template <class Work>
  void with_team(Work work) const {
    Team team(kThreads);
    static tbb::task_arena arena(kThreads);
    arena.execute([&] {
      team.lead([&] {
        team.threads_for(1'000'000);
        work(team);
      });
    });
  }

 private:
  std::mt19937 engine_;
};

inline void PrintTo(const Cpu& cpu, std::ostream* out) { *out << cpu.isa; }

// The first of those that share their float32 routines.
inline std::vector<Cpu> distinct_variants() {
  std::vector<Cpu> cpus;
  for (const Cpu& cpu : available_cpus()) {
    if (cpus.empty() || &cpus.back().simd != &cpu.simd) cpus.push_back(cpu);
  }
  return cpus;
}

#define YOKE_FOR_EACH(Suite, cpus) \
  using Suite = KernelTest;        \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(cpus))
#define YOKE_FOR_EACH_VARIANT(Suite) YOKE_FOR_EACH(Suite, distinct_variants())
#define YOKE_FOR_EACH_CPU(Suite) YOKE_FOR_EACH(Suite, available_cpus())

}  // namespace yoke::cpu
