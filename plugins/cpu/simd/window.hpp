// Depthwise convolution and pooling, with channels along the lanes of a vector.
#pragma once

#include <array>
#include <bit>

#include "tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// The taps of output `index` that lie within [low, high).
HWY_INLINE Range taps_within(const sdk::WindowAxis& axis, int64_t index, int64_t low,
                             int64_t high) {
  const int64_t origin = index * axis.stride - axis.before;
  Range taps{0, axis.kernel};
  while (taps.size() > 0 && origin + taps.begin * axis.dilation < low) ++taps.begin;
  while (taps.size() > 0 && origin + (taps.end - 1) * axis.dilation >= high) --taps.end;
  return taps;
}

// Seven sums, seven taps and one input fit in sixteen registers.
inline constexpr int kPixels = 7;

// Adds kTaps neighbouring taps to kPixels neighbouring outputs, loading each input once. Input i is
// in[i * step], or padding if it is not in `inside`. Only kEdge inputs at each end can be padding.
template <int kTaps, int kStride, int kEdge>
HWY_INLINE void add_taps(Vec (&sums)[kPixels][1], const float* in, int64_t step, Range inside,
                         const float* weights, int64_t weight_stride, int64_t count) {
  constexpr int kInputs = (kPixels - 1) * kStride + kTaps;
  Vec taps[kTaps];
  YOKE_UNROLL
  for (int t = 0; t < kTaps; ++t) taps[t] = load(weights + t * weight_stride);
  YOKE_UNROLL
  for (int i = 0; i < kInputs; ++i, in += step) {
    if (i >= kInputs - kEdge && HWY_UNLIKELY(i >= inside.end)) break;
    if (i < kEdge && HWY_UNLIKELY(i < inside.begin)) continue;
    const Vec x = held(load(in, count));
    YOKE_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      const int t = i - p * kStride;
      if (t >= 0 && t < kTaps) sums[p][0] = hn::MulAdd(x, taps[t], sums[p][0]);
    }
  }
}

inline constexpr int kAnyEdge = 32;

// Adds one row of the window, whose first input would be at `left`, to kPixels outputs. With
// kTaps = 1 it takes any window.
template <int kTaps, int kStride, int kEdge>
HWY_INLINE void add_row(Vec (&sums)[kPixels][1], const Window& w, int64_t left, const float* in,
                        const float* weights, int64_t weight_stride, int64_t count) {
  if constexpr (kTaps > 1) {
    add_taps<kTaps, kStride, kEdge>(sums, in, w.channels, {-left, w.x.input - left}, weights,
                                    weight_stride, count);
  } else {
    constexpr int kMany = 7;
    int64_t kx = 0;
    for (; w.x.stride == 1 && w.x.dilation == 1 && kx + kMany <= w.x.kernel; kx += kMany) {
      add_row<kMany, 1, kEdge>(sums, w, left + kx, in + kx * w.channels,
                               weights + kx * weight_stride, weight_stride, count);
    }
    for (const int64_t step = w.x.stride * w.channels; kx < w.x.kernel; ++kx) {
      const int64_t start = left + kx * w.x.dilation;
      const float *from = in + kx * w.x.dilation * w.channels, *tap = weights + kx * weight_stride;
      if (start >= 0 && start + (kPixels - 1) * w.x.stride < w.x.input) {
        add_taps<1, 1, 0>(sums, from, step, {}, tap, weight_stride, count);
        continue;
      }
      Range inside{-start, w.x.input - start};
      if (w.x.stride > 1) {
        inside = {divide_up(inside.begin, w.x.stride), divide_up(inside.end, w.x.stride)};
      }
      add_taps<1, 1, kEdge>(sums, from, step, inside, tap, weight_stride, count);
    }
  }
}

// Each lane takes the one before it, in circles of `size` lanes, which is a power of two.
HWY_INLINE auto circles_of(int64_t size) {
  const auto lane = hn::Iota(kInts, 0), low = hn::Set(kInts, static_cast<int32_t>(size - 1));
  return hn::IndicesFromVec(kFloats, hn::Or(hn::AndNot(low, lane), hn::And(lane + low, low)));
}

