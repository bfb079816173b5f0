// Cuts a graph into the units that a vendor's compiler takes or leaves as one.
#pragma once

#include <yoke_sdk/graph.hpp>

#include "settings.hpp"

namespace yoke::npu {

using sdk::Graph;

// An operator, with the DequantizeLinear nodes that only it reads and the QuantizeLinear nodes that
// alone read it. With all of those, the NPU computes in integers and none of the floats exist.
struct Unit {
  int centre;
  std::vector<int> nodes;  // ascending
};

// Each node is in one.
std::vector<Unit> find_units(const Graph& graph);

// Why the unit is not to be offered to the compiler; empty if it may be.
std::string objection(const Graph& graph, const Unit& unit, const Settings& settings);

// The type that a unit without objection computes in, if that is narrower than float32; else 0.
yoke_type computes_in(const Graph& graph, const Unit& unit, const Settings& settings);

// The code that stands for 0 in a value, going by its first reader; 0 if that does not tell.
int zero_point_of(const Graph& graph, int value);

// Whether it is a product of codes whose bias is a constant that is not quantized.
bool has_float_bias(const Graph& graph, const sdk::Node& node);

}  // namespace yoke::npu
