// Turns floats into 8-bit codes or bfloat16, and back.
#pragma once

#include "vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

using IntVec = hn::Vec<Ints>;

HWY_INLINE IntVec bits_of(Vec v) { return hn::BitCast(kInts, v); }
HWY_INLINE Vec with_bits(IntVec v) { return hn::BitCast(kFloats, v); }

#if HWY_TARGET == HWY_AVX3
HWY_INLINE __mmask16 mask_of(int64_t count) { return count >= kLanes ? 0xFFFF : (1 << count) - 1; }
#endif

// Like `load` and `store`, these touch only the first `count` elements.
HWY_INLINE IntVec load_bytes(const uint8_t* from, int64_t count) {
  constexpr hn::Rebind<uint8_t, Ints> kBytes;
  if (HWY_LIKELY(count >= kLanes)) return hn::PromoteTo(kInts, hn::LoadU(kBytes, from));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kInts,
                       hn::Vec<decltype(kBytes)>{_mm_maskz_loadu_epi8(mask_of(count), from)});
#else
  uint8_t lanes[kLanes] = {};
  std::memcpy(lanes, from, count);
  return hn::PromoteTo(kInts, hn::LoadU(kBytes, lanes));
#endif
}

HWY_INLINE void store_bytes(IntVec v, uint8_t* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw);
  if (HWY_LIKELY(count >= kLanes)) return _mm_storeu_si128(reinterpret_cast<__m128i*>(to), bytes);
  _mm_mask_storeu_epi8(to, mask_of(count), bytes);
#else
  constexpr hn::Rebind<uint8_t, Ints> kBytes;
  const auto bytes = hn::U8FromU32(hn::BitCast(hn::RebindToUnsigned<Ints>(), v));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kBytes, to);
  uint8_t lanes[kLanes];
  hn::StoreU(bytes, kBytes, lanes);
  std::memcpy(to, lanes, count);
#endif
}

// Only a processor with AVX512-BF16 is given that format.
inline constexpr bool kHasBf16 = HWY_TARGET == HWY_AVX3;

HWY_INLINE void store_bf16([[maybe_unused]] Vec v, [[maybe_unused]] uint16_t* to,
                           [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_AVX3
  __m256i halves;
  asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(v.raw));
  if (HWY_LIKELY(count >= kLanes)) {
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), halves);
  }
  _mm256_mask_storeu_epi16(to, mask_of(count), halves);
#endif
}

// Works on a number of steps plus kWhole, a sum that has no bits after the point and so is rounded
// to the nearest, with ties to even.
class Coder {
 public:
  HWY_INLINE explicit Coder(const Coding& coding)
      : scale_(coding.scale),
        zero_(coding.zero),
        low_(splat(kWhole - coding.zero)),
        high_(splat(kWhole - coding.zero + 255)) {}

  // By ONNX's definition. NaN becomes the lowest code.
  HWY_INLINE Vec steps(Vec x) const {
    const Vec sum = x / splat(scale_) + splat(kWhole);
    return hn::Min(HWY_ARCH_X86 ? hn::Max(sum, low_) : hn::IfThenElse(sum > low_, sum, low_),
                   high_);
  }
  // It can differ from that by a step, for a number that is all but halfway between two, and NaN
  // becomes either end. Comparing integers leaves the multipliers free.
  HWY_INLINE Vec quick_steps(Vec x) const {
    const IntVec sum = bits_of(hn::MulAdd(x, splat(1 / scale_), splat(kWhole)));
    return with_bits(hn::Min(hn::Max(sum, bits_of(low_)), bits_of(high_)));
  }
  // Makes those clamp their argument too, at no cost.
  HWY_INLINE void clamp_to(float low, float high) {
    const Vec least = quick_steps(splat(low));
    high_ = quick_steps(splat(high));
    low_ = least;
  }

  HWY_INLINE IntVec code_of(Vec steps) const {
    return bits_of(steps) - bits_of(splat(kWhole - zero_));
  }
  HWY_INLINE Vec real_of(Vec steps) const { return (steps - splat(kWhole)) * splat(scale_); }
  HWY_INLINE Vec real_of(IntVec code) const {
    return (hn::ConvertTo(kFloats, code) - splat(zero_)) * splat(scale_);
  }

 private:
  static constexpr float kWhole = 0x1.8p23F;

  float scale_, zero_;
  Vec low_, high_;
};

// Calls body(from, to, count) for each vector of a block.
template <class In, class Out, class Body>
HWY_INLINE void for_block(const Block& block, Body body) {
  const Block b = block;  // a copy, which the stores cannot alias
  for (int64_t row = 0; row < b.rows; ++row) {
    const In* in = static_cast<const In*>(b.in[0].data) + row * b.in[0].stride;
    Out* out = static_cast<Out*>(b.out) + row * b.out_stride;
    for_vectors(b.columns, [&](int64_t i, int64_t count) { body(in + i, out + i, count); });
  }
}

HWY_FLATTEN inline void encode(const Block& block, const Coding& coding) {
  if (coding.format == Format::bf16) {
    return for_block<float, uint16_t>(block, [](const float* in, uint16_t* out, int64_t count) {
      store_bf16(load(in, count), out, count);
    });
  }
  const Coder coder(coding);
  for_block<float, uint8_t>(block, [&](const float* in, uint8_t* out, int64_t count) {
    store_bytes(coder.code_of(coder.steps(load(in, count))), out, count);
  });
}

HWY_FLATTEN inline void decode(const Block& block, const Coding& coding) {
  const Coder coder(coding);
  for_block<uint8_t, float>(block, [&](const uint8_t* in, float* out, int64_t count) {
    store(coder.real_of(load_bytes(in, count)), out, count);
  });
}

HWY_FLATTEN inline void round_to_codes(const Block& block, const Coding& coding) {
  const Coder coder(coding);
  for_block<float, float>(block, [&](const float* in, float* out, int64_t count) {
    store(coder.real_of(coder.steps(load(in, count))), out, count);
  });
}

HWY_FLATTEN inline Extremes extremes(const float* in, int64_t size) {
  constexpr int kChains = 4;  // to hide the latency of each
  Vec lows[kChains], highs[kChains], nans[kChains];
  YOKE_UNROLL
  for (int c = 0; c < kChains; ++c) lows[c] = highs[c] = nans[c] = zero();
  const auto take = [&](int chain, Vec x) {
    lows[chain] = hn::Min(lows[chain], x);
    highs[chain] = hn::Max(highs[chain], x);
    nans[chain] = hn::MulAdd(x, zero(), nans[chain]);
  };
  int64_t i = 0;
  for (; i + kChains * kLanes <= size; i += kChains * kLanes) {
    YOKE_UNROLL
    for (int c = 0; c < kChains; ++c) take(c, load(in + i + c * kLanes));
  }
  for_vectors(size - i, [&](int64_t j, int64_t count) { take(0, load(in + i + j, count)); });
  YOKE_UNROLL
  for (int c = 1; c < kChains; ++c) {
    take(0, lows[c]);
    take(0, highs[c] + nans[c]);
  }
  const float nan = hn::GetLane(sum_of_lanes(nans[0]));
  return {hn::GetLane(hn::MinOfLanes(kFloats, lows[0])) + nan,
          hn::GetLane(hn::MaxOfLanes(kFloats, highs[0])) + nan};
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
