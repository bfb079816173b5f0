// Adds one tap after another to the result, a panel and a band of lines at a time.
#include "tapwise.hpp"

#include "product.hpp"

namespace yoke::cpu {
namespace {

int64_t input_of(const sdk::WindowAxis& axis, int64_t output, int64_t tap) {
  return output * axis.stride - axis.before + tap * axis.dilation;
}

// The outputs for which a tap lies in the input.
Range outputs_of(const sdk::WindowAxis& axis, int64_t tap) {
  const auto reaching = [&](int64_t input) {
    const int64_t distance = std::max<int64_t>(input - input_of(axis, 0, tap), 0);
    return std::min(divide_up(distance, axis.stride), axis.output);
  };
  return {reaching(0), reaching(axis.input)};
}

double share_along(const sdk::WindowAxis& axis) {
  int64_t inside = 0;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) inside += outputs_of(axis, tap).size();
  return static_cast<double>(inside) / static_cast<double>(axis.kernel * axis.output);
}

// `panel` is `width` columns wide, and `e` begins at its first.
void run_piece(const Cpu& cpu, const Window& w, const float* in, const float* panel, int64_t width,
               Range lines, const Epilogue& e) {
  const int64_t stride = round_up(width, cpu.simd.lanes);
  // Products of no depth apply what comes before the taps and what comes after them.
  const auto apply = [&](const Epilogue& part) {
    multiply(
        cpu,
        {{in}, panel, lines.size() * w.x.output, width, part.from(lines.begin * w.x.output, 0)});
  };
  apply({e.out, e.out_stride, nullptr, e.bias, e.residual, e.residual_stride});
  const Epilogue add{e.out, e.out_stride, e.scale, nullptr, e.out, e.out_stride};

  for (int64_t tap = 0; tap < w.y.kernel * w.x.kernel; ++tap) {
    const int64_t ky = tap / w.x.kernel, kx = tap % w.x.kernel;
    const Range ys = outputs_of(w.y, ky), xs = outputs_of(w.x, kx);
    // How many lines before this one, through all images, have the tap in the input.
    const auto before = [&](int64_t line) {
      return line / w.y.output * ys.size() + std::clamp(line % w.y.output, ys.begin, ys.end);
    };
    const int64_t reached = before(lines.end) - before(lines.begin);
    for (int64_t first = 0; first < w.channels && xs.size() > 0; first += max_depth(cpu)) {
      const int64_t depth = std::min(max_depth(cpu), w.channels - first);
      const float* slice = panel + (tap * w.channels + first) * stride;
      for (int64_t line = lines.begin, count = 1, done = 0; line < lines.end; line += count) {
        const int64_t y = line % w.y.output;
        // The results of whole lines are contiguous, so one product takes them all.
        const bool is_inside = y >= ys.begin && y < ys.end;
        count = is_inside && xs.size() == w.x.output ? std::min(ys.end - y, lines.end - line) : 1;
        if (!is_inside) continue;
        const int64_t row = line / w.y.output * w.y.input + input_of(w.y, y, ky);
        const int64_t pixel = row * w.x.input + input_of(w.x, xs.begin, kx);
        const Rows windows{.data = in + pixel * w.channels + first,
                           .length = depth,
                           .x_stride = w.x.stride * w.channels,
                           .y_stride = w.y.stride * w.x.input * w.channels,
                           .width = xs.size(),
                           .height = count};
        const auto fetched = [&](int64_t so_many) { return depth * stride * so_many / reached; };
        const float* next = slice + depth * stride;
        multiply(cpu, {windows,
                       slice,
                       count * xs.size(),
                       width,
                       add.from(line * w.x.output + xs.begin, 0),
                       {next + fetched(done), next + fetched(done + count)}});
        done += count;
      }
    }
  }
  apply({e.out, e.out_stride, nullptr, nullptr, e.out, e.out_stride, e.activation});
}

}  // namespace

double share_inside(const Window& w) { return share_along(w.y) * share_along(w.x); }

bool tapwise_pays(const Cpu& cpu, const Window& w) {
  // Each product must be deep and wide enough to repay its trip through the result.
  constexpr int64_t kLeastDepth = 32, kDeep = 256;
  const double most_inside = w.channels >= kDeep ? 0.85 : 0.8;
  return w.channels >= kLeastDepth && w.x.output >= cpu.simd.tile_rows &&
         share_inside(w) < most_inside;
}

void convolve_tapwise(const Cpu& cpu, Team& team, const Window& w, int64_t features,
                      const float* in, const float* weights, const Epilogue& epilogue) {
  const int64_t depth = w.y.kernel * w.x.kernel * w.channels, lines = w.images * w.y.output;
  const int64_t panel = cpu.simd.panel, panels = divide_up(features, panel);
  const int threads = team.threads_for(product_cycles(cpu, lines * w.x.output, features, depth));
  // A band's sums take a quarter of the cache.
  const int64_t fitting = divide_up(lines * w.x.output * panel, cpu.cache_floats / 4);
  // Threads that share a single band by its panels read each weight once between them.
  const bool by_panels = fitting == 1 && (panels % threads == 0 || panels >= 4 * threads);
  const int64_t bands = by_panels ? 1 : std::min(round_up(fitting, threads), lines);
  team.run(threads, bands * panels, [&](int64_t piece, int) {
    const int64_t column = piece % panels * panel;
    run_piece(cpu, w, in, weights + column * depth, std::min(panel, features - column),
              part_of(lines, bands, piece / panels), epilogue.from(0, column));
  });
}

}  // namespace yoke::cpu
