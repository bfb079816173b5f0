// The geometry of Winograd's algorithm, which makes a square of outputs from a patch of inputs with
// one multiplication at each of the patch's points. Along an axis, six points give 7 - r outputs of
// r taps. A longer window is cut into parts, whose products add up as those of channels do.
#pragma once

#include <algorithm>

#include "variant.hpp"

namespace yoke::cpu {

inline constexpr int kPatch = 6, kPoints = kPatch * kPatch;
inline constexpr int kFewestTaps = 3, kMostTaps = 5, kMostOutputs = kPatch + 1 - kFewestTaps;

// The transforms evaluate polynomials at 0, a, -a, b, -b and infinity. Points near 1 lose far fewer
// digits than 1 and 2.
inline constexpr float kA = 0.625F, kB = 1.5F;
inline constexpr float kA2 = kA * kA, kB2 = kB * kB;

// One axis of a window, as parts of so many taps. With one tap, the axis is not transformed.
struct Split {
  int64_t kernel = 3, taps = 3;

  constexpr int64_t parts() const { return divide_up(kernel, taps); }
  constexpr int64_t points() const { return taps > 1 ? kPatch : 1; }
  constexpr int64_t outputs() const { return points() + 1 - taps; }
  bool operator==(const Split&) const = default;
};

// The default is F(4x4, 3x3).
struct Scheme {
  Split y, x;

  constexpr int64_t parts() const { return y.parts() * x.parts(); }
  constexpr int64_t points() const { return y.points() * x.points(); }
  bool operator==(const Scheme&) const = default;
};

// The squares along one axis. Those of a dilated window are as widely spaced, and interleave.
struct SquareAxis {
  int64_t outputs = 1, step = 1;  // of a square, and from one of them to the next
  int64_t end = 0, count = 0;

  SquareAxis(const sdk::WindowAxis& axis, Split split)
      : outputs(split.outputs()),
        step(split.taps > 1 ? axis.dilation : 1),
        end(axis.output),
        count(end / (outputs * step) * step + std::min(end % (outputs * step), step)) {}

  // Where a square's outputs begin, and that plus their number.
  Range operator[](int64_t square) const {
    if (step == 1) return {square * outputs, std::min((square + 1) * outputs, end)};
    const int64_t first = square / step * outputs * step + square % step;
    return {first, first + std::min(outputs, divide_up(end - first, step))};
  }
};

struct Squares {
  struct Square {
    int64_t image;
    Range y, x;
  };

  Window window;
  Scheme scheme;
  SquareAxis y{window.y, scheme.y}, x{window.x, scheme.x};

  int64_t count() const { return window.images * y.count * x.count; }
  Square operator[](int64_t i) const {
    return {i / x.count / y.count, y[i / x.count % y.count], x[i % x.count]};
  }
  int64_t first_pixel(const Square& s) const {
    return (s.image * y.end + s.y.begin) * x.end + s.x.begin;
  }
};

// Transformed patches, as [point, square, part, channel], or their sums.
struct Points {
  float* data = nullptr;
  int64_t point_stride = 0, square_stride = 0;
};

}  // namespace yoke::cpu
