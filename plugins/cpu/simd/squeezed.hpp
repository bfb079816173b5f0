// Stores floats in seven eighths of their bytes, without loss, for products that wait on memory.
//
// A group is eight rows of one vector of a panel, and each row lies in a plane of its own: see
// Planes. The exponents of so few weights nearly always span less than 16, so less the group's base
// they leave four bits of each word free. Those of seven rows hold the eighth, whose plane is then
// not read. Any other group is stored as it is.
#pragma once

#include "codes.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

inline constexpr int kFractionBits = 23;
inline constexpr int32_t kFreeBits = 0x78000000;  // the upper half of the exponent
inline constexpr uint8_t kNoBase = 0xFF;

// Which byte of the matrix is the base of the group that starts `at` floats into the planes.
HWY_INLINE size_t base_of(Planes planes, size_t at) {
  return planes.bases() * sizeof(float) + at / kLanes;
}

// Takes one more word into the eighth row's 28 bits, which end in bits 30 to 3. To mask the word
// would cost an instruction, so its free bits are chosen to cancel the others.
HWY_INLINE IntVec fold(IntVec last, IntVec word) { return hn::ShiftRight<4>(last) ^ word; }

// Calls take(row, weights) for so many groups side by side, row by row.
template <int kVectors, class Take>
HWY_INLINE void unsqueeze(const float* matrix, Planes planes, int64_t at, Take take) {
  const auto* bases = reinterpret_cast<const uint8_t*>(matrix) + base_of(planes, at);
  const float* words = matrix + at;
  IntVec raised[kVectors], free[kVectors], last[kVectors];
  Vec weights[kVectors];
  YOKE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const bool is_plain = HWY_UNLIKELY(bases[v] == kNoBase);
    raised[v] = hn::Set(kInts, is_plain ? 0 : bases[v] << kFractionBits);
    free[v] = hn::Set(kInts, is_plain ? 0 : kFreeBits);
  }
  YOKE_UNROLL
  for (int row = 0; row < Planes::kRead; ++row, words += planes.stride) {
    YOKE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const IntVec word = bits_of(held(load(words + v * kLanes)));
      weights[v] = with_bits(hn::AndNot(free[v], word) + raised[v]);
      last[v] = row == 0 ? word : bits_of(held(with_bits(fold(last[v], word))));
    }
    take(row, weights);
  }
  YOKE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    // The shift copies the sign to its place, and into the free bits.
    const IntVec word = hn::ShiftRight<4>(last[v] + last[v]);
    weights[v] = HWY_UNLIKELY(bases[v] == kNoBase)
                     ? load(words + v * kLanes)
                     : with_bits(hn::AndNot(free[v], word) + raised[v]);
  }
  take(Planes::kRead, weights);
}

// Begins to fetch what unsqueeze will read.
template <int kVectors>
HWY_INLINE void prefetch_groups(const float* matrix, Planes planes, int64_t at) {
  const auto* bases = reinterpret_cast<const uint8_t*>(matrix) + base_of(planes, at);
  YOKE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const float* words = matrix + at + v * kLanes;
    if (HWY_UNLIKELY(bases[v] == kNoBase))
      __builtin_prefetch(words + Planes::kRead * planes.stride);
    if (v * kLanes % kLineFloats != 0) continue;
    YOKE_UNROLL
    for (int row = 0; row < Planes::kRead; ++row) __builtin_prefetch(words + row * planes.stride);
  }
}

// Stores a group whose rows are `stride` apart and have `count` floats. Zeros follow them.
HWY_INLINE void squeeze_group(const float* from, int64_t stride, int64_t count, float* matrix,
                              Planes planes, int64_t at) {
  const IntVec free = hn::Set(kInts, kFreeBits), sign = hn::Set(kInts, INT32_MIN);
  IntVec words[Planes::kAll], largest = hn::Zero(kInts), least = hn::Set(kInts, INT32_MAX);
  YOKE_UNROLL
  for (int row = 0; row < Planes::kAll; ++row) {
    words[row] = bits_of(load(from + row * stride, count));
    largest = hn::Max(largest, hn::AndNot(sign, words[row]));
    least = hn::Min(least, hn::AndNot(sign, words[row]));
  }
  const int32_t base = hn::GetLane(hn::MinOfLanes(kInts, least)) >> kFractionBits;
  const IntVec raised = hn::Set(kInts, base << kFractionBits);
  const bool fits =
      base != kNoBase && hn::AllTrue(kInts, ((largest - raised) & free) == hn::Zero(kInts));
  reinterpret_cast<uint8_t*>(matrix)[base_of(planes, at)] = fits ? base : kNoBase;
  if (fits) {
    IntVec folded = hn::Zero(kInts);
    YOKE_UNROLL
    for (IntVec& word : words) word -= raised;
    YOKE_UNROLL
    for (int row = 0; row < Planes::kRead; ++row) folded = fold(folded, words[row]);
    const IntVec eighth = words[Planes::kRead];
    IntVec missing = folded ^ hn::ShiftLeft<3>(eighth | hn::ShiftRight<4>(eighth & sign));
    YOKE_UNROLL
    for (int row = Planes::kRead - 1; row >= 0; --row, missing = hn::ShiftLeft<4>(missing))
      words[row] |= missing & free;
  } else {
    store(with_bits(words[Planes::kRead]), matrix + Planes::kRead * planes.stride + at);
  }
  YOKE_UNROLL
  for (int row = 0; row < Planes::kRead; ++row)
    store(with_bits(words[row]), matrix + row * planes.stride + at);
}

// See Variant::squeeze.
inline void squeeze(const float* from, int64_t stride, int64_t groups, int64_t columns,
                    float* matrix, Planes planes, int64_t at, int64_t width) {
  for (int64_t group = 0; group < groups; ++group, from += Planes::kAll * stride, at += width) {
    for_vectors(columns, [&](int64_t c, int64_t count) {
      squeeze_group(from + c, stride, count, matrix, planes, at + c);
    });
  }
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