// Without kAnyEdge, the line must have kPixels outputs or more, and its last ones are computed
// twice rather than as a partial tile.
template <bool kCoded, int kTaps, int kStride, int kEdge>
HWY_FLATTEN void depthwise_line(const Window& window, int64_t turns, const float* in,
                                const float* weights, const Epilogue& epilogue, int64_t line,
                                Range part) {
  const Window w = window;  // copies, which the stores cannot alias
  const Epilogue e = epilogue;
  const int64_t channels = w.channels, y = line % w.y.output, taps = w.y.kernel * w.x.kernel;
  const int64_t line_stride = w.x.input * channels, row_stride = w.y.dilation * line_stride;
  const Range kernel_rows = taps_within(w.y, y, 0, w.y.input);
  const int64_t first_tap = kernel_rows.begin * w.x.kernel;
  const auto circles = circles_of(turns);
  in += (line / w.y.output * w.y.input + y * w.y.stride - w.y.before) * line_stride +
        kernel_rows.begin * row_stride;

  for (int64_t next = 0; next < w.x.output; next += kPixels) {
    const int64_t x = kEdge == kAnyEdge ? next : std::min(next, w.x.output - kPixels);
    const int64_t pixels = kEdge == kAnyEdge ? std::min<int64_t>(kPixels, w.x.output - x) : kPixels;
    const int64_t left = x * w.x.stride - w.x.before;
    const int64_t first_pixel = line * w.x.output + x;
    for_vectors(part.size(), [&](int64_t c, int64_t count) {
      c += part.begin;
      const int64_t panel = c & -kPanel;
      const int64_t width = std::min(kPanel, round_up(channels, kLanes) - panel);
      const float* own = weights + panel * turns * taps + first_tap * width + (c - panel);
      Vec sums[kPixels][1];
      for_tile(sums, kPixels, count, [](Vec& sum, auto...) { sum = zero(); });
      for (int64_t turn = turns;; own += taps * width) {
        const float *from = in + left * channels + c, *row = own;
        for (int64_t ky = kernel_rows.size(); ky > 0; --ky, from += row_stride) {
          add_row<kTaps, kStride, kEdge>(sums, w, left, from, row, width, count);
          row += (kTaps > 1 ? kTaps : w.x.kernel) * width;
        }
        if (HWY_LIKELY(--turn == 0)) break;
        for_tile(sums, kPixels, count,
                 [&](Vec& sum, auto...) { sum = hn::TableLookupLanes(sum, circles); });
      }
      finish<kCoded>(sums, e, first_pixel, c, pixels, count);
    });
  }
  activate(e, line * w.x.output, part.begin, w.x.output, part.size());
}

template <bool kCoded, int kTaps, int kStride>
auto depthwise_line_for(const sdk::WindowAxis& x) {
  const int64_t overhang = (x.output - 1) * kStride + kTaps - x.before - x.input;
  const bool is_usual = x.output >= kPixels && std::max(x.before, overhang) <= kTaps / 2;
  return is_usual ? depthwise_line<kCoded, kTaps, kStride, kTaps / 2>
                  : depthwise_line<kCoded, kTaps, kStride, kAnyEdge>;
}

template <bool kCoded>
auto depthwise_line_for(const sdk::WindowAxis& x) {
  const auto is = [&](int64_t kernel, int64_t stride) {
    return x.kernel == kernel && x.stride == stride && x.dilation == 1;
  };
  return is(3, 1)   ? depthwise_line_for<kCoded, 3, 1>(x)
         : is(3, 2) ? depthwise_line_for<kCoded, 3, 2>(x)
         : is(5, 1) ? depthwise_line_for<kCoded, 5, 1>(x)
         : is(5, 2) ? depthwise_line_for<kCoded, 5, 2>(x)
         : is(7, 1) ? depthwise_line_for<kCoded, 7, 1>(x)
                    : depthwise_line<kCoded, 1, 1, kAnyEdge>;
}

