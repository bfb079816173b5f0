// Elementwise nodes as parts of an expression, for kernels that fuse them.
#pragma once

#include "expression.hpp"

namespace yoke::opencl {

// Each operator that has a formula for some types.
std::vector<std::string_view> formula_operators();
// Whether the node has one for its own.
bool has_formula(const Graph& graph, const Node& node);
// Whether the node is elementwise and fails on some values, as an integer division does.
bool can_fail(const Graph& graph, const Node& node);
// Whether the node is elementwise, gives float32 and cannot fail.
bool is_float32_map(const Graph& graph, const Node& node);

// Makes an elementwise node's output the result. `term_of` is asked for each value that it reads.
void apply_node(Expression& expression, const Graph& graph, const Node& node,
                const std::function<Expression::Term(int value)>& term_of);

// A function of one float32, {0}, whose parameters are {1} and {2}.
struct Activation {
  std::string_view formula;
  bool has_alpha, has_beta;
};
Activation activation_of(std::string_view op);

}  // namespace yoke::opencl
