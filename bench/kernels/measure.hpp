// Times a kernel on the benchmark's threads, and relates its rate to the machine's roofs.
#pragma once

#include <benchmark/benchmark.h>

#include <memory>

#include "kernels/cpu.hpp"
#include "kernels/team.hpp"

namespace yoke::cpu::bench {

// YOKE_BENCH_THREADS, or all that the process may use.
int thread_count();

// The variant that YOKE_BENCH_ISA names, or the best.
const Cpu& cpu();

// Floats of ordinary size, aligned as the plugin's buffers are.
class Floats {
 public:
  explicit Floats(int64_t count);
  float* data() const { return data_.get(); }

 private:
  std::unique_ptr<float, void (*)(void*)> data_;
};

// The necessary work of one call. Its time at the roof is the longer of what the two would take.
struct Work {
  double flops = 0, bytes = 0;
  Form form = Form::f32;  // whose roof of arithmetic counts
};

// Reports `flops`, `bytes_per_second` and `roof`, the share of the roof that was reached. Data that
// stays in a cache can pass the roof of memory.
void measure(benchmark::State& state, Work work, Borrowed<Team&> kernel);

void register_roofs();

}  // namespace yoke::cpu::bench
