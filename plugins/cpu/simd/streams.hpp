// Attention's products for a few queries, which are bound by the reading of the keys and values.
#pragma once

#include <type_traits>

#include "vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// One stream of addresses does not keep the memory busy, so rows are taken from several parts of
// the matrix at once. Calls body(streams, row, apart) for rows `row + i * apart`, where i is below
// the constant `streams`.
template <class Body>
HWY_INLINE void for_streams(const Streamed& s, Body body) {
  constexpr int kStreams = 4;
  constexpr int64_t kLead = 8;  // rows
  const int64_t apart = s.rows / kStreams;
  for (int64_t row = 0; row < apart; ++row) {
    for (int i = 0; i < kStreams; ++i) {
      const float* ahead = s.data + (row + i * apart + kLead) * s.stride;
      if (s.bypasses) {
        prefetch<false, true>(ahead, s.depth);
      } else if (s.stride != s.depth) {  // the hardware follows dense rows best without help
        prefetch(ahead, s.depth);
      }
    }
    body(std::integral_constant<int, kStreams>(), row, apart);
  }
  for (int64_t row = kStreams * apart; row < s.rows; ++row) {
    body(std::integral_constant<int, 1>(), row, 0);
  }
}

HWY_FLATTEN inline void score_keys(const Streamed& given, const float* queries, int64_t stride,
                                   const Scores& scores) {
  const Streamed keys = given;
  for_streams(keys, [&](auto streams, int64_t row, int64_t apart) {
    constexpr int kStreams = decltype(streams)::value;
    for (int64_t q = 0; q < scores.rows; ++q) {
      Vec sums[kStreams];
      YOKE_UNROLL
      for (Vec& sum : sums) sum = zero();
      for_vectors(keys.depth, [&](int64_t c, int64_t count) {
        const Vec query = load(queries + q * stride + c, count);
        YOKE_UNROLL
        for (int i = 0; i < kStreams; ++i) {
          sums[i] = hn::MulAdd(query, load(keys.data + (row + i * apart) * keys.stride + c, count),
                               sums[i]);
        }
      });
      YOKE_UNROLL
      for (int i = 0; i < kStreams; ++i)
        scores.data[q * scores.stride + row + i * apart] = hn::GetLane(sum_of_lanes(sums[i]));
    }
  });
}

HWY_FLATTEN inline void mix_values(const Streamed& given, const Scores& weights, float* sums) {
  const Streamed values = given;
  const int64_t width = round_up(values.depth, kLanes);
  std::fill_n(sums, weights.rows * width, 0.0F);
  for_streams(values, [&](auto streams, int64_t row, int64_t apart) {
    constexpr int kStreams = decltype(streams)::value;
    for (int64_t q = 0; q < weights.rows; ++q) {
      Vec factors[kStreams];
      YOKE_UNROLL
      for (int i = 0; i < kStreams; ++i)
        factors[i] = splat(weights.data[q * weights.stride + row + i * apart]);
      for_vectors(values.depth, [&](int64_t c, int64_t count) {
        Vec sum = zero();
        YOKE_UNROLL
        for (int i = 0; i < kStreams; ++i) {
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
