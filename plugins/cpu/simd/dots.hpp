// The ways in which the tile multiplies words that hold several numbers; see `Reals` in tile.hpp.
// Highway has none of these instructions. As assembly they need no flags, which would let the
// compiler use their extensions elsewhere.
#pragma once

#include <array>

#include "tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

struct Integers : Reals {
  static constexpr Form kForm = Form::int8;
  static constexpr int32_t kLowered = 0;  // by how much `left` lowers each code
};

#if HWY_TARGET == HWY_AVX3
struct Bf16Pairs : Reals {
  static constexpr Form kForm = Form::bf16;

  static HWY_INLINE Vec add(Vec x, Vec w, Vec sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
};
#endif

#if HWY_ARCH_X86
struct Quads : Integers {
  static HWY_INLINE Vec add(Vec x, Vec w, Vec sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(w.raw));
#endif
    return sum;
  }
};

// Without VNNI, the even and the odd codes are widened to 16 bits in turn. The instruction that
// multiplies bytes directly would saturate.
struct WidenedQuads : Integers {
  static constexpr int kParts = 2;
  using Shorts = hn::Repartition<int16_t, Floats>;

  static HWY_INLINE Vec left(Vec word, int part) {
    if (part == 1) {
      return hn::BitCast(kFloats,
                         hn::ShiftRight<8>(hn::BitCast(hn::RebindToUnsigned<Shorts>(), word)));
    }
    // No register is left for the mask.
    static constexpr auto kEven = [] {
      std::array<uint16_t, 2 * kLanes> mask{};
      mask.fill(0xFF);
      return mask;
    }();
    asm("vandps %1, %0, %0" : "+v"(word.raw) : "m"(kEven));
    return word;
  }
  static HWY_INLINE Vec right(Vec word, int part) {
    const auto pairs = hn::BitCast(Shorts(), word);
    return hn::BitCast(kFloats, hn::ShiftRight<8>(part == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
  }
  static HWY_INLINE Vec add(Vec x, Vec w, Vec sum) {
    Vec terms;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(terms.raw)
        : "v"(x.raw), "v"(w.raw));
    return sum;
  }
};
#else
// Both factors must be signed.
struct Quads : Integers {
  static constexpr int32_t kLowered = 128;

  static HWY_INLINE Vec left(Vec word, int /*part*/) {
    return with_bits(bits_of(word) ^ hn::Set(kInts, static_cast<int32_t>(0x80808080)));
  }
  static HWY_INLINE Vec add(Vec x, Vec w, Vec sum) {
    asm(
#ifndef __ARM_FEATURE_DOTPROD  // The assembler takes the extension only on top of Armv8.2.
        ".arch armv8.2-a+dotprod\n\t"
#endif
        "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(x.raw), "w"(w.raw));
    return sum;
  }
};
#endif

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
