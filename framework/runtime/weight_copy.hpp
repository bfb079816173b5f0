// A copy of a graph's weights, for plans that are compiled after the model's files have changed.
#pragma once

#include "devices/plugin.hpp"
#include "graph/graph.hpp"

namespace yoke {

// Makes the constants of the graph and its bodies independent of their files. The copy is a table
// of the cache, so it is made once for a model, and takes no memory while the files are unchanged.
void back_up_weights(Graph& graph, const Services& services);

}  // namespace yoke
