// Finds operators in their families' tables.
#include "operators.hpp"

#include <unordered_map>

#include "families.hpp"

namespace yoke::cpu {

const Operator* find_operator(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> all;
    for (const Operators family : {
             cast_operators(),          coding_operators(),      cumulative_operators(),
             elementwise_operators(),   forest_operators(),      gather_operators(),
             matmul_operators(),        ml_operators(),          movement_operators(),
             normalization_operators(), packing_operators(),     padding_operators(),
             quantization_operators(),  random_operators(),      recurrent_operators(),
             reduction_operators(),     resize_operators(),      sampling_operators(),
             scatter_operators(),       selection_operators(),   sequence_operators(),
             signal_operators(),        suppression_operators(), text_operators(),
             unfold_operators(),        window_operators(),
         }) {
      for (const Operator& op : family) all[op.name] = &op;
    }
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::string refusal(const Graph& graph, const Node& node) {
  const Operator* op = find_operator(node.op);
  if (op == nullptr) return "no " + node.op + " kernel";
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const int value : *values) {
      if (value < 0 || sdk::type_info(graph.values[value].type).bytes > 0) continue;
      return "no kernel for element type " + std::to_string(graph.values[value].type);
    }
  }
  return op->check(graph, node);
}

std::string no_kernel(yoke_type type) {
  return "no " + std::string(sdk::type_info(type).name) + " kernel";
}

std::string any_type(const Graph& /*graph*/, const Node& /*node*/) { return {}; }

std::string float32_only(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  return type == YOKE_FLOAT32 ? "" : no_kernel(type);
}

}  // namespace yoke::cpu
