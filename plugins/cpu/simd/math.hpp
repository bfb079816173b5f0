// Transcendental functions of float32, within about 1e-6 of the truth. The polynomials are minimax
// fits on the stated intervals. All of them pass NaN on.
#pragma once

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

#include "vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// c0 + c1 x + c2 x^2...
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

// (2^x - 1) / x and 2^x, on [-0.5, 0.5].
HWY_INLINE Vec exp2_slope(Vec x) {
  return polynomial(x, 0.693146978F, 0.24022242F, 0.0555073376F, 0.00967151798F, 0.00132647423F);
}
HWY_INLINE Vec exp2_fraction(Vec x) { return hn::MulAdd(exp2_slope(x), x, splat(1)); }

// Adding this rounds a float to an integer n, and leaves the exponent field of 2^n in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

HWY_INLINE Vec power_of_two(Vec rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded)));
}

// 2^x is power * 2^fraction, for x in [-127, 128]. The ends give a power of 0 and of infinity.
struct Reduced {
  Vec power, fraction;
};
HWY_INLINE Reduced reduced(Vec x) {
  const Vec rounded = x + splat(kRounder);
  return {power_of_two(rounded), x - (rounded - splat(kRounder))};
}

HWY_INLINE Vec exp2_in_range(Vec x) {
  const auto [power, fraction] = reduced(x);
  return exp2_fraction(fraction) * power;
}

// 2^x for an x that is seldom below -64, where the result is only known to be tiny.
HWY_INLINE Vec exp2_moderate(Vec x) {
#if HWY_TARGET == HWY_AVX3
  const Vec fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return Vec{_mm512_maskz_scalef_ps(0xFFFF, exp2_fraction(fraction).raw, (x - fraction).raw)};
#else
  return exp2_in_range(clamp(x, -64, 128));
#endif
}

HWY_INLINE Vec exp2_nonpositive(Vec x) { return exp2_in_range(at_least(x, splat(-127))); }

HWY_INLINE Vec exp(Vec x) {
  constexpr float kLn2High = 0x1.62ep-1F;  // short enough that its multiples are exact
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  x = clamp(x, -105, 89);
  const Vec n = hn::MulAdd(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  const Vec rest = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  // 2^n is applied in two halves, so that the result can overflow or be subnormal.
  const Vec half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vec other = n - (half - splat(kRounder)) + splat(kRounder);
  return exp2_fraction(rest * splat(kLog2E)) * power_of_two(half) * power_of_two(other);
}

// Near 0, where exp(x) - 1 would cancel, it is Taylor's series.
HWY_INLINE Vec expm1(Vec x) {
  const Vec near = x * polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                  1.0F / 5040, 1.0F / 40320);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), near, exp(x) - splat(1));
}

// y sigmoid(slope x).
HWY_INLINE Vec gated(Vec y, Vec x, float slope) {
  return y / (splat(1) + exp2_moderate(x * splat(-slope * kLog2E)));
}

HWY_INLINE Vec sigmoid(Vec x) { return gated(splat(1), x, 1); }

// It is -m / (2 + m) for m = exp(-2 |x|) - 1, which is summed so that it does not cancel near 0.
HWY_INLINE Vec tanh(Vec x) {
  const auto [power, fraction] = reduced(at_least(hn::Abs(x) * splat(-2 * kLog2E), splat(-127)));
  const Vec m = hn::MulAdd(fraction * power, exp2_slope(fraction), power - splat(1));
  return hn::CopySign(m / (m + splat(2)), x);
}

