// What the host can tell of a node without asking a plugin.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "devices/plugin.hpp"
#include "ops/op.hpp"

namespace yoke {

// Why the node is not offered to that device; empty if it is.
inline std::string objection_to(const Graph& graph, const Node& node, const yoke_plugin& table,
                                const ListedDevice& device) {
  if (op_of(node).since > table.opset) {
    return fmt::format("the plugin speaks opset {}, and {} changed in {}", table.opset, node.op,
                       op_of(node).since);
  }
  const auto is_text = [&](ValueId id) {
    return id != kOmitted && graph.values[id].type == DataType::string;
  };
  const bool has_text =
      std::ranges::any_of(node.inputs, is_text) || std::ranges::any_of(node.outputs, is_text);
  return has_text && device.has_own_memory ? "strings stay in the host's memory" : "";
}

}  // namespace yoke
