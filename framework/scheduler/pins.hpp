// Resolves the user's pins and `exact` on the user's own nodes, before any pass.
#pragma once

#include <yoke/model.hpp>
#include <yoke/options.hpp>

#include "devices/machine.hpp"

namespace yoke {

// Sets the device of each pinned node of `graph`, and gives for each of the user's `nodes` the pin
// that holds it, or "". A name beats a glob, and a glob beats op:Type. Throws ConfigError for a pin
// that matches nothing, and for two of one level that disagree.
std::vector<std::string> apply_pins(Graph& graph, const std::vector<NodeInfo>& nodes,
                                    const Options& options, Machine& machine);

// For each node, whether `options.exact` names it. Throws ConfigError for an entry that matches
// nothing.
std::vector<bool> exact_nodes(const std::vector<NodeInfo>& nodes, const Options& options);

// Gives `options.precision` to each other node of `graph`.
void apply_precision(Graph& graph, const std::vector<NodeInfo>& nodes, const Options& options);

}  // namespace yoke
