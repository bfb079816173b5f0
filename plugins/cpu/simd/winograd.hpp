// The transforms of Winograd's algorithm, with channels along the lanes of a vector.
#pragma once

#include "epilogue.hpp"
#include "squares.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

HWY_INLINE Vec scaled_add(float factor, Vec x, Vec y) { return hn::MulAdd(splat(factor), x, y); }

// Each transform is written for one axis: it reads in(i) and writes out(i, value).
template <class In, class Out>
HWY_INLINE void transform_taps(In in, Out out) {
  const Vec g0 = in(0), g1 = in(1), g2 = in(2);
  const auto pair = [&](int index, float point, float other) {
    const float norm = 1 / (2 * point * point * (point * point - other * other));
    const Vec even = scaled_add(norm * point * point, g2, splat(norm) * g0);
    out(index, scaled_add(norm * point, g1, even));
    out(index + 1, hn::NegMulAdd(splat(norm * point), g1, even));
  };
  out(0, g0 * splat(1 / (kA2 * kB2)));
  pair(1, kA, kB);
  pair(3, kB, kA);
  out(5, g2);
}

template <class In, class Out>
HWY_INLINE void transform_inputs(In in, Out out) {
  const Vec d0 = in(0), d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4), d5 = in(5);
  const Vec even_a = scaled_add(-kB2, d2, d4), odd_a = scaled_add(-kB2, d1, d3);
  const Vec even_b = scaled_add(-kA2, d2, d4), odd_b = scaled_add(-kA2, d1, d3);
  out(0, scaled_add(kA2 * kB2, d0, scaled_add(-kA2 - kB2, d2, d4)));
  out(1, scaled_add(kA, odd_a, even_a));
  out(2, scaled_add(-kA, odd_a, even_a));
  out(3, scaled_add(kB, odd_b, even_b));
  out(4, scaled_add(-kB, odd_b, even_b));
  out(5, scaled_add(kA2 * kB2, d1, scaled_add(-kA2 - kB2, d3, d5)));
}

// The point at infinity adds to the last of the outputs. Any after that are of no use.
template <class In, class Out>
HWY_INLINE void transform_sums(int64_t outputs, In in, Out out) {
  const Vec m1 = in(1), m2 = in(2), m3 = in(3), m4 = in(4), m5 = in(5);
  const Vec even_a = m1 + m2, odd_a = m1 - m2, even_b = m3 + m4, odd_b = m3 - m4;
  out(0, in(0) + even_a + even_b);
  out(1, scaled_add(kA, odd_a, scaled_add(kB, odd_b, outputs == 2 ? m5 : zero())));
  out(2, scaled_add(kA2, even_a, scaled_add(kB2, even_b, outputs == 3 ? m5 : zero())));
  out(3, scaled_add(kA2 * kA, odd_a, scaled_add(kB2 * kB, odd_b, m5)));
}

HWY_FLATTEN inline void winograd_filter(const float* taps, int64_t tap_stride, float* points,
                                        int64_t point_stride, int64_t count,
                                        const float* upcoming) {
  for (int64_t i = 0; i < count; i += kLanes) {
    if (upcoming != nullptr && i % (2 * kLineFloats) == 0) {
      YOKE_UNROLL
      for (int tap = 0; tap < 9; ++tap) prefetch(upcoming + tap * tap_stride + i / 2, 1);
    }
    Vec half[kPatch][3];
    YOKE_UNROLL
    for (int x = 0; x < 3; ++x) {
      transform_taps([&](int y) { return held(load(taps + i + (y * 3 + x) * tap_stride)); },
                     [&](int y, Vec v) { half[y][x] = v; });
    }
    float* to = points + i;
    YOKE_UNROLL
    for (const auto& row : half) {
      transform_taps([&](int x) { return row[x]; },
                     [&](int x, Vec v) { store(v, to + x * point_stride); });
      to += kPatch * point_stride;
    }
  }
}

// The inputs of a patch along one axis.
struct Reach {
  int64_t first;
  Range inside;  // those that are not padding

  HWY_INLINE Reach(const sdk::WindowAxis& axis, int64_t output, int64_t tap)
      : first(output * axis.stride - axis.before + tap * axis.dilation),
        inside{-first, axis.input - first} {
    if (axis.dilation == 1) return;
    inside = {divide_up(std::max<int64_t>(inside.begin, 0), axis.dilation),
              divide_up(std::max<int64_t>(inside.end, 0), axis.dilation)};
  }
  HWY_INLINE bool has(int i) const { return i >= inside.begin && i < inside.end; }
};