inline void depthwise(const Window& w, int64_t turns, const float* in, const float* weights,
                      const Epilogue& epilogue, Range lines, Range channels) {
  const auto convolve =
      epilogue.is_plain() ? depthwise_line_for<false>(w.x) : depthwise_line_for<true>(w.x);
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    convolve(w, turns, in, weights, epilogue, line, channels);
  }
}

HWY_INLINE Vec larger_bytes(Vec a, Vec b) {
#if HWY_TARGET == HWY_SCALAR
  auto bytes = std::bit_cast<std::array<uint8_t, 4>>(a.raw);
  const auto others = std::bit_cast<std::array<uint8_t, 4>>(b.raw);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = std::max(bytes[i], others[i]);
  return Vec(std::bit_cast<float>(bytes));
#else
  constexpr hn::Repartition<uint8_t, Floats> kBytes;
  return hn::BitCast(kFloats, hn::Max(hn::BitCast(kBytes, a), hn::BitCast(kBytes, b)));
#endif
}

template <Pooling kPooling>
HWY_FLATTEN void pool_line(const Window& w, bool count_padding, const float* in, float* out,
                           int64_t line) {
  constexpr int kVectors = 4;  // independent chains, to hide the latency of each
  const int64_t channels = w.channels, y = line % w.y.output;
  const int64_t line_stride = w.x.input * channels;
  const auto padded = [](const sdk::WindowAxis& axis, int64_t index) {
    return taps_within(axis, index, -axis.before, axis.input + axis.after).size();
  };
  const Range rows = taps_within(w.y, y, 0, w.y.input);
  in += (line / w.y.output * w.y.input + y * w.y.stride - w.y.before) * line_stride;
  out += line * w.x.output * channels;

  for (int64_t x = 0; x < w.x.output; ++x, out += channels) {
    const Range columns = taps_within(w.x, x, 0, w.x.input);
    const float* corner = in + (x * w.x.stride - w.x.before) * channels;
    const Vec area = splat(static_cast<float>(count_padding ? padded(w.y, y) * padded(w.x, x)
                                                            : rows.size() * columns.size()));
    const auto pool_channels = [&](auto& results, int64_t first, int64_t width) {
      for_tile(results, 1, width,
               [](Vec& v, auto...) { v = splat(kPooling == Pooling::max ? -kInfinity : 0); });
      for (int64_t ky = rows.begin; ky < rows.end; ++ky) {
        for (int64_t kx = columns.begin; kx < columns.end; ++kx) {
          const float* from =
              corner + ky * w.y.dilation * line_stride + kx * w.x.dilation * channels + first;
          for_tile(results, 1, width, [&](Vec& v, int, int64_t c, int64_t count) {
            const Vec next = load(from + c, count);
            v = kPooling == Pooling::max            ? maximum(v, next)
                : kPooling == Pooling::max_of_bytes ? larger_bytes(v, next)
                                                    : v + next;
          });
        }
      }
      for_tile(results, 1, width, [&](Vec& v, int, int64_t c, int64_t count) {
        store(kPooling == Pooling::average ? v / area : v, out + first + c, count);
      });
    };
    int64_t c = 0;
    for (Vec wide[1][kVectors]; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
      pool_channels(wide, c, kVectors * kLanes);
    }
    for (Vec narrow[1][1]; c < channels; c += kLanes) pool_channels(narrow, c, channels - c);
  }
}

inline void pool(const Window& w, Pooling pooling, const float* in, float* out, Range lines) {
  const auto pool = pooling == Pooling::max            ? pool_line<Pooling::max>
                    : pooling == Pooling::max_of_bytes ? pool_line<Pooling::max_of_bytes>
                                                       : pool_line<Pooling::average>;
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    pool(w, pooling == Pooling::average_with_padding, in, out, line);
  }
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
