// Attention's products for a few queries, which are bound by the reading of the keys and values.
#pragma once

#include <type_traits>

#include "vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// Calls body(rows, first, apart) for groups of rows, where `rows` is a constant. The hardware
// fetches contiguous rows fastest as several streams, and prefetches fetch others fastest as one.
template <class Body>
HWY_INLINE void for_groups(const Streamed& s, Body body) {
  constexpr int kRows = 4;
  constexpr int64_t kLead = 16;  // rows
  const int64_t groups = s.rows / kRows;
  const bool prefetches = s.bypasses || s.stride != s.depth;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t row = prefetches ? group * kRows : group;
    for (int i = 0; prefetches && i < kRows; ++i) {
      const float* ahead = s.data + (row + i + kLead) * s.stride;
      s.bypasses ? prefetch<false, true>(ahead, s.depth) : prefetch(ahead, s.depth);
    }
    body(std::integral_constant<int, kRows>(), row, prefetches ? 1 : groups);
  }
  for (int64_t row = groups * kRows; row < s.rows; ++row) {
    body(std::integral_constant<int, 1>(), row, 0);
  }
}

HWY_FLATTEN inline void score_keys(const Streamed& given, const float* queries, int64_t stride,
                                   const Scores& scores) {
  const Streamed keys = given;
  for_groups(keys, [&](auto rows, int64_t row, int64_t apart) {
    constexpr int kRows = decltype(rows)::value;
    for (int64_t q = 0; q < scores.rows; ++q) {
      Vec sums[kRows];
      YOKE_UNROLL
      for (Vec& sum : sums) sum = zero();
      for_vectors(keys.depth, [&](int64_t c, int64_t count) {
        const Vec query = load(queries + q * stride + c, count);
        YOKE_UNROLL
        for (int i = 0; i < kRows; ++i) {
          sums[i] = hn::MulAdd(query, load(keys.data + (row + i * apart) * keys.stride + c, count),
                               sums[i]);
        }
      });
      YOKE_UNROLL
      for (int i = 0; i < kRows; ++i)
        scores.data[q * scores.stride + row + i * apart] = hn::GetLane(sum_of_lanes(sums[i]));
    }
  });
}

HWY_FLATTEN inline void mix_values(const Streamed& given, const Scores& weights, float* sums) {
  const Streamed values = given;
  const int64_t width = round_up(values.depth, kLanes);
  std::fill_n(sums, weights.rows * width, 0.0F);
  for_groups(values, [&](auto rows, int64_t row, int64_t apart) {
    constexpr int kRows = decltype(rows)::value;
    for (int64_t q = 0; q < weights.rows; ++q) {
      Vec factors[kRows];
      YOKE_UNROLL
      for (int i = 0; i < kRows; ++i)
        factors[i] = splat(weights.data[q * weights.stride + row + i * apart]);
      for_vectors(values.depth, [&](int64_t c, int64_t count) {
        Vec sum = zero();
        YOKE_UNROLL
        for (int i = 0; i < kRows; ++i) {
          sum = hn::MulAdd(factors[i],
                           load(values.data + (row + i * apart) * values.stride + c, count), sum);
        }
        store(load(sums + q * width + c) + sum, sums + q * width + c);
      });
    }
  });
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