// The normal distribution's mass above x, on [0, kTailEnd].
inline constexpr float kTailEnd = 6;
HWY_INLINE Vec normal_tail(Vec x) {
#if HWY_TARGET == HWY_AVX3
  // A vector holds one coefficient of 16 quartics. Quartic i is for the x nearest to 0.4 i.
  alignas(kCacheLine) static constexpr float kQuartics[5][kLanes] = {
      {5.0e-1F, 4.9994567e-1F, 4.9960178e-1F, 5.0909585e-1F, 5.561021e-1F, 6.339368e-1F,
       6.65435e-1F, 5.810366e-1F, 4.051736e-1F, 2.2399276e-1F, 9.863378e-2F, 3.486457e-2F,
       9.969454e-3F, 2.321987e-3F, 4.4307136e-4F, 1.16865354e-4F},
      {-3.9894068e-1F, -3.9814743e-1F, -3.9541656e-1F, -4.311498e-1F, -5.633997e-1F, -7.369053e-1F,
       -7.9680055e-1F, -6.6940767e-1F, -4.3598208e-1F, -2.2282945e-1F, -9.056501e-2F,
       -2.9604128e-2F, -7.854453e-3F, -1.7037848e-3F, -3.039338e-4F, -7.661278e-5F},
      {-6.3125415e-5F, -4.51454e-3F, -1.2593253e-2F, 3.8073685e-2F, 1.781567e-1F, 3.2355452e-1F,
       3.6624628e-1F, 2.9407188e-1F, 1.777809e-1F, 8.367689e-2F, 3.1316433e-2F, 9.453193e-3F,
       2.325047e-3F, 4.6945183e-4F, 7.825996e-5F, 1.8850671e-5F},
      {6.736492e-2F, 7.904133e-2F, 8.96235e-2F, 5.7528354e-2F, -8.685957e-3F, -6.297087e-2F,
       -7.648992e-2F, -5.8299325e-2F, -3.2526948e-2F, -1.4049201e-2F, -4.8315483e-3F, -1.34509e-3F,
       -3.0643892e-4F, -5.7562003e-5F, -8.964295e-6F, -2.063145e-6F},
      {-4.9728616e-3F, -1.7374188e-2F, -2.2560235e-2F, -1.4892704e-2F, -3.1077298e-3F, 4.5108e-3F,
       6.115627e-3F, 4.3947054e-3F, 2.2508889e-3F, 8.8936626e-4F, 2.8052393e-4F, 7.1944065e-5F,
       1.5170859e-5F, 2.6498851e-6F, 3.8538846e-7F, 8.474344e-8F}};
  const auto piece = hn::BitCast(kInts, hn::MulAdd(x, splat(2.5F), splat(0x1p23F)));
  const auto coefficient = [&](int power) {
    return Vec{_mm512_maskz_permutexvar_ps(0xFFFF, piece.raw, load(kQuartics[power]).raw)};
  };
  Vec sum = coefficient(4);
  YOKE_UNROLL
  for (int power = 3; power >= 0; --power) sum = hn::MulAdd(sum, x, coefficient(power));
  return sum;
#else
  return exp2_in_range(polynomial(x, -1.0F, -1.15112751F, -0.458996308F, -0.0531354F,
                                  0.00792791101F, -0.000732672652F, 3.0225808e-05F));
#endif
}

// Near 0 it is a series in x^2, which keeps the relative error small.
HWY_INLINE Vec erf(Vec x) {
  constexpr float kNearZero = 0.6F;
  const Vec scaled = at_most(hn::Abs(x) * splat(std::numbers::sqrt2_v<float>), splat(kTailEnd));
  const Vec far = hn::CopySign(hn::NegMulAdd(splat(2), normal_tail(scaled), splat(1)), x);
  const Vec near = x * polynomial(x * x, 1.12837916F, -0.376125171F, 0.112810533F, -0.0266497064F,
                                  0.00451611976F);
  return hn::IfThenElse(hn::Abs(x) < splat(kNearZero), near, far);
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(kTailEnd));
  return hn::NegMulAdd(size, normal_tail(size), at_least(x, zero()));
}

// (1 + tanh(u)) / 2 is sigmoid(2 u).
HWY_INLINE Vec gelu_tanh(Vec x) {
  constexpr float kFactor = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return gated(x, x * polynomial(x * x, 1.0F, 0.044715F), kFactor);
}

