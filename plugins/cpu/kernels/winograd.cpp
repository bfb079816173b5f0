// Decides when Winograd's algorithm pays, and cuts it into pieces for a team.
#include "winograd.hpp"

#include <cmath>
#include <utility>

#include "filter_points.hpp"
#include "packing.hpp"
#include "product.hpp"
#include "tapwise.hpp"

namespace yoke::cpu {
namespace {

// An odd number of cache lines, so that the points fall into different sets of the cache.
int64_t staggered(int64_t floats) { return round_up(floats, 32) + 16; }

// An output's rounding error follows the largest input of its patch, even one outside its window.
// So no input may be this many times both 1 and the largest channel of a pixel beside it.
constexpr float kSteepest = 512;
constexpr float kLargest = 0x1p100F;  // that leaves the transforms room to grow

// The ways to take one axis of a window.
std::vector<Split> splits_of(const sdk::WindowAxis& axis) {
  std::vector<Split> splits{{axis.kernel, 1}};
  for (int64_t taps = kFewestTaps; axis.stride == 1 && taps <= kMostTaps; ++taps) {
    if (taps <= axis.kernel) splits.push_back({axis.kernel, taps});
  }
  return splits;
}

}  // namespace

std::optional<Winograd::Kept> Winograd::choose(const Cpu& cpu, const Window& w, int64_t groups,
                                               int64_t features, bool may_vary) {
  const bool fills_vector = w.channels / groups >= cpu.simd.lanes;
  if (!fills_vector && groups != 1) return {};
  // A 3x3 filter has one scheme: where that does not pay, its taps do as well as any other.
  if (w.y.kernel == 3 && w.x.kernel == 3 && w.y.stride == 1 && w.x.stride == 1) {
    // On a small image, the squares of a dilated one would be mostly empty.
    const bool waits = may_vary && w.y.dilation * w.x.dilation > 1;
    if (!waits && Winograd(cpu, w, groups, features, {Scheme()}).pays(cpu)) return Kept{Scheme()};
    return fills_vector ? std::optional(Kept()) : std::nullopt;
  }
  std::optional<Kept> best;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const Split y : splits_of(w.y)) {
    for (const Split x : splits_of(w.x)) {
      if (y.taps == 1 && x.taps == 1) continue;
      const Winograd winograd(cpu, w, groups, features, {Scheme{y, x}});
      const int64_t cycles = winograd.cycles(cpu);
      if (cycles >= least || !winograd.pays(cpu)) continue;
      least = cycles;
      best = Kept{Scheme{y, x}};
    }
  }
  return best;
}

Winograd::Winograd(const Cpu& cpu, const Window& window, int64_t groups, int64_t features,
                   Kept kept)
    : squares_{window, kept.points.value_or(Scheme())},
      keeps_taps_(!kept.points),
      groups_(groups),
      channels_(window.channels / groups),
      features_(features / groups),
      points_(squares_.scheme.points()),
      parts_(squares_.scheme.parts()),
      slice_(channels_),
      sum_width_(std::min(cpu.simd.panel, round_up(features_, cpu.simd.lanes))) {
  const Variant& simd = cpu.simd;
  // More threads never make the pieces larger.
  const Cut cut = cut_for(cpu, 1);
  const int64_t band = divide_up(squares_.count(), cut.bands);
  int64_t panels = 1;  // whose sums are open at once
  if (keeps_taps_) {
    slice_ = std::min(slice_, round_up(cpu.cache_floats / 4 / (kPoints * simd.panel), simd.lanes));
    filter_stride_ = staggered(slice_ * simd.panel);
    panels = divide_up(divide_up(features_, simd.panel), cut.strips);
  }
  input_stride_ = staggered(band * square_stride(cpu, slice_));
  sum_stride_ = staggered(band * panels * sum_width_);
}

