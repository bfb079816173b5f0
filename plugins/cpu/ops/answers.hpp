// What the CPU tells the scheduler of each node.
#pragma once

#include "operators.hpp"

namespace yoke::cpu {

// Whether it runs, with which others, and in what arithmetic.
std::vector<sdk::Answer> answer(const Cpu& cpu, const Graph& graph);

}  // namespace yoke::cpu
