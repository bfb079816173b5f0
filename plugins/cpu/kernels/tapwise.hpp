// Convolution as a sum of products, one for each tap, over only those outputs for which the tap is
// not padding. It suits widely dilated windows, most of whose taps are.
#pragma once

#include "cpu.hpp"
#include "team.hpp"

namespace yoke::cpu {

bool tapwise_pays(const Cpu& cpu, const Window& window);
// Of all the taps of all outputs, the share that is not padding.
double share_inside(const Window& window);

// The weights are [tap, channel], in panels.
void convolve_tapwise(const Cpu& cpu, Team& team, const Window& window, int64_t features,
                      const float* in, const float* weights, const Epilogue& epilogue);

}  // namespace yoke::cpu
