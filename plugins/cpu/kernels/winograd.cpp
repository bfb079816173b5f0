// Decides when Winograd's algorithm pays, and cuts it into pieces for a team.
#include "winograd.hpp"

#include <cmath>
#include <cstring>

#include "packing.hpp"
#include "product.hpp"

namespace yoke::cpu {
namespace {

// An odd number of cache lines, so that the 36 points fall into different sets of the cache.
int64_t staggered(int64_t floats) { return round_up(floats, 32) + 16; }

// Every input of a patch is a term of one of its four corner points.
bool is_finite(const Points& points, int64_t squares, int64_t channels) {
  // Only an exponent of all ones carries into the sign.
  constexpr uint64_t kExponents = 0x7F8000007F800000, kCarry = 0x0080000000800000,
                     kSigns = 0x8000000080000000;
  uint64_t carries = 0;
  for (const int point : {0, kPatch - 1, kPoints - kPatch, kPoints - 1}) {
    const float* data = points.data + point * points.point_stride;
    if (squares * channels % 2 != 0 && !std::isfinite(data[squares * channels - 1])) return false;
    for (int64_t i = 0; i + 1 < squares * channels; i += 2) {
      uint64_t pair = 0;
      std::memcpy(&pair, data + i, sizeof pair);
      carries |= (pair & kExponents) + kCarry;
    }
  }
  return (carries & kSigns) == 0;
}

// The filter's nine taps, each of `count` floats, from its 36 points.
std::vector<float> taps_of(const float* points, int64_t count) {
  constexpr float kOdd = kA * (kA2 - kB2);
  constexpr float kInverse[3][kPatch] = {{kA2 * kB2}, {0, kOdd, -kOdd}, {0, 0, 0, 0, 0, 1}};
  std::vector<float> taps(9 * count);
  for (int tap = 0; tap < 9; ++tap) {
    for (int point = 0; point < kPoints; ++point) {
      const float factor = kInverse[tap / 3][point / kPatch] * kInverse[tap % 3][point % kPatch];
      for (int64_t i = 0; i < count && factor != 0; ++i)
        taps[tap * count + i] += factor * points[point * count + i];
    }
  }
  return taps;
}

}  // namespace

Winograd::Winograd(const Cpu& cpu, const Window& window, int64_t groups, int64_t features,
                   Kept kept)
    : window_(window),
      kept_(kept),
      groups_(groups),
      channels_(window.channels / groups),
      features_(features / groups),
      squares_(window.images * divide_up(window.y.output, kSquare) *
               divide_up(window.x.output, kSquare)),
      slice_(round_up(channels_, cpu.simd.lanes)),
      sum_width_(std::min(cpu.simd.panel, round_up(features_, cpu.simd.lanes))) {
  const Variant& simd = cpu.simd;
  // More threads never make the pieces larger.
  const Cut cut = cut_for(cpu, 1);
  const int64_t band = divide_up(squares_, cut.bands);
  int64_t panels = 1;  // whose sums are open at once
  if (kept == Kept::taps) {
    slice_ = std::min(slice_, round_up(cpu.cache_floats / 4 / (kPoints * simd.panel), simd.lanes));
    filter_stride_ = staggered(slice_ * simd.panel);
    panels = divide_up(divide_up(features_, simd.panel), cut.strips);
  }
  input_stride_ = staggered(band * slice_);
  sum_stride_ = staggered(band * panels * sum_width_);
}

Winograd::Cut Winograd::cut_for(const Cpu& cpu, int threads) const {
  const Variant& simd = cpu.simd;
  const int64_t panels = divide_up(features_, simd.panel), lowest = 2 * simd.tile_rows;
  // Threads that can each take whole groups need no other cut.
  threads = groups_ >= 4 * threads ? 1 : threads / std::gcd(static_cast<int>(groups_), threads);
  int64_t bands = 0, strips = 1;
  if (kept_ == Kept::points) {
    // A band fills most of the cache, but is never so low that the weights' stream sets the pace.
    const int64_t channels = round_up(channels_, simd.lanes);
    const int64_t fitting = cpu.cache_floats * 3 / 4 / (kPoints * (channels + simd.panel));
    bands = divide_up(squares_, std::clamp(fitting, 3 * simd.tile_rows, 4 * lowest));
    // Lower bands are better than uneven strips.
    const int64_t least = panels % threads == 0 || panels > 4 * threads ? lowest : simd.tile_rows;
    if (round_up(bands, threads) * least <= squares_) bands = round_up(bands, threads);
  } else {
    // A piece's sums take a third of the cache. Each band transforms the filter anew.
    const int64_t fitting = std::max(cpu.cache_floats / 3 / (kPoints * simd.panel), lowest);
    bands = divide_up(squares_, std::min(fitting, 4 * lowest));
    strips = divide_up(panels, fitting / divide_up(squares_, bands));
    if (bands * panels < threads) bands = std::min(divide_up(threads, panels), squares_);
  }
  // Too few bands are cut into strips of panels, each of which transforms the input anew.
  if (bands * strips < 4 * threads)
    strips = round_up(strips, threads / std::gcd<int64_t>(bands, threads));
  return {bands, std::min(strips, panels)};
}

int64_t Winograd::cycles(const Cpu& cpu) const {
  // For a vector of a square, for a vector of taps, and for a cache line that comes from memory.
  constexpr int64_t kTransform = 200, kFilter = 150, kFetch = 12;
  const int64_t vectors = divide_up(features_, cpu.simd.lanes);
  const Cut cut = cut_for(cpu, 1);
  const int64_t transforms =
      squares_ * (cut.strips * divide_up(channels_, cpu.simd.lanes) + vectors) * kTransform;
  const int64_t products = kPoints * product_cycles(cpu, squares_, features_, channels_);
  const int64_t rest =
      kept_ == Kept::taps
          ? products + cut.bands * channels_ * vectors * kFilter
          : std::max(products, kPoints * channels_ * features_ / kLineFloats * kFetch);
  return groups_ * (transforms + rest);
}

int64_t Winograd::direct_cycles(const Cpu& cpu) const {
  const Window& w = window_;
  return groups_ *
         product_cycles(cpu, w.images * w.y.output * w.x.output, features_, 9 * channels_);
}

bool Winograd::beats_bf16(const Cpu& cpu) const { return 5 * cycles(cpu) < 2 * direct_cycles(cpu); }

bool Winograd::pays(const Cpu& cpu) const {
  const int64_t direct = direct_cycles(cpu);
  if (kept_ == Kept::taps) return 6 * cycles(cpu) < 5 * direct;
  // Points that are many times the cache must also be clearly faster than their taps.
  const bool is_large = kPoints * window_.channels * features_ > 4 * cpu.cache_floats;
  const Winograd taps(cpu, window_, groups_, groups_ * features_, Kept::taps);
  return 3 * cycles(cpu) < 2 * direct && (!is_large || 7 * cycles(cpu) < 6 * taps.cycles(cpu));
}

// The transforms would spread a NaN or an infinity over its whole square, so a band that has one is
// convolved window by window.
void Winograd::run_directly(const Cpu& cpu, const float* in, const float* weights, Range band,
                            int64_t column, const Epilogue& epilogue) const {
  const Window& w = window_;
  const int64_t width = std::min(cpu.simd.panel, features_ - column);
  const float* taps = weights + column * 9 * channels_;
  std::vector<float> restored;
  if (kept_ == Kept::points) {
    restored = taps_of(weights + column * kPoints * channels_,
                       channels_ * round_up(width, cpu.simd.lanes));
    taps = restored.data();
  }
  const int64_t across = divide_up(w.x.output, kSquare), down = divide_up(w.y.output, kSquare);
  std::vector<float> window(9 * channels_);
  for (int64_t pixel = band.begin * kSquare * kSquare; pixel < band.end * kSquare * kSquare;
       ++pixel) {
    const int64_t square = pixel / (kSquare * kSquare), image = square / across / down;
    const int64_t y = square / across % down * kSquare + pixel / kSquare % kSquare;
    const int64_t x = square % across * kSquare + pixel % kSquare;
    if (y >= w.y.output || x >= w.x.output) continue;
    std::ranges::fill(window, 0.0F);
    for (int tap = 0; tap < 9; ++tap) {
      const int64_t row = y - w.y.before + tap / 3, place = x - w.x.before + tap % 3;
      if (row < 0 || row >= w.y.input || place < 0 || place >= w.x.input) continue;
      std::copy_n(in + ((image * w.y.input + row) * w.x.input + place) * w.channels, channels_,
                  window.begin() + tap * channels_);
    }
    multiply(cpu, {{window.data(), std::ssize(window)},
                   taps,
                   1,
                   width,
                   epilogue.from((image * w.y.output + y) * w.x.output + x, column)});
  }
}

bool Winograd::run_piece(const Cpu& cpu, const float* in, const float* weights, Range band,
                         Range columns, const Epilogue& epilogue, float* workspace) const {
  const Variant& simd = cpu.simd;
  const bool keeps_taps = kept_ == Kept::taps;
  float* all_sums = workspace + kPoints * input_stride_;
  float* filter = all_sums + kPoints * sum_stride_;

  // The weights of a slice of channels in the panel at a column.
  struct Part {
    const float* data;
    int64_t floats, stride;  // of a tap or a point, and from one to the next
  };
  const auto part_at = [&](int64_t first, int64_t column) {
    const int64_t width = round_up(std::min(simd.panel, features_ - column), simd.lanes);
    return Part{weights + column * (keeps_taps ? 9 : kPoints) * channels_ + first * width,
                std::min(slice_, channels_ - first) * width, channels_ * width};
  };

  for (int64_t first = 0; first < channels_; first += slice_) {
    const Range slice{first, std::min(first + slice_, channels_)};
    const Points inputs{workspace, input_stride_, round_up(slice.size(), simd.lanes)};
    simd.winograd_input(window_, in, band, slice, inputs);
    if (!is_finite(inputs, band.size(), inputs.square_stride)) return false;

    for (int64_t column = columns.begin; column < columns.end; column += simd.panel) {
      const int64_t width = std::min(simd.panel, features_ - column);
      const Points sums{all_sums + (keeps_taps ? (column - columns.begin) * band.size() : 0),
                        sum_stride_, sum_width_};
      Part points = part_at(first, column), next{};
      if (keeps_taps) {
        if (column + width < columns.end) {
          next = part_at(first, column + width);
        } else if (slice.end < channels_) {
          next = part_at(slice.end, columns.begin);
        }
        simd.winograd_filter(points.data, points.stride, filter, filter_stride_, points.floats,
                             next.data);
        points = {filter, points.floats, filter_stride_};
      }
      Product p{.a = {nullptr, slice.size(), inputs.square_stride},
                .rows = band.size(),
                .columns = width,
                .epilogue = {.out_stride = sum_width_, .residual_stride = sum_width_}};
      for (int64_t point = 0; point < kPoints; ++point) {
        p.a.data = inputs.data + point * input_stride_;
        p.b = points.data + point * points.stride;
        p.epilogue.out = sums.data + point * sum_stride_;
        if (first > 0) p.epilogue.residual = p.epilogue.out;
        const size_t eighth = next.floats / 8;  // four points fetch the second half of a tap
        p.upcoming = {next.data + point / 4 * next.stride + (4 + point % 4) * eighth, eighth};
        multiply(cpu, p);
      }
      if (slice.end < channels_) continue;
      simd.winograd_output(window_, sums, band, width, epilogue.from(0, column));
    }
  }
  return true;
}

void Winograd::run(const Cpu& cpu, Team& team, const float* in, const float* weights,
                   const Epilogue& epilogue, float* workspace) const {
  const int64_t panel = cpu.simd.panel;
  const int threads = team.threads_for(cycles(cpu));
  const Cut cut = cut_for(cpu, threads);
  const int64_t group_floats =
      packed_floats(cpu.simd, (kept_ == Kept::taps ? 9 : kPoints) * channels_, features_);
  team.run(threads, cut.bands * groups_ * cut.strips, [&](int64_t piece, int thread) {
    const int64_t group = piece / cut.strips % groups_;
    const float *channels = in + group * channels_, *filter = weights + group * group_floats;
    const Epilogue own = epilogue.from(0, group * features_);
    const Range band = part_of(squares_, cut.bands, piece / cut.strips / groups_);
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
