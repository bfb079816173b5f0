// Turns a convolution into a matrix product without copying its windows.
#include "convolution.hpp"

#include "product.hpp"
#include "tapwise.hpp"

namespace yoke::cpu {

namespace {

// Takes as many channels at a time as keep a window's lines in the first-level cache.
void convolve_depthwise(const Cpu& cpu, const Window& w, int64_t turns, const float* in,
                        const float* weights, const Epilogue& epilogue, Range lines) {
  int64_t most = w.channels;
  if (lines.size() > 1 && w.y.kernel > w.y.stride) {
    const int64_t fitting = cpu.near_floats * 2 / 3 / std::max<int64_t>(w.y.kernel * w.x.input, 1);
    most = std::max<int64_t>(fitting / kLineFloats, 3) * kLineFloats;
  }
  for (int64_t first = 0; first < w.channels; first += most) {
    cpu.simd.depthwise(w, turns, in, weights, epilogue, lines,
                       {first, std::min(first + most, w.channels)});
  }
}

}  // namespace

Packing Filter::packing() const {
  if (is_depthwise())
    return {.depth = group_channels * taps, .columns = features, .transposed = true};
  return {groups,
          group_channels * taps,
          features / groups,
          true,
          taps,
          winograd ? winograd->points : std::nullopt,
          {form}};
}

// In each turn, a channel's lane holds the sum of the feature that it will have reached at the end.
std::vector<float> Filter::in_turns(const Variant& simd, std::span<const float> weights) const {
  const int64_t n = group_channels;
  std::vector<float> rows(weights.size()), panels(packing().floats(simd));
  for (int64_t channel = 0; channel < features; ++channel) {
    for (int64_t turn = 0; turn < n; ++turn) {
      const int64_t feature = channel / n * n + (channel + n - 1 - turn) % n;
      std::copy_n(&weights[(feature * n + channel % n) * taps], taps,
                  &rows[(channel * n + turn) * taps]);
    }
  }
  pack(simd, {rows.data(), 1, n * taps}, n * taps, features, panels.data());
  return panels;
}

Convolution::Convolution(const Cpu& cpu, const Window& window, const Filter& filter, Source source,
                         const sdk::WindowAxis& z, bool is_plain)
    : filter_(filter), frame_(window, z, source, Panels{filter.form}.left()) {
  tapwise_ = filter.groups == 1 && filter.form == Form::f32 && is_plain && !source.planar &&
             !is_volume() && z.input == 1 && tapwise_pays(cpu, window);
  framed_ = !filter.is_depthwise() && !tapwise_ && frame_.is_needed();
  if (filter.winograd) {
    const Winograd winograd(cpu, window, filter.groups, filter.features, *filter.winograd);
    if (filter.winograd->points || winograd.pays(cpu)) winograd_ = winograd;
  }
  // Neighbouring taps that are contiguous in memory make one run.
  const sdk::WindowAxis &y = window.y, &x = window.x, &inner = frame_.width == 1 ? y : x;
  const int64_t merged = filter.groups == 1 && inner.dilation == 1 ? inner.kernel : 1;
  run_length_ = merged * frame_.pixel_words / filter.groups;
  if (winograd_ || filter.is_depthwise()) return;
  for (int64_t tap = 0; tap < filter.taps; tap += merged) {
    const int64_t line = tap / x.kernel / y.kernel * z.dilation * frame_.height +
                         tap / x.kernel % y.kernel * y.dilation;
    runs_.push_back((line * frame_.width + tap % x.kernel * x.dilation) * frame_.pixel_words);
  }
}

int64_t Convolution::workspace_floats(int threads) const {
  const Window& w = frame_.window;
  if (winograd_) return winograd_->workspace_floats(threads);
  if (repeats_channels()) return w.images * w.y.input * w.x.input * filter_.features;
  return framed_ ? frame_.lines().count() * frame_.lines().out_floats : 0;
}

void Convolution::run(const Cpu& cpu, Team& team, const float* in, const Terms& terms,
                      float* workspace) const {
  const float* weights = terms.weights;
  const Epilogue& epilogue = terms.epilogue;
  if (filter_.is_depthwise()) return run_depthwise(cpu, team, in, weights, epilogue, workspace);
  if (winograd_) return winograd_->run(cpu, team, in, weights, epilogue, workspace);
  if (tapwise_)
    return convolve_tapwise(cpu, team, frame_.window, filter_.features, in, weights, epilogue);
  if (framed_) {
    const Lines lines = frame_.lines();
    team.split(lines.count(), lines.cycles,
               [&](Range own) { frame_.copy(cpu, in, terms.offsets.a_zero, workspace, own); });
    in = workspace;
  }
  multiply(cpu, team, product(cpu, in, terms, 0),
           filter_.groups * (is_volume() ? frame_.window.images : 1),
           [&](int64_t i, Product& p) { p = product(cpu, in, terms, i); });
}

// There is one for each group and, since rows lie on a grid of only three axes, each volume.
Product Convolution::product(const Cpu& cpu, const float* in, const Terms& terms,
                             int64_t index) const {
  const Window& w = frame_.window;
  const Packing packing = filter_.packing();
  const int64_t group = index % filter_.groups, volume = index / filter_.groups;
  const int64_t pixel = frame_.pixel_words, plane = frame_.height * frame_.width * pixel;
  const int64_t rows = (is_volume() ? frame_.z.output : w.images) * w.y.output * w.x.output;
  Offsets offsets = terms.offsets;
  if (offsets.b_zeros != nullptr) offsets.b_zeros += group * packing.columns;
  // Windows that are evenly spaced throughout are one line, which is quicker to walk.
  const bool is_even = !is_volume() && w.x.output * w.x.stride == w.y.stride * frame_.width &&
                       w.y.output * w.y.stride == frame_.height;
  return {
      .a = {.data = in + volume * frame_.depth * plane + group * pixel / filter_.groups,
            .length = run_length_,
            .x_stride = w.x.stride * pixel,
            .y_stride = w.y.stride * frame_.width * pixel,
            .image_stride = (is_volume() ? frame_.z.stride : 1) * plane,
            .width = is_even ? rows : w.x.output,
            .height = w.y.output,
            .runs = runs_},
      .b = terms.weights + group * packing.group_floats(cpu.simd),
      .rows = rows,
      .columns = packing.columns,
      .epilogue = terms.epilogue.from(volume * rows, group * packing.columns),
      .panels = packing.panels,
      .offsets = offsets,
  };
}

Lines Convolution::lines(const Cpu& cpu) const {
  const Window& w = frame_.window;
  const Packing packing = filter_.packing();
  Lines lines{.images = w.images,
              .y = w.y,
              .in_floats = (framed_ ? frame_.width : w.x.input) * frame_.pixel_words,
              .out_floats = w.x.output * filter_.features,
              .weight_floats = packing.floats(cpu.simd)};
  if (framed_) {
    lines.y.input = frame_.height;
    lines.y.before = 0;
  }
  const int64_t depth = packing.left_words();
  lines.cycles =
      filter_.is_depthwise()
          ? w.x.output * divide_up(filter_.features, cpu.simd.lanes) * (depth * 2 / 3 + 4)
          : filter_.groups * product_cycles(cpu, 2 * w.x.output, packing.columns, depth) / 2;
  return lines;
}

void Convolution::convolve(const Cpu& cpu, const float* in, const Terms& terms, Range lines) const {
  const Window& w = frame_.window;
  if (filter_.is_depthwise()) {
    return convolve_depthwise(cpu, w, filter_.group_channels, in, terms.weights, terms.epilogue,
                              lines);
  }
  const Range rows{lines.begin * w.x.output, lines.end * w.x.output};
  for (int64_t group = 0; group < filter_.groups; ++group) {
    const Product p = product(cpu, in, terms, group);
    multiply(cpu, p, rows, {0, p.columns});
  }
}

void Convolution::run_depthwise(const Cpu& cpu, Team& team, const float* in, const float* weights,
                                const Epilogue& epilogue, float* workspace) const {
  Window w = frame_.window;
  if (const int64_t copies = filter_.features / w.channels; copies > 1) {
    // Each channel is repeated for every feature that reads it.
    team.split(w.images * w.y.input * w.x.input * w.channels, copies, [&](Range r) {
      cpu.simd.copy(
          {r.size(), copies, workspace + r.begin * copies, copies, {{in + r.begin, 1, 0}}});
    });
    in = workspace;
    w.channels = filter_.features;
  }
  const auto convolve = [&](const Window& window, const Epilogue& e, Range own) {
    convolve_depthwise(cpu, window, filter_.group_channels, in, weights, e, own);
  };
  const int64_t count = w.images * w.y.output, cycles = lines(cpu).cycles;
  constexpr int64_t kStretch = 56;
  if (count >= 4 * team.size() || w.x.output < 2 * kStretch) {
    return team.split(count, cycles, [&](Range own) { convolve(w, epilogue, own); });
  }
  // A few long lines, such as a signal, are shared in stretches. Each is a window of its own.
  const int64_t stretches = w.x.output / kStretch;
  team.split(count * stretches, cycles / stretches, [&](Range own) {
    for (int64_t i = own.begin; i < own.end; ++i) {
      const int64_t line = i / stretches;
      const Range pixels = part_of(w.x.output, stretches, i % stretches);
      Window part = w;
      part.x.output = pixels.size();
      part.x.before -= pixels.begin * w.x.stride;
      convolve(part, epilogue.from(line * (w.x.output - pixels.size()) + pixels.begin, 0),
               {line, line + 1});
    }
  });
}

}  // namespace yoke::cpu