Winograd::Cut Winograd::cut_for(const Cpu& cpu, int threads) const {
  const Variant& simd = cpu.simd;
  const int64_t panels = divide_up(features_, simd.panel), lowest = 2 * simd.tile_rows;
  // Threads that can each take whole groups need no other cut.
  threads = groups_ >= 4 * threads ? 1 : threads / std::gcd(static_cast<int>(groups_), threads);
  const int64_t squares = std::max<int64_t>(squares_.count(), 1);
  int64_t bands = 0, strips = 1;
  if (!keeps_taps_) {
    // A band fills most of the cache, but is never so low that the weights' stream sets the pace.
    const int64_t floats = points_ * (square_stride(cpu, channels_) + simd.panel);
    const int64_t fitting = cpu.cache_floats * 3 / 4 / floats;
    bands = divide_up(squares, std::clamp(fitting, 3 * simd.tile_rows, 4 * lowest));
    // Lower bands are better than uneven strips.
    const int64_t least = panels % threads == 0 || panels > 4 * threads ? lowest : simd.tile_rows;
    if (round_up(bands, threads) * least <= squares) bands = round_up(bands, threads);
  } else {
    // A piece's sums take a third of the cache, or more where a strip would be too narrow to repay
    // the input's transform. Each band transforms the filter anew.
    constexpr int64_t kColumnsToRepay = 128;
    const int64_t fitting = std::max(cpu.cache_floats / 3 / (kPoints * simd.panel), lowest);
    bands = divide_up(squares, std::min(fitting, 4 * lowest));
    strips = divide_up(panels,
                       std::max(fitting / divide_up(squares, bands), kColumnsToRepay / simd.panel));
    if (bands * panels < threads) bands = std::min(divide_up(threads, panels), squares);
  }
  // Too few bands are cut into strips of panels, each of which transforms the input anew.
  if (bands * strips < 4 * threads)
    strips = round_up(strips, threads / std::gcd<int64_t>(bands, threads));
  return {bands, std::min(strips, panels)};
}

int64_t Winograd::cycles(const Cpu& cpu) const {
  // For a vector of a square, for a vector of taps, and for a cache line that comes from memory.
  constexpr int64_t kTransform = 200, kFilter = 150, kFetch = 12;
  const int64_t vectors = divide_up(features_, cpu.simd.lanes), squares = squares_.count();
  const Cut cut = cut_for(cpu, 1);
  const int64_t inputs = cut.strips * parts_ * divide_up(channels_, cpu.simd.lanes);
  const int64_t transforms = squares * (inputs + vectors) * kTransform * points_ / kPoints;
  const int64_t products = points_ * product_cycles(cpu, squares, features_, parts_ * channels_);
  const int64_t rest = keeps_taps_
                           ? products + cut.bands * channels_ * vectors * kFilter
                           : std::max(products, panel_rows() * features_ / kLineFloats * kFetch);
  return groups_ * (transforms + rest);
}

int64_t Winograd::direct_cycles(const Cpu& cpu) const {
  const Window& w = squares_.window;
  const int64_t all = groups_ * product_cycles(cpu, w.images * w.y.output * w.x.output, features_,
                                               w.y.kernel * w.x.kernel * channels_);
  const bool skips_padding = groups_ == 1 && tapwise_pays(cpu, w);
  return skips_padding ? std::llround(static_cast<double>(all) * share_inside(w)) : all;
}

bool Winograd::beats_bf16(const Cpu& cpu) const { return 5 * cycles(cpu) < 2 * direct_cycles(cpu); }

bool Winograd::pays(const Cpu& cpu) const {
  const Window& w = squares_.window;
  const int64_t direct = direct_cycles(cpu);
  if (keeps_taps_) return 6 * cycles(cpu) < 5 * direct;
  // Each time that the weights grow by their own size, the speed must by an eighth.
  const double growth =
      static_cast<double>(points_ * parts_) / static_cast<double>(w.y.kernel * w.x.kernel);
  if (static_cast<double>(cycles(cpu)) * (1 + growth / 8) >= static_cast<double>(direct))
    return false;
  // Points that are many times the cache must also serve a few tiles of squares, and be clearly
  // faster than their taps.
  const bool is_large = groups_ * panel_rows() * features_ > 4 * cpu.cache_floats;
  if (!is_large || squares_.scheme != Scheme()) return true;
  if (squares_.count() < 3 * cpu.simd.tile_rows) return false;
  return 7 * cycles(cpu) < 6 * Winograd(cpu, w, groups_, groups_ * features_, {}).cycles(cpu);
}

