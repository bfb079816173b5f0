// Turns the taps of a panel into the points of any scheme of Winograd's algorithm, and back.
#pragma once

#include <vector>

#include "simd/squares.hpp"

namespace yoke::cpu {

// Rows of [tap, channel] become rows of [point, part, channel], in place. They lie `width` floats
// apart, and the first `count` floats of each are turned.
void to_points(const Variant& simd, const Scheme& scheme, int64_t channels, int64_t width,
               int64_t count, float* rows);

// The taps again, but for rounding.
std::vector<float> to_taps(const Scheme& scheme, int64_t channels, int64_t width,
                           const float* points);

}  // namespace yoke::cpu
