// Measures the roofs, and kernels against them.
#include "measure.hpp"

#include <sys/mman.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <yoke_sdk/arena.hpp>

namespace yoke::cpu::bench {
namespace {

using Line = std::array<uint64_t, 8>;
constexpr int64_t kLargestMiB = 512;

void with_team(Borrowed<Team&> work) {
  static tbb::task_arena arena(thread_count());
  Team team(thread_count());
  arena.execute([&] { team.lead([&] { work(team); }); });
}

double seconds_of(Borrowed<> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Each probe returns the work that it did.
double multiply_add(Team& team, Form form) {
  constexpr int64_t kRounds = 200'000;
  std::atomic<double> flops = 0;
  team.run(team.size(), team.size(), [&](int64_t, int) { flops += cpu()[form].spin(kRounds); });
  return flops;
}

// Reads the lines as several streams, each with a load instruction of its own, since a core's
// prefetchers follow those faster than one. One word brings its whole line. Gives the number read.
template <int64_t kStreams, int64_t kAhead>
int64_t read_lines(const Line* lines, int64_t count) {
  // Odd, to spread the streams over the cache's sets.
  const int64_t length = ((count - kAhead) / kStreams - 1) | 1;
  uint64_t all = 0;
  for (const Line* line = lines; line < lines + length; ++line) {
#pragma GCC unroll 8
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      if (kAhead > 0) __builtin_prefetch(line + stream * length + kAhead);
      all ^= line[stream * length].front();
    }
  }
  [[maybe_unused]] const volatile uint64_t used = all;
  return kStreams * length;
}

// Processors differ in which of these is the fastest.
constexpr std::array kReaders{read_lines<4, 0>, read_lines<4, 16>, read_lines<8, 0>,
                              read_lines<8, 16>};

// Memory like that of a model's weights: in huge pages, each of which has been written.
const Line* weights() {
  static const auto memory = [] {
    constexpr size_t kHugePage = 2 << 20, kBytes = kLargestMiB << 20;
    std::unique_ptr<void, void (*)(void*)> pages(std::aligned_alloc(kHugePage, kBytes), std::free);
    if (pages == nullptr) throw std::bad_alloc();
    madvise(pages.get(), kBytes, MADV_HUGEPAGE);
    auto* words = static_cast<uint64_t*>(pages.get());
    std::iota(words, words + kBytes / sizeof(uint64_t), uint64_t{0});  // so that none can be merged
    return pages;
  }();
  return static_cast<const Line*>(memory.get());
}

double read_memory(Team& team, int64_t mebibytes, size_t turn) {
  const int64_t count = (mebibytes << 20) / static_cast<int64_t>(sizeof(Line));
  const Line* lines = weights();
  std::atomic<int64_t> read = 0;
  team.run(team.size(), team.size(), [&](int64_t piece, int) {
    const Range part = part_of(count, team.size(), piece);
    read += kReaders[turn % kReaders.size()](lines + part.begin, part.size());
  });
  return static_cast<double>(read) * sizeof(Line);
}

// A roof is the best that a probe does, since interference can only slow it.
double best_rate(const std::function<double(Team&)>& probe, int tries) {
  double best = 0;
  with_team([&](Team& team) {
    for (int i = 0; i < tries; ++i) {
      double work = 0;
      const double seconds = seconds_of([&] { work = probe(team); });
      best = std::max(best, work / seconds);
    }
  });
  return best;
}

double flops_roof(Form form) {
  static std::array<double, kForms> roofs{};
  if (!cpu().has(form) || cpu()[form].spin == nullptr) form = Form::f32;
  double& roof = roofs[static_cast<int>(form)];
  if (roof == 0) roof = best_rate([=](Team& team) { return multiply_add(team, form); }, 200);
  return roof;
}

// For reading so much again and again, as a decoder reads its weights. The last-level cache keeps
// a part of it, so the smaller it is, the higher its roof.
double reading_roof(int64_t mebibytes) {
  constexpr int64_t kTotalMiB = 32 << 10;  // enough to outlast a spell of interference
  size_t turn = 0;
  return best_rate([&](Team& team) { return read_memory(team, mebibytes, turn++); },
                   static_cast<int>(kTotalMiB / mebibytes));
}

double bytes_roof() {
  static const double roof = reading_roof(kLargestMiB);
  return roof;
}

void register_roof(const std::string& name, const char* counter,
                   const std::function<double()>& roof) {
  const std::string full = "roof/" + name + "/threads:" + std::to_string(thread_count());
  benchmark::RegisterBenchmark(full.c_str(), [=](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) state.counters[counter] = roof();
  })->Iterations(1);
}

}  // namespace

int thread_count() {
  const char* given = std::getenv("YOKE_BENCH_THREADS");
  return given == nullptr ? tbb::info::default_concurrency() : std::max(std::stoi(given), 1);
}

const Cpu& cpu() {
  const char* given = std::getenv("YOKE_BENCH_ISA");
  static const Cpu chosen = choose_cpu(given == nullptr ? "auto" : given);
  return chosen;
}

Floats::Floats(int64_t count)
    : data_(static_cast<float*>(
                std::aligned_alloc(sdk::kAlignment, sdk::aligned(count * sizeof(float)))),
            std::free) {
  constexpr int64_t kDistinct = 4099;
  std::minstd_rand engine;
  for (int64_t i = 0; i < count; ++i) {
    data()[i] =
        i < kDistinct ? std::uniform_real_distribution(-0.1F, 0.1F)(engine) : data()[i - kDistinct];
  }
}

void measure(benchmark::State& state, Work work, Borrowed<Team&> kernel) {
  const double at_roof = std::max(work.flops / flops_roof(work.form), work.bytes / bytes_roof());
  double seconds = 0;
  with_team([&](Team& team) {
    seconds = seconds_of([&] {
      for ([[maybe_unused]] auto iteration : state) kernel(team);
    });
  });
  const double calls_per_second = static_cast<double>(state.iterations()) / seconds;
  state.counters["flops"] = work.flops * calls_per_second;
  state.counters["bytes_per_second"] = work.bytes * calls_per_second;
  state.counters["roof"] = at_roof * calls_per_second;
}

void register_roofs() {
  register_roof("fma", "flops", [] { return flops_roof(Form::f32); });
  register_roof("bf16", "flops", [] { return flops_roof(Form::bf16); });
  register_roof("int8", "flops", [] { return flops_roof(Form::int8); });
  const char* given = std::getenv("YOKE_BENCH_MIB");
  const int64_t size =
      given == nullptr ? kLargestMiB : std::clamp<int64_t>(std::stoi(given), 1, kLargestMiB);
  register_roof("memory", "bytes_per_second", [size] { return reading_roof(size); });
}

}  // namespace yoke::cpu::bench
