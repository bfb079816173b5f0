// Proves that a graph treats the rows of a batch apart.
#pragma once

#include "graph/graph.hpp"

namespace yoke {

// See yoke/batching.hpp.
std::optional<std::string> why_rows_may_mix(Graph graph);

// The axis of one of the node's outputs along which each position depends on only the same position
// of that axis of that input, provided that the two are equally long. None if there is no such
// axis, or the operator is not known here. It may throw a Blocker.
std::optional<int> kept_axis(Graph& graph, const Node& node, size_t input, int axis, size_t output);

// Whether an input's axis of size 1 serves every position of the axis that it becomes.
bool broadcasts(const Node& node);

}  // namespace yoke