// kBoth tells whether both axes are transformed.
template <bool kBoth>
HWY_FLATTEN float start_squares(const Squares& given, const float* in, Range band, Range slice,
                                const Points& points) {
  const Squares squares = given;  // a copy, which the stores cannot alias
  const Window& w = squares.window;
  const Split down = squares.scheme.y, across = squares.scheme.x;
  const int64_t line = w.x.input * w.channels, stride = points.point_stride;
  const int64_t y_step = w.y.dilation * line, x_step = w.x.dilation * w.channels;
  IntVec peak = hn::Zero(kInts);  // as integers, sizes keep their order, and NaN is the largest

  const auto transform = [&](const float* patch, Reach rows, Reach columns, float* out) {
    for_vectors(slice.size(), [&](int64_t c, int64_t count) {
      const auto reader = [&](const float* from, int64_t step, Range inside) {
        return [=, &peak](int i) {
          if (i < inside.begin || i >= inside.end) return zero();
          const Vec x = held(load(from + i * step, count));
          peak = hn::Max(peak, bits_of(hn::Abs(x)));
          return x;
        };
      };
      const float* from = patch + c;
      float* to = out + c;
      if constexpr (kBoth) {
        Vec half[kPatch][kPatch];
        YOKE_UNROLL
        for (int y = 0; y < kPatch; ++y, from += y_step) {
          transform_inputs(reader(from, x_step, rows.has(y) ? columns.inside : Range{}),
                           [&](int x, Vec v) { half[y][x] = v; });
        }
        YOKE_UNROLL
        for (int x = 0; x < kPatch; ++x, to += stride) {
          transform_inputs([&](int y) { return half[y][x]; },
                           [&](int y, Vec v) { store(v, to + y * kPatch * stride); });
        }
      } else {
        const auto [along, other] =
            down.taps > 1 ? std::pair(rows, columns) : std::pair(columns, rows);
        transform_inputs(
            reader(from, down.taps > 1 ? y_step : x_step, other.has(0) ? along.inside : Range{}),
            [&](int i, Vec v) { store(v, to + i * stride); });
      }
    });
  };
  for (int64_t i = band.begin; i < band.end; ++i) {
    const Squares::Square square = squares[i];
    const float* image = in + square.image * w.y.input * line + slice.begin;
    float* out = points.data + (i - band.begin) * points.square_stride;
    for (int64_t ky = 0; ky < down.kernel; ky += down.taps) {
      const Reach rows(w.y, square.y.begin, ky);
      for (int64_t kx = 0; kx < across.kernel; kx += across.taps, out += slice.size()) {
        const Reach columns(w.x, square.x.begin, kx);
        transform(image + rows.first * line + columns.first * w.channels, rows, columns, out);
      }
    }
  }
  return hn::GetLane(with_bits(hn::MaxOfLanes(kInts, peak)));
}

inline float winograd_input(const Squares& squares, const float* in, Range band, Range slice,
                            const Points& points) {
  const bool is_both = squares.scheme.points() == kPoints;
  return (is_both ? start_squares<true> : start_squares<false>)(squares, in, band, slice, points);
}

template <bool kCoded, bool kBoth>
HWY_FLATTEN void finish_squares(const Squares& given, const Points& points, Range band,
                                int64_t features, const Epilogue& epilogue) {
  const Squares squares = given;
  const Epilogue e = epilogue;
  // A square is finished as lines of pixels, and one that is a column counts as a line.
  const bool is_column = squares.scheme.x.taps == 1;
  const int64_t stride = points.point_stride, line_step = squares.y.step * squares.x.end;
  const int64_t pixel_step = is_column ? line_step : squares.x.step;
  const int64_t outputs = is_column ? squares.y.outputs : squares.x.outputs;

  for (int64_t i = band.begin; i < band.end; ++i) {
    const Squares::Square square = squares[i];
    const int64_t first = squares.first_pixel(square), lines = kBoth ? square.y.size() : 1;
    const int64_t pixels = is_column ? square.y.size() : square.x.size();
    const float* in = points.data + (i - band.begin) * points.square_stride;

    for_vectors(features, [&](int64_t c, int64_t count) {
      Vec half[kMostOutputs][kPatch];
      const float* from = in + c;
      YOKE_UNROLL
      for (int x = 0; x < kPatch; ++x, from += stride) {
        const auto point = [&](int y) { return held(load(from + y * kPatch * stride, count)); };
        if constexpr (kBoth) {
          transform_sums(squares.y.outputs, point, [&](int y, Vec v) { half[y][x] = v; });
        } else {
          half[0][x] = point(0);
        }
      }
      YOKE_UNROLL
      for (int y = 0; y < (kBoth ? kMostOutputs : 1); ++y) {
        if (y >= lines) break;
        Vec sums[kMostOutputs][1];
        transform_sums(
            outputs, [&](int x) { return half[y][x]; }, [&](int x, Vec v) { sums[x][0] = v; });
        finish<kCoded>(sums, e, first + y * line_step, c, pixels, count, pixel_step);
      }
    });
    for (int64_t y = 0; y < lines; ++y)
      activate(e, first + y * line_step, 0, pixels, features, pixel_step);
  }
}

inline void winograd_output(const Squares& squares, const Points& points, Range band,
                            int64_t features, const Epilogue& e) {
  const auto finish =
      squares.scheme.points() == kPoints
          ? (e.is_plain() ? finish_squares<false, true> : finish_squares<true, true>)
          : (e.is_plain() ? finish_squares<false, false> : finish_squares<true, false>);
  finish(squares, points, band, features, e);
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