bool Winograd::has_cliff(const Cpu& cpu, const float* in, Range band) const {
  const Window& w = squares_.window;
  const auto for_inputs = [](const sdk::WindowAxis& axis, Split split, int64_t output, auto body) {
    for (int64_t i = 0; i < (split.parts() - 1) * split.taps + split.points(); ++i) {
      const int64_t input = output * axis.stride - axis.before + i * axis.dilation;
      if (input >= 0 && input < axis.input) body(input);
    }
  };
  for (int64_t i = band.begin; i < band.end; ++i) {
    const Squares::Square square = squares_[i];
    float least = kInfinity, most = 0;
    for_inputs(w.y, squares_.scheme.y, square.y.begin, [&](int64_t y) {
      for_inputs(w.x, squares_.scheme.x, square.x.begin, [&](int64_t x) {
        const int64_t pixel = (square.image * w.y.input + y) * w.x.input + x;
        const Extremes e = cpu.simd.extremes(in + pixel * w.channels, channels_);
        const float size = std::max({1.0F, -e.low, e.high});
        least = std::min(least, size);
        most = std::max(most, size);
      });
    });
    if (most / kSteepest > least || most > kLargest) return true;
  }
  return false;
}

// The transforms would spread a NaN, an infinity or the error of a huge input over its whole
// square, so a band that has one is convolved window by window.
void Winograd::run_directly(const Cpu& cpu, const float* in, const float* weights, Range band,
                            int64_t column, const Epilogue& epilogue) const {
  const Window& w = squares_.window;
  const int64_t width = std::min(cpu.simd.panel, features_ - column);
  const float* taps = weights + column * panel_rows();
  std::vector<float> restored;
  if (!keeps_taps_) {
    restored = to_taps(squares_.scheme, channels_, round_up(width, cpu.simd.lanes), taps);
    taps = restored.data();
  }
  std::vector<float> window(w.y.kernel * w.x.kernel * channels_);
  const auto convolve = [&](int64_t image, int64_t y, int64_t x) {
    std::ranges::fill(window, 0.0F);
    for (int64_t tap = 0; tap < w.y.kernel * w.x.kernel; ++tap) {
      const int64_t row = y * w.y.stride - w.y.before + tap / w.x.kernel * w.y.dilation;
      const int64_t place = x * w.x.stride - w.x.before + tap % w.x.kernel * w.x.dilation;
      if (row < 0 || row >= w.y.input || place < 0 || place >= w.x.input) continue;
      std::copy_n(in + ((image * w.y.input + row) * w.x.input + place) * w.channels, channels_,
                  window.begin() + tap * channels_);
    }
    multiply(cpu, {{window.data(), std::ssize(window)},
                   taps,
                   1,
                   width,
                   epilogue.from((image * w.y.output + y) * w.x.output + x, column)});
  };
  for (int64_t i = band.begin; i < band.end; ++i) {
    const auto [image, ys, xs] = squares_[i];
    for (int64_t y = 0; y < ys.size(); ++y) {
      for (int64_t x = 0; x < xs.size(); ++x)
        convolve(image, ys.begin + y * squares_.y.step, xs.begin + x * squares_.x.step);
    }
  }
}

