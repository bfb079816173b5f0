// Softmax along rows, its logarithm, and the part of it that attention needs.
#pragma once

#include "rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// The largest term of each row, in every lane. A NaN may be lost here, but still reaches the sum.
template <int kRows, class Term>
HWY_INLINE void find_peaks(Vec (&peaks)[kRows], int64_t size, Term term) {
  fold_band(
      peaks, size, splat(-kInfinity), [](Vec a, Vec b) { return hn::Max(a, b); }, term);
  YOKE_UNROLL
  for (Vec& peak : peaks) peak = hn::MaxOfLanes(kFloats, peak);
}

HWY_INLINE Vec exp_nonpositive(Vec x) { return exp2_nonpositive(x * splat(kLog2E)); }

HWY_FLATTEN inline void softmax(const float* in, float* out, int64_t rows, int64_t n) {
  for_bands(rows, n, [&](auto height, int64_t top) {
    constexpr int kRows = decltype(height)::value;
    const auto logit = [&](int r, int64_t i, int64_t count) {
      return load(in + (top + r) * n + i, count);
    };
    // A partial vector waits in `ends`, since it would be slow to read back.
    Vec peaks[kRows], sums[kRows], ends[kRows] = {};
    find_peaks(peaks, n, logit);
    sum_band(sums, n, [&](int r, int64_t i, int64_t count) {
      const Vec power = exp_nonpositive(logit(r, i, count) - peaks[r]);
      if (count < kLanes) return ends[r] = power;
      store(power, out + (top + r) * n + i);
      return power;
    });
    YOKE_UNROLL
    for (Vec& sum : sums) sum = splat(1) / sum;
    for_vectors(n, [&](int64_t i, int64_t count) {
      YOKE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        float* y = out + (top + r) * n + i;
        store((count < kLanes ? ends[r] : load(y)) * sums[r], y, count);
      }
    });
  });
}

HWY_FLATTEN inline void log_softmax(const float* in, float* out, int64_t rows, int64_t n) {
  for_bands(rows, n, [&](auto height, int64_t top) {
    constexpr int kRows = decltype(height)::value;
    const auto logit = [&](int r, int64_t i, int64_t count) {
      return load(in + (top + r) * n + i, count);
    };
    Vec peaks[kRows], sums[kRows];
    find_peaks(peaks, n, logit);
    // The peak's own power of 1 is kept out of the sum, where it would drown the small ones.
    size_t ties[kRows] = {};
    sum_band(sums, n, [&](int r, int64_t i, int64_t count) {
      const Vec shifted = first(count, logit(r, i, count) - peaks[r], splat(-kInfinity));
      ties[r] += hn::CountTrue(kFloats, shifted == zero());
      return hn::IfThenZeroElse(shifted == zero(), exp_nonpositive(shifted));
    });
    YOKE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r] = log1p(sums[r] + splat(static_cast<float>(ties[r]) - 1));
    }
    for_vectors(n, [&](int64_t i, int64_t count) {
      YOKE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        store(logit(r, i, count) - peaks[r] - sums[r], out + (top + r) * n + i, count);
      }
    });
  });
}

template <int kMaskStep>
HWY_FLATTEN void weigh_masked(const Scores s) {
  const Vec scale = splat(s.scale);
  for_bands(s.rows, s.columns, [&](auto height, int64_t top) {
    constexpr int kRows = decltype(height)::value;
    float* x = s.data + top * s.stride;
    const float* mask = static_cast<const float*>(s.mask.data) + top * s.mask.stride;
    Vec peaks[kRows], sums[kRows];
    find_peaks(peaks, s.columns, [&](int r, int64_t i, int64_t count) {
      const float* m = mask + r * s.mask.stride;
      const Vec bias = kMaskStep == 0 ? splat(*m) : load(m + i, count);
      const Vec logit = hn::MulAdd(load(x + r * s.stride + i), scale, bias);
      store(logit, x + r * s.stride + i);
      return logit;
    });
    sum_band(sums, s.columns, [&](int r, int64_t i, int64_t) {
      const Vec power = exp_nonpositive(load(x + r * s.stride + i) - peaks[r]);
      store(power, x + r * s.stride + i);
      return power;
    });
    YOKE_UNROLL
    for (int r = 0; r < kRows; ++r) s.sums[top + r] = hn::GetLane(sums[r]);
  });
}

inline void weigh(const Scores& scores) {
  (scores.mask.step == 0 ? weigh_masked<0> : weigh_masked<1>)(scores);
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
