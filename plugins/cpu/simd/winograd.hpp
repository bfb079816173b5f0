// The transforms of Winograd's F(4x4, 3x3), with channels along the lanes of a vector. They
// evaluate polynomials at 0, a, -a, b, -b and infinity. Points near 1 lose far fewer digits than 1
// and 2.
#pragma once

#include "epilogue.hpp"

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

template <class In, class Out>
HWY_INLINE void transform_sums(In in, Out out) {
  const Vec m1 = in(1), m2 = in(2), m3 = in(3), m4 = in(4);
  const Vec even_a = m1 + m2, odd_a = m1 - m2, even_b = m3 + m4, odd_b = m3 - m4;
  out(0, in(0) + even_a + even_b);
  out(1, scaled_add(kA, odd_a, splat(kB) * odd_b));
  out(2, scaled_add(kA2, even_a, splat(kB2) * even_b));
  out(3, scaled_add(kA2 * kA, odd_a, scaled_add(kB2 * kB, odd_b, in(5))));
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

// Where a square of outputs begins.
struct Corner {
  int64_t image, y, x;

  Corner(const Window& w, int64_t square) {
    const int64_t across = divide_up(w.x.output, kSquare), down = divide_up(w.y.output, kSquare);
    image = square / across / down;
    y = square / across % down * kSquare;
    x = square % across * kSquare;
  }
};

HWY_FLATTEN inline void winograd_input(const Window& w, const float* in, Range squares, Range slice,
                                       const Points& points) {
  const int64_t channels = w.channels, line = w.x.input * channels, stride = points.point_stride;
  for (int64_t square = squares.begin; square < squares.end; ++square) {
    const Corner corner(w, square);
    const int64_t top = corner.y - w.y.before, left = corner.x - w.x.before;
    const float* patch =
        in + (corner.image * w.y.input + top) * line + left * channels + slice.begin;
    float* out = points.data + (square - squares.begin) * points.square_stride;
    const Range rows{-top, w.y.input - top}, columns{-left, w.x.input - left};

    for_vectors(slice.size(), [&](int64_t c, int64_t count) {
      Vec half[kPatch][kPatch];
      const float* from = patch + c;
      YOKE_UNROLL
      for (int y = 0; y < kPatch; ++y, from += line) {
        const Range inside = y >= rows.begin && y < rows.end ? columns : Range{};
        transform_inputs(
            [&](int x) {
              return x >= inside.begin && x < inside.end ? held(load(from + x * channels, count))
                                                         : zero();
            },
            [&](int x, Vec v) { half[y][x] = v; });
      }
      float* to = out + c;
      YOKE_UNROLL
      for (int x = 0; x < kPatch; ++x, to += stride) {
        transform_inputs([&](int y) { return half[y][x]; },
                         [&](int y, Vec v) { store(v, to + y * kPatch * stride); });
      }
    });
  }
}

template <bool kCoded>
HWY_FLATTEN void finish_squares(const Window& w, const Points& points, Range squares,
                                int64_t features, const Epilogue& given) {
  const Epilogue epilogue = given;  // a copy, which the stores cannot alias

  const int64_t stride = points.point_stride, width = w.x.output;
  for (int64_t square = squares.begin; square < squares.end; ++square) {
    const Corner corner(w, square);
    const int64_t first_row = (corner.image * w.y.output + corner.y) * width + corner.x;
    const int64_t lines = std::min<int64_t>(kSquare, w.y.output - corner.y);
    const int64_t pixels = std::min<int64_t>(kSquare, width - corner.x);
    const float* in = points.data + (square - squares.begin) * points.square_stride;

    for_vectors(features, [&](int64_t c, int64_t count) {
      Vec half[kSquare][kPatch];
      const float* from = in + c;
      YOKE_UNROLL
      for (int x = 0; x < kPatch; ++x, from += stride) {
        transform_sums([&](int y) { return held(load(from + y * kPatch * stride, count)); },
                       [&](int y, Vec v) { half[y][x] = v; });
      }
      YOKE_UNROLL
      for (int y = 0; y < kSquare; ++y) {
        if (y >= lines) break;
        Vec sums[kSquare][1];
        transform_sums([&](int x) { return half[y][x]; }, [&](int x, Vec v) { sums[x][0] = v; });
        finish<kCoded>(sums, epilogue, first_row + y * width, c, pixels, count);
      }
    });
    for (int64_t y = 0; y < lines; ++y) {
      activate(epilogue, first_row + y * width, 0, pixels, features);
    }
  }
}

inline void winograd_output(const Window& w, const Points& points, Range squares, int64_t features,
                            const Epilogue& e) {
  (e.is_plain() ? finish_squares<false> : finish_squares<true>)(w, points, squares, features, e);
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
