// Plain loops, for the compiler to vectorise.
#include "words.hpp"

#include <algorithm>
#include <cstring>

namespace yoke::cpu {
namespace {

template <class T, int kParts>
void interleave(const T* from, int64_t stride, int64_t rows, int64_t count, uint8_t zero,
                uint32_t* __restrict words) {
  constexpr int kBits = 32 / kParts;
  constexpr uint32_t kPart = (1U << kBits) - 1;
  // A missing row reads the first again, and is masked away.
  const T* row[kParts];
  for (int part = 0; part < kParts; ++part) row[part] = from + (part < rows ? part * stride : 0);
  const auto kept = static_cast<uint32_t>((uint64_t{1} << (rows * kBits)) - 1);
  const uint32_t rest = zero * 0x01010101U & ~kept;
  for (int64_t i = 0; i < count; ++i) {
    uint32_t word = 0;
    for (int part = 0; part < kParts; ++part) word |= (row[part][i] & kPart) << (part * kBits);
    words[i] = (word & kept) | rest;
  }
}

}  // namespace

void interleave(int64_t per_word, Strided from, int64_t rows, int64_t count, uint8_t zero,
                uint32_t* words) {
  if (per_word == 2) {
    return interleave<uint16_t, 2>(static_cast<const uint16_t*>(from.data), from.stride, rows,
                                   count, zero, words);
  }
  const auto loop = per_word == 4 ? interleave<uint8_t, 4> : interleave<uint8_t, 8>;
  loop(static_cast<const uint8_t*>(from.data), from.stride, rows, count, zero, words);
}

void gather(int64_t per_word, const void* from, int64_t count, uint32_t* words) {
  if (per_word < 8) {
    std::memcpy(words, from, count * sizeof(uint32_t));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    uint64_t x = 0;
    std::memcpy(&x, static_cast<const uint8_t*>(from) + 8 * i, sizeof x);
    x &= 0x0F0F0F0F0F0F0F0F;
    x = (x | x >> 4) & 0x00FF00FF00FF00FF;
    x = (x | x >> 8) & 0x0000FFFF0000FFFF;
    words[i] = static_cast<uint32_t>(x | x >> 16);
  }
}

}  // namespace yoke::cpu
