// Finishes a tile of sums while it is still in registers.
#pragma once

#include <utility>

#include "codes.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// Calls body(sum, row, column, count) for each vector in the first `rows` rows of a tile that is
// `columns` floats wide. Only the last vector of a row can be partial.
template <int kRows, int kVectors, class Body>
HWY_INLINE void for_tile(Vec (&sums)[kRows][kVectors], int64_t rows, int64_t columns, Body body) {
  YOKE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (r >= rows) break;
    YOKE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      body(sums[r][v], r, v * kLanes, v + 1 < kVectors ? kLanes : columns - v * kLanes);
    }
  }
}

// Does all of the epilogue but its map, for the tile whose corner is (row, column) and whose rows
// are `step` apart. Without kCoded, the epilogue must be plain.
template <bool kCoded = true, int kRows, int kVectors>
HWY_INLINE void finish(Vec (&sums)[kRows][kVectors], const Epilogue& e, int64_t row, int64_t column,
                       int64_t rows, int64_t columns, int64_t step = 1) {
  const auto add_row = [&](const float* row_of_terms) {
    if (row_of_terms == nullptr) return;
    for_tile(sums, kRows, columns, [&](Vec& sum, int, int64_t c, int64_t count) {
      sum += load(row_of_terms + column + c, count);
    });
  };
  if (e.scale != nullptr) {
    YOKE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t c = column + v * kLanes,
                    count = v + 1 < kVectors ? kLanes : columns - v * kLanes;
      const Vec scale = load(e.scale + c, count);
      const Vec bias = e.bias != nullptr ? load(e.bias + c, count) : splat(-0.0F);
      YOKE_UNROLL
      for (auto& sum : sums) sum[v] = hn::MulAdd(sum[v], scale, bias);
    }
  } else {
    add_row(e.bias);
  }
  if (kCoded && !e.rounding.is_plain()) {
    const Coder coder(e.rounding);
    for_tile(sums, kRows, columns,
             [&](Vec& sum, auto...) { sum = coder.real_of(coder.quick_steps(sum)); });
    add_row(e.shift);
  }

  const auto add_residual = [&]<class T>(T, auto read) {
    const T* residual = static_cast<const T*>(e.residual) + row * e.residual_stride + column;
    for_tile(sums, rows, columns, [&](Vec& sum, int r, int64_t c, int64_t count) {
      sum += read(residual + r * step * e.residual_stride + c, count);
    });
  };
  if (e.residual != nullptr && (!kCoded || e.residual_coding.is_plain())) {
    add_residual(float{}, [](const float* from, int64_t count) { return load(from, count); });
  } else if (e.residual != nullptr) {
    const Coder coder(e.residual_coding);
    add_residual(uint8_t{}, [&](const uint8_t* from, int64_t count) {
      return coder.real_of(load_bytes(from, count));
    });
  }

  const auto write = [&]<class T>(T, auto put) {
    const int64_t stride = step * e.out_stride;
    T* out = static_cast<T*>(e.out) + row * e.out_stride + column;
    for_tile(sums, rows, columns, [&](Vec& sum, int r, int64_t c, int64_t count) {
      put(sum, out + r * stride + c, count);
    });
  };
  const float low = e.activation.low, high = e.activation.high;
  if (kCoded && e.out_coding.format == Format::u8) {
    Coder coder(e.out_coding);
    if (low > -kInfinity || high < kInfinity) coder.clamp_to(low, high);
    return write(uint8_t{}, [&](Vec sum, uint8_t* to, int64_t count) {
      store_bytes(coder.code_of(coder.quick_steps(sum)), to, count);
    });
  }
  if (low > -kInfinity) {
    for_tile(sums, kRows, columns, [&](Vec& sum, auto...) { sum = at_least(sum, splat(low)); });
  }
  if (high < kInfinity) {
    for_tile(sums, kRows, columns, [&](Vec& sum, auto...) { sum = at_most(sum, splat(high)); });
  }
  if (kCoded && kHasBf16 && e.out_coding.format == Format::bf16) {
    return write(uint16_t{},
                 [](Vec sum, uint16_t* to, int64_t count) { store_bf16(sum, to, count); });
  }
  write(float{}, [](Vec sum, float* to, int64_t count) { store(sum, to, count); });
}

// The map needs the registers for itself, so it runs on what `finish` has just left in the cache.
HWY_INLINE void activate(const Epilogue& e, int64_t row, int64_t column, int64_t rows,
                         int64_t columns, int64_t step = 1) {
  if (e.activation.map == nullptr || !e.out_coding.is_plain()) return;
  float* out = static_cast<float*>(e.out) + row * e.out_stride + column;
  const int64_t stride = step * e.out_stride;
  if (columns == stride) columns *= std::exchange(rows, 1);
  e.activation.map({rows, columns, out, stride, {{out, stride}}, e.activation.parameters});
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
