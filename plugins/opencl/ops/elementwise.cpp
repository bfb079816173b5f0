// An operator for each of the elementwise formulas.
#include "formulas.hpp"
#include "ops/fusion.hpp"
#include "ops/operators.hpp"

namespace yoke::opencl {
namespace {

std::string refuse(const Graph& graph, const Node& node) {
  if (has_formula(graph, node)) return "";
  for (const int value : values_of(node)) {
    const yoke_type type = graph.values[value].type;
    if (arithmetic_type(type).empty()) return no_kernel_for(type);
  }
  return "no kernel for these input types";
}

Term generate(Fusion& fusion, const Node& node, int value, const Term& index) {
  apply_node(fusion.expression(), fusion.graph(), node,
             [&](int input) { return fusion.read_broadcast(input, value, index); });
  return fusion.expression().result();
}

}  // namespace

std::vector<Operator> elementwise_operators() {
  const std::vector<std::string_view> names = formula_operators();
  std::vector<Operator> operators;
  operators.reserve(names.size());
  for (const std::string_view name : names) operators.push_back({name, refuse, nullptr, generate});
  return operators;
}

}  // namespace yoke::opencl
