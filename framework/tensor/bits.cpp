// Spreads fields of a few bits over bytes, eight at a time.
#include "tensor/bits.hpp"

#include <cstring>

namespace yoke {

void unpack_fields(const uint8_t* packed, size_t begin, size_t bits, std::span<uint8_t> into,
                   size_t signed_bits) {
  constexpr uint64_t kBytes = 0x0101'0101'0101'0101;
  const auto ones = [](size_t count) { return (uint64_t{1} << count) - 1; };
  const uint64_t fours = ones(4 * bits), twos = ones(2 * bits) * 0x1'0000'0001;
  const uint64_t singles = ones(bits) * 0x1'0001'0001'0001;
  // Centred on 128 first, so that no byte borrows from the next.
  const uint64_t middle = signed_bits > 0 ? 128 * kBytes : 0;
  const uint64_t shift = signed_bits > 0 ? middle - (kBytes << (bits - 1)) : 0;
  const uint64_t kept = ones(signed_bits > 0 ? signed_bits : bits) * kBytes;
  const auto eight_from = [&](size_t field) {
    const size_t at = begin + field * bits;
    uint64_t x = 0;
    std::memcpy(&x, packed + at / 8, sizeof x);
    x >>= at % 8;
    x = (x & fours) | (x >> 4 * bits & fours) << 32;
    x = (x & twos) | (x >> 2 * bits & twos) << 16;
    x = (x & singles) | (x >> bits & singles) << 8;
    return ((x + shift) ^ middle) & kept;
  };
  const size_t rest = into.size() % 8, whole = into.size() - rest;
  for (size_t i = 0; i < whole; i += 8) {
    const uint64_t fields = eight_from(i);
    std::memcpy(into.data() + i, &fields, sizeof fields);
  }
  if (rest == 0) return;
  const uint64_t fields = eight_from(whole);
  std::memcpy(into.data() + whole, &fields, rest);
}

}  // namespace yoke
