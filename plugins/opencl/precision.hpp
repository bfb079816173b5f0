// Decides which factors and values take 16 bits, given each node's precision. Sums never do.
#pragma once

#include "kernel.hpp"
#include "layers.hpp"

namespace yoke::opencl {

struct Factors {
  yoke_type type = YOKE_FLOAT32;
  std::string_view remark = {};  // why that is float32, for a product that may be narrower
};

// The type in which a supported node holds its weights, and to which it may round its inputs.
Factors factors_of(const Traits& traits, const Graph& graph, const Node& node);

// The type in which a float32 value may be stored.
yoke_type storage_of(const Traits& traits, const Graph& graph, int value, int reach = kLookAhead);

bool allows_float16(const Node& node);

}  // namespace yoke::opencl
