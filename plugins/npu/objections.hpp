// Knows which units would come out wrong, or too coarse, though they compile.
#pragma once

#include "settings.hpp"
#include "units.hpp"

namespace yoke::npu {

// Why the unit is not to be offered to the compiler; empty if it may be.
std::string objection(const Graph& graph, const Unit& unit, const Settings& settings);

// The type that a unit without objection computes in, if that is narrower than float32; else 0.
yoke_type computes_in(const Graph& graph, const Unit& unit, const Settings& settings);

}  // namespace yoke::npu
