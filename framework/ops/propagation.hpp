// Carries what is known of values through a graph. Only the readers of a value that has changed are
// inferred again.
#pragma once

#include "graph/graph.hpp"

namespace yoke {

// May settle a node's outputs, which removes the node. It then gives those whose readers need to be
// inferred again.
using Resolver = std::function<std::optional<std::vector<ValueId>>(const Node&)>;

// After more has become known of `changed`. Each node is offered to `resolve` once it is up to
// date.
void propagate(Graph& graph, const std::vector<ValueId>& changed, const Resolver& resolve = {});

// Nodes whose shapes follow from what the waves before them have computed. Each wave's nodes and
// guards begin where the last one's end.
struct Wave {
  size_t nodes_end, guards_end;
};

// Gives symbols to the sizes and elements that nodes wait for and only a run can tell, and orders
// the nodes in waves. Nodes after the last wave wait for more than a symbol can say: for a rank, or
// for fixed sizes or contents.
std::vector<Wave> reveal(Graph& graph);

}  // namespace yoke
