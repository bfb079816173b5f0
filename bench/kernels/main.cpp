// Times the CPU plugin's kernels on sizes that are typical of real models.
#include <functional>
#include <string>

#include "kernels/attention.hpp"
#include "kernels/convolution.hpp"
#include "kernels/lstm.hpp"
#include "kernels/product.hpp"
#include "measure.hpp"

namespace yoke::cpu::bench {
namespace {

using benchmark::State;

double bytes_of(int64_t floats) { return static_cast<double>(floats) * sizeof(float); }

template <Form kForm>
void product(State& state) {
  const int64_t rows = state.range(0), columns = state.range(1), depth = state.range(2);
  const Packing packing{
      .depth = depth, .columns = columns, .panels = {kForm, kForm >= Form::bytes ? 32 : 0}};
  const int64_t words = packing.left_words();
  const Floats a(rows * words), b(packing.floats(cpu().simd)), c(rows * columns);
  if constexpr (kForm == Form::squeezed) {  // whose speed depends on the weights
    const Floats weights(depth * columns);
    for (int64_t i = 0; i < packing.pieces(); ++i)
      packing.pack(cpu().simd, i, weights.data() + packing.source_of(i).begin, b.data());
  }
  Product p{{a.data(), words, words}, b.data(), rows, columns, {c.data(), columns}};
  p.panels = packing.panels;
  measure(state, {2.0 * rows * columns * depth, bytes_of(p.b_words()), kForm},
          [&](Team& team) { multiply(cpu(), team, p); });
}

Window square_window(int64_t size, int64_t channels, int64_t kernel, int64_t stride) {
  const int64_t pad = kernel / 2, output = (size + 2 * pad - kernel) / stride + 1;
  const sdk::WindowAxis axis{size, output, kernel, stride, 1, pad, pad};
  return {1, channels, axis, axis};
}

void convolve(State& state, const Window& w, int64_t features, int64_t groups,
              std::optional<Winograd::Kept> winograd = {}, Form form = Form::f32) {
  const Filter filter{groups, features, w.channels / groups, w.y.kernel * w.x.kernel, winograd,
                      false,  form};
  const Format format = Panels{form}.left();
  const Convolution convolution(cpu(), w, filter, {.format = format});
  const int64_t inputs = w.y.input * w.x.input * w.channels;
  const int64_t outputs = w.y.output * w.x.output * features;
  const Floats in(inputs), out(outputs), bias(features);
  const Floats weights(filter.packing().floats(cpu().simd));
  const Floats workspace(convolution.workspace_floats(thread_count()));
  const Epilogue relu{out.data(), features, nullptr, bias.data(), nullptr, 0, {.low = 0}, {format}};
  const Work work{2.0 * outputs * filter.group_channels * filter.taps,
                  bytes_of((inputs + outputs) / per_word(format)), form};
  measure(state, work, [&](Team& team) {
    convolution.run(cpu(), team, in.data(), {weights.data(), relu}, workspace.data());
  });
}

template <Form kForm>
void convolution(State& s) {
  convolve(s, square_window(s.range(0), s.range(1), s.range(3), s.range(4)), s.range(2), 1, {},
           kForm);
}

// It is credited with the direct form's work, so it can pass the roof.
void winograd(State& s) {
  convolve(s, square_window(s.range(0), s.range(1), 3, 1), s.range(2), 1,
           s.range(3) != 0 ? Winograd::Kept{Scheme()} : Winograd::Kept());
}

void winograd_of_signal(State& s) {
  const int64_t length = s.range(0), channels = s.range(1), kernel = s.range(2);
  convolve(s, {1, channels, {length, length, kernel, 1, 1, kernel / 2}}, channels, 1,
           Winograd::Kept{Scheme{{kernel, s.range(3)}, {1, 1}}});
}

void depthwise(State& s) {
  convolve(s, square_window(s.range(0), s.range(1), s.range(2), s.range(3)), s.range(1),
           s.range(1));
}

void max_pool(State& state) {
  const Window w = square_window(state.range(0), state.range(1), 3, 2);
  const int64_t inputs = w.y.input * w.x.input * w.channels;
  const int64_t outputs = w.y.output * w.x.output * w.channels;
  const Floats in(inputs), out(outputs);
  measure(state, {0, bytes_of(inputs + outputs)}, [&](Team& team) {
    team.split(w.y.output, inputs / w.y.output,
               [&](Range r) { cpu().simd.pool(w, Pooling::max, in.data(), out.data(), r); });
  });
}

void attention(State& state) {
  const int64_t tokens = state.range(0), heads = state.range(1), depth = state.range(2);
  const Attention a{1, heads, tokens, tokens, depth, depth, {}, 1, 1, true};
  const int64_t size = tokens * heads * depth;
  const Floats q(size), k(size), v(size), mask(tokens), out(size);
  const Floats workspace(a.workspace_floats(cpu(), thread_count()));
  measure(state, {4.0 * tokens * size, bytes_of(4 * size)}, [&](Team& team) {
    a.run(cpu(), team, {q.data(), k.data(), v.data(), mask.data(), out.data()}, workspace.data());
  });
}

void lstm(State& state) {
  const Lstm l{state.range(0), state.range(1), state.range(2), state.range(2)};
  const int64_t size = l.steps * l.batch * l.hidden;
  const Floats x(size), y(size), workspace(l.workspace_floats());
  const Floats w(l.w_packing().floats(cpu().simd)), r(l.r_packing().floats(cpu().simd));
  measure(state, {16.0 * size * l.hidden}, [&](Team& team) {
    l.run(cpu(), team, {.x = x.data(), .w = w.data(), .r = r.data(), .y = y.data()},
          workspace.data());
  });
}

constexpr int64_t kRows = 512, kColumns = 384;

// Times body(in, out, rows) on bands of a matrix.
void add_rowwise(const std::string& name, std::function<void(const float*, float*, int64_t)> body) {
  benchmark::RegisterBenchmark(name.c_str(), [body = std::move(body)](State& state) {
    const Floats in(kRows * kColumns), out(kRows * kColumns);
    std::for_each_n(in.data(), kRows * kColumns, [](float& x) { x += 1; });
    measure(state, {0, bytes_of(2 * kRows * kColumns)}, [&](Team& team) {
      team.split(kRows, kColumns, [&](Range r) {
        body(in.data() + r.begin * kColumns, out.data() + r.begin * kColumns, r.size());
      });
    });
  });
}

void register_rowwise() {
  const Variant& simd = cpu().simd;
  add_rowwise("softmax", [&](const float* in, float* out, int64_t rows) {
    simd.softmax(in, out, rows, kColumns);
  });
  add_rowwise("layer_norm", [&](const float* in, float* out, int64_t rows) {
    simd.layer_norm({kColumns, in, in, 1e-5F}, in, out, rows);
  });
  add_rowwise("reduce/rows", [&](const float* in, float* out, int64_t rows) {
    simd.reduce_rows(Reduction::mean, in, rows, kColumns, out);
  });
  add_rowwise("reduce/columns", [&](const float* in, float* out, int64_t rows) {
    simd.reduce_columns(Reduction::mean, in, rows, kColumns, kColumns, out);
  });
  add_rowwise("pack/transposed", [&](const float* in, float* out, int64_t rows) {
    pack(simd, {in, 1, rows}, rows, kColumns, out);
  });
  for (const NamedMap& entry : simd.maps) {
    add_rowwise("map/" + std::string(entry.name), [&](const float* in, float* out, int64_t rows) {
      entry.map({1, rows * kColumns, out, 0, {{in}, {in}}, {0.5F, 2}});
    });
  }
}

void add(const std::string& name, void (*kernel)(State&), const std::vector<std::string>& arguments,
         const std::vector<std::vector<int64_t>>& sizes) {
  auto* family = benchmark::RegisterBenchmark(name.c_str(), kernel)->ArgNames(arguments);
  for (const auto& size : sizes) family->Args(size);
}

template <Form kForm>
void register_products(const std::string& form) {
  if (!cpu().has(kForm)) return;
  add("product/" + form, product<kForm>, {"rows", "columns", "depth"},
      {{1, 1000, 2048},
       {16, 1536, 384},
       {128, 384, 384},
       {128, 1536, 384},
       {128, 384, 1536},
       {128, 768, 3072},
       {3136, 96, 384},
       {1024, 1024, 1024}});
  if (kForm == Form::squeezed || kForm >= Form::bytes) return;
  add("convolution/" + form, convolution<kForm>, {"size", "in", "out", "kernel", "stride"},
      {{224, 3, 64, 7, 2},
       {112, 16, 96, 1, 1},
       {56, 64, 256, 1, 1},
       {56, 256, 64, 1, 1},
       {14, 1024, 256, 1, 1},
       {7, 512, 2048, 1, 1},
       {56, 128, 128, 3, 2},
       {56, 64, 64, 3, 1},
       {28, 128, 128, 3, 1},
       {14, 256, 256, 3, 1},
       {7, 512, 512, 3, 1}});
}

void register_kernels() {
  register_products<Form::f32>("f32");
  register_products<Form::squeezed>("squeezed");
  register_products<Form::bf16>("bf16");
  register_products<Form::int8>("int8");
  register_products<Form::bytes>("bytes");
  register_products<Form::nibbles>("nibbles");
  add("winograd", winograd, {"size", "in", "out", "points"},
      {{55, 16, 64, 1}, {56, 64, 64, 1}, {28, 128, 128, 1}, {14, 256, 256, 0}, {7, 512, 512, 0}});
  add("winograd_of_signal", winograd_of_signal, {"length", "channels", "kernel", "part"},
      {{16000, 32, 3, 3}, {2000, 128, 7, 4}, {250, 256, 5, 5}});
  add("depthwise", depthwise, {"size", "channels", "kernel", "stride"},
      {{112, 32, 3, 1},
       {112, 96, 3, 2},
       {14, 576, 3, 1},
       {14, 672, 5, 1},
       {56, 96, 7, 1},
       {14, 384, 7, 1}});
  add("max_pool", max_pool, {"size", "channels"}, {{112, 64}});
  add("attention", attention, {"tokens", "heads", "depth"},
      {{16, 12, 32}, {128, 12, 32}, {512, 12, 64}});
  add("lstm", lstm, {"steps", "batch", "units"}, {{100, 1, 256}, {100, 16, 256}});
  register_rowwise();
}

}  // namespace
}  // namespace yoke::cpu::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::SetDefaultTimeUnit(benchmark::kMicrosecond);
  benchmark::AddCustomContext("isa", std::string(yoke::cpu::bench::cpu().isa));
  yoke::cpu::bench::register_roofs();
  yoke::cpu::bench::register_kernels();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
} catch (const std::exception& error) {
  std::fprintf(stderr, "yoke_bench: %s\n", error.what());
  return 1;
}