// The C library's answer for each lane: the way out for arguments that vector code does not cover.
template <float (*kFunction)(float, float)>
HWY_NOINLINE Vec by_lanes(Vec x, Vec y) {
  float xs[kLanes], ys[kLanes];
  store(x, xs);
  store(y, ys);
  for (int64_t i = 0; i < kLanes; ++i) xs[i] = kFunction(xs[i], ys[i]);
  return load(xs);
}

inline float scalar_sin(float x, float /*unused*/) { return std::sin(x); }
inline float scalar_cos(float x, float /*unused*/) { return std::cos(x); }
inline float scalar_pow(float x, float y) { return std::pow(x, y); }

HWY_INLINE bool is_small_angle(Vec x) { return hn::AllTrue(kFloats, hn::Abs(x) < splat(1000)); }

HWY_INLINE Vec sin(Vec x) {
  return is_small_angle(x) ? hn::Sin(kFloats, x) : by_lanes<scalar_sin>(x, x);
}

HWY_INLINE Vec cos(Vec x) {
  return is_small_angle(x) ? hn::Cos(kFloats, x) : by_lanes<scalar_cos>(x, x);
}

HWY_INLINE Vec log(Vec x) {
  const Vec positive = hn::IfThenElse(x < splat(kInfinity), hn::Log(kFloats, x), x);
  return hn::IfThenElse(x > zero(), positive,
                        hn::IfThenElse(x == zero(), splat(-kInfinity), splat(kNaN)));
}

// The quotient undoes the rounding of the sum.
HWY_INLINE Vec log1p(Vec x) {
  const Vec sum = x + splat(1);
  const auto is_own_result = hn::Or(sum == splat(1), x == splat(kInfinity));
  return hn::IfThenElse(is_own_result, x, log(sum) * (x / (sum - splat(1))));
}

// For positive, finite x and finite y. In float64 the error is too small to survive the rounding,
// so a power that float32 holds comes out exactly.
HWY_INLINE Vec positive_pow(Vec x, Vec y) {
  constexpr hn::ScalableTag<double> kDoubles;
  constexpr hn::Rebind<float, hn::ScalableTag<double>> kHalf;
  constexpr double kBeyondRange = 200;
  float xs[kLanes], ys[kLanes];
  store(x, xs);
  store(y, ys);
  YOKE_UNROLL
  for (size_t i = 0; i < kLanes; i += hn::MaxLanes(kDoubles)) {
    const auto exponent = hn::Log(kDoubles, hn::PromoteTo(kDoubles, hn::LoadU(kHalf, xs + i))) *
                          hn::PromoteTo(kDoubles, hn::LoadU(kHalf, ys + i));
    const auto bounded =
        hn::Clamp(exponent, hn::Set(kDoubles, -kBeyondRange), hn::Set(kDoubles, kBeyondRange));
    const auto power = hn::Exp(kDoubles, bounded);
#if HWY_TARGET == HWY_SCALAR  // whose DemoteTo stops at the largest float, short of infinity
    xs[i] = static_cast<float>(hn::GetLane(power));
#else
    hn::StoreU(hn::DemoteTo(kHalf, power), kHalf, xs + i);
#endif
  }
  return load(xs);
}

HWY_INLINE Vec pow(Vec x, Vec y) {
  if (hn::AllTrue(kFloats, y == splat(2))) return x * x;
  if (hn::AllTrue(kFloats, y == splat(3))) return x * x * x;
  const auto is_positive = hn::And(x > zero(), x < splat(kInfinity));
  if (hn::AllTrue(kFloats, hn::And(is_positive, hn::Abs(y) < splat(kInfinity)))) {
    return hn::AllTrue(kFloats, y == splat(0.5F)) ? hn::Sqrt(x) : positive_pow(x, y);
  }
  return by_lanes<scalar_pow>(x, y);
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
