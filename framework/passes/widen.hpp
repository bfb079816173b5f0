// The pass for models that are stored in float16 or bfloat16.
#pragma once

#include "graph/graph.hpp"

namespace yoke {

// Turns the 16-bit floats inside a stage into float32, and lets their nodes compute in the type
// that they had. The stage's inputs and outputs keep their types, and its own casts still round.
void widen_floats(Graph& graph);

}  // namespace yoke
