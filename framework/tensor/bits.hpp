// Fields of a few bits that lie end to end, the lowest bits first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace yoke {

// How many bytes past the last field must be readable.
inline constexpr size_t kUnpackSlack = 8;

// Gives a byte to each field of `bits` bits, from bit number `begin` on. With `signed_bits`, the
// byte holds the field less half of its range, as a two's complement of that width.
void unpack_fields(const uint8_t* packed, size_t begin, size_t bits, std::span<uint8_t> into,
                   size_t signed_bits = 0);

}  // namespace yoke
