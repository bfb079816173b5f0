// Puts several narrow numbers in each word, as the tile reads them.
#pragma once

#include "simd/variant.hpp"

namespace yoke::cpu {

// Makes `count` words of 2, 4 or 8 numbers, one from each row. Those of four bits come a byte each.
// Where there are too few rows, the other bytes are `zero`.
void interleave(int64_t per_word, Strided from, int64_t rows, int64_t count, uint8_t zero,
                uint32_t* words);

// Makes `count` words of consecutive numbers.
void gather(int64_t per_word, const void* from, int64_t count, uint32_t* words);

}  // namespace yoke::cpu
