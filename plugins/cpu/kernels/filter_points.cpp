// Applies a small matrix along each axis of each part of a window.
#include "filter_points.hpp"

#include <array>

namespace yoke::cpu {
namespace {

using Matrix = std::array<std::array<float, kPatch>, kPatch>;

constexpr float kPlaces[] = {0, kA, -kA, kB, -kB};
constexpr int kAtInfinity = kPatch - 1;

// The square of the other pair of places.
constexpr float other_square(int point) { return point <= 2 ? kB2 : kA2; }

// As [point][tap].
Matrix forward(Split split) {
  Matrix m{{{1}}};
  if (split.taps == 1) return m;
  m[0][0] = 1 / (kA2 * kB2);
  for (int point = 1; point < kAtInfinity; ++point) {
    const float place = kPlaces[point];
    float power = 1 / (2 * place * place * (place * place - other_square(point)));
    for (int tap = 0; tap < split.taps; ++tap, power *= place) m[point][tap] = power;
  }
  m[kAtInfinity][split.taps - 1] = 1;
  return m;
}

// As [tap][point]. A tap is the first output for an input of one at its place.
Matrix backward(Split split) {
  Matrix m{{{1}}};
  if (split.taps == 1) return m;
  m[0][0] = kA2 * kB2;
  m[2][0] = -kA2 - kB2;
  for (int point = 1; point < kAtInfinity; ++point) {
    m[1][point] = -kPlaces[point] * other_square(point);
    m[2][point] = -other_square(point);
    m[3][point] = kPlaces[point];
  }
  m[split.taps - 1] = {0, 0, 0, 0, 0, 1};  // the last is also a point, and so comes back exactly
  return m;
}

using Floats = std::array<float, kLineFloats>;
using Patch = std::array<std::array<Floats, kPatch>, kPatch>;

// Applies the first `outputs` rows of a matrix to some lines of a patch, and transposes it.
void apply(const Matrix& m, int64_t outputs, int64_t inputs, int64_t lines, const Patch& from,
           Patch& to) {
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t i = 0; i < outputs; ++i) {
      Floats sum{};
      for (int64_t j = 0; j < inputs; ++j) {
        if (m[i][j] == 0) continue;
        for (int64_t c = 0; c < kLineFloats; ++c) sum[c] += m[i][j] * from[line][j][c];
      }
      to[i][line] = sum;
    }
  }
}

// Calls body(place in the patch, tap) for the taps of a part that the window has.
template <class Body>
void for_taps(const Scheme& s, int64_t part, Patch& patch, Body body) {
  const int64_t top = part / s.x.parts() * s.y.taps, left = part % s.x.parts() * s.x.taps;
  for (int64_t y = top; y < std::min(top + s.y.taps, s.y.kernel); ++y) {
    for (int64_t x = left; x < std::min(left + s.x.taps, s.x.kernel); ++x)
      body(patch[y - top][x - left], y * s.x.kernel + x);
  }
}

// Calls body(place in the patch, row of [point, part]).
template <class Body>
void for_points(const Scheme& s, int64_t part, Patch& patch, Body body) {
  for (int64_t y = 0, row = part; y < s.y.points(); ++y) {
    for (int64_t x = 0; x < s.x.points(); ++x, row += s.parts()) body(patch[y][x], row);
  }
}

// Calls body(offset, floats) for each stretch of each channel's row.
template <class Body>
void for_stretches(int64_t channels, int64_t width, int64_t count, Body body) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t c = 0; c < count; c += kLineFloats)
      body(channel * width + c, std::min(kLineFloats, count - c));
  }
}

}  // namespace

void to_points(const Variant& simd, const Scheme& s, int64_t channels, int64_t width, int64_t count,
               float* rows) {
  const int64_t stride = channels * width;
  if (s == Scheme()) {
    for (float* row = rows; row < rows + stride; row += width)
      simd.winograd_filter(row, stride, row, stride, count, nullptr);
    return;
  }
  const Matrix down = forward(s.y), across = forward(s.x);
  std::vector<Floats> taps(s.y.kernel * s.x.kernel);
  Patch patch, half;
  for_stretches(channels, width, count, [&](int64_t offset, int64_t floats) {
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap)
      std::copy_n(rows + tap * stride + offset, floats, taps[tap].begin());
    for (int64_t part = 0; part < s.parts(); ++part) {
      for (int64_t y = 0; y < s.y.taps; ++y) std::fill_n(patch[y].begin(), s.x.taps, Floats{});
      for_taps(s, part, patch, [&](Floats& place, int64_t tap) { place = taps[tap]; });
      apply(across, s.x.points(), s.x.taps, s.y.taps, patch, half);
      apply(down, s.y.points(), s.y.taps, s.x.points(), half, patch);
      for_points(s, part, patch, [&](const Floats& place, int64_t row) {
        std::copy_n(place.begin(), floats, rows + row * stride + offset);
      });
    }
  });
}

std::vector<float> to_taps(const Scheme& s, int64_t channels, int64_t width, const float* points) {
  const int64_t stride = channels * width;
  const Matrix down = backward(s.y), across = backward(s.x);
  std::vector<float> taps(s.y.kernel * s.x.kernel * stride);
  Patch patch{}, half;
  for_stretches(channels, width, width, [&](int64_t offset, int64_t floats) {
    for (int64_t part = 0; part < s.parts(); ++part) {
      for_points(s, part, patch, [&](Floats& place, int64_t row) {
        std::copy_n(points + row * stride + offset, floats, place.begin());
      });
      apply(across, s.x.taps, s.x.points(), s.y.points(), patch, half);
      apply(down, s.y.taps, s.y.points(), s.x.taps, half, patch);
      for_taps(s, part, patch, [&](const Floats& place, int64_t tap) {
        std::copy_n(place.begin(), floats, &taps[tap * stride + offset]);
      });
    }
  });
  return taps;
}

}  // namespace yoke::cpu