bool Winograd::run_piece(const Cpu& cpu, const float* in, const float* weights, Range band,
                         Range columns, const Epilogue& epilogue, float* workspace) const {
  const Variant& simd = cpu.simd;
  float* all_sums = workspace + points_ * input_stride_;
  float* filter = all_sums + points_ * sum_stride_;

  // The weights of a slice of channels in the panel at a column.
  struct Stretch {
    const float* data;
    int64_t floats, stride;  // of a tap or a point, and from one to the next
  };
  const auto stretch_at = [&](int64_t first, int64_t column) {
    const int64_t width = round_up(std::min(simd.panel, features_ - column), simd.lanes);
    return Stretch{weights + column * panel_rows() + first * width,
                   std::min(slice_, channels_ - first) * width, parts_ * channels_ * width};
  };

  bool is_checked = false;
  for (int64_t first = 0; first < channels_; first += slice_) {
    const Range slice{first, std::min(first + slice_, channels_)};
    const Points inputs{workspace, input_stride_, square_stride(cpu, slice.size())};
    const float peak = simd.winograd_input(squares_, in, band, slice, inputs);
    if (!std::isfinite(peak)) return false;
    if (peak > kSteepest && !std::exchange(is_checked, true) && has_cliff(cpu, in, band))
      return false;

    for (int64_t column = columns.begin; column < columns.end; column += simd.panel) {
      const int64_t width = std::min(simd.panel, features_ - column);
      const Points sums{all_sums + (keeps_taps_ ? (column - columns.begin) * band.size() : 0),
                        sum_stride_, sum_width_};
      Stretch points = stretch_at(first, column), next{};
      if (keeps_taps_) {
        if (column + width < columns.end) {
          next = stretch_at(first, column + width);
        } else if (slice.end < channels_) {
          next = stretch_at(slice.end, columns.begin);
        }
        simd.winograd_filter(points.data, points.stride, filter, filter_stride_, points.floats,
                             next.data);
        points = {filter, points.floats, filter_stride_};
      }
      Product p{.a = {nullptr, parts_ * slice.size(), inputs.square_stride},
                .rows = band.size(),
                .columns = width,
                .epilogue = {.out_stride = sum_width_, .residual_stride = sum_width_}};
      for (int64_t point = 0; point < points_; ++point) {
        p.a.data = inputs.data + point * input_stride_;
        p.b = points.data + point * points.stride;
        p.epilogue.out = sums.data + point * sum_stride_;
        if (first > 0) p.epilogue.residual = p.epilogue.out;
        const size_t eighth = next.floats / 8;  // four points fetch the second half of a tap
        p.upcoming = {next.data + point / 4 * next.stride + (4 + point % 4) * eighth, eighth};
        multiply(cpu, p);
      }
      if (slice.end < channels_) continue;
      simd.winograd_output(squares_, sums, band, width, epilogue.from(0, column));
    }
  }
  return true;
}

void Winograd::run(const Cpu& cpu, Team& team, const float* in, const float* weights,
                   const Epilogue& epilogue, float* workspace) const {
  const int64_t panel = cpu.simd.panel;
  const int threads = team.threads_for(cycles(cpu));
  const Cut cut = cut_for(cpu, threads);
  const int64_t group_floats = packed_floats(cpu.simd, panel_rows(), features_);
  team.run(threads, cut.bands * groups_ * cut.strips, [&](int64_t piece, int thread) {
    const int64_t group = piece / cut.strips % groups_;
    const float *channels = in + group * channels_, *filter = weights + group * group_floats;
    const Epilogue own = epilogue.from(0, group * features_);
    const Range band = part_of(squares_.count(), cut.bands, piece / cut.strips / groups_);
    const Range panels = part_of(divide_up(features_, panel), cut.strips, piece % cut.strips);
    const Range columns{panels.begin * panel, std::min(panels.end * panel, features_)};
    if (run_piece(cpu, channels, filter, band, columns, own, workspace + thread * thread_floats()))
      return;
    for (int64_t column = columns.begin; column < columns.end; column += panel) {
      run_directly(cpu, channels, filter, band, column, own);
    }
  });
}

}  // namespace yoke::cpu
