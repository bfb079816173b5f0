// The table of elementwise formulas, which serves fused kernels, epilogues and recurrent layers.
#include "formulas.hpp"

#include <array>

namespace yoke::opencl {
namespace {

using Condition = bool (*)(const Graph&, const Node&);

bool always(const Graph& /*graph*/, const Node& /*node*/) { return true; }
bool of_floats(const Graph& graph, const Node& node) {
  return graph.in(node, 0).type == YOKE_FLOAT32;
}
bool of_integers(const Graph& graph, const Node& node) {
  return !of_floats(graph, node) && graph.in(node, 1).type != YOKE_FLOAT32;
}
bool of_bools(const Graph& graph, const Node& node) { return graph.in(node, 0).type == YOKE_BOOL; }
bool truncates(const Graph& /*graph*/, const Node& node) { return node.integer("fmod") != 0; }
bool truncates_floats(const Graph& graph, const Node& node) {
  return truncates(graph, node) && of_floats(graph, node);
}
bool by_tanh(const Graph& /*graph*/, const Node& node) {
  return node.text("approximate") == "tanh";
}
template <size_t... Inputs>
bool given(const Graph& /*graph*/, const Node& node) {
  return ((node.input(Inputs) >= 0) && ...);
}

struct Formula {
  std::string_view op;
  // OpenCL C, in which {0}, {1}... are the inputs that are given and then the attributes. It may
  // use kernels/formulas.cl.
  std::string_view code;
  Condition when = always;  // an operator's first row that holds is used
  std::array<std::string_view, 3> attributes = {};
  std::string_view fault = {};  // what RAISE_FAULT means
};

// Comparisons are written so that a NaN, for which they are false, passes through.
constexpr auto kFormulas = std::to_array<Formula>({
    {"Abs", "fabs({0})", of_floats},
    {"Abs", "abs({0})"},
    {"Acos", "acos({0})"},
    {"Acosh", "acosh({0})"},
    {"Add", "{0} + {1}"},
    {"Affine", "{1} * {0} + {2}", always, {"alpha", "beta"}},
    {"And", "{0} && {1}"},
    {"Asin", "asin({0})"},
    {"Asinh", "asinh({0})"},
    {"Atan", "atan({0})"},
    {"Atanh", "atanh({0})"},
    {"BitwiseAnd", "{0} & {1}"},
    {"BitwiseNot", "!{0}", of_bools},
    {"BitwiseNot", "~{0}"},
    {"BitwiseOr", "{0} | {1}"},
    {"BitwiseXor", "{0} ^ {1}"},
    {"Ceil", "ceil({0})"},
    {"Clip", "MINIMUM(MAXIMUM({0}, {1}), {2})", given<1, 2>},
    {"Clip", "MAXIMUM({0}, {1})", given<1>},
    {"Clip", "MINIMUM({0}, {1})", given<2>},
    {"Clip", "{0}"},
    {"Cos", "cos({0})"},
    {"Cosh", "cosh({0})"},
    {"Div", "{0} / {1}", of_floats},
    // The lowest integer over -1 would trap on a CPU.
    {.op = "Div",
     .code = "{1} == 0 ? RAISE_FAULT({0}) : {1} == -1 ? -(ulong){0} : {0} / {1}",
     .fault = "integer division by zero: {} / 0"},
    {"Elu", "{0} < 0 ? {1} * expm1({0}) : {0}", always, {"alpha"}},
    {"Equal", "{0} == {1}"},
    {"Erf", "erf({0})", of_floats},
    {"Exp", "exp({0})"},
    {"Expm1", "expm1({0})"},
    {"Floor", "floor({0})"},
    {"Gelu", "gelu_by_tanh({0})", by_tanh},
    {"Gelu", "gelu({0})"},
    {"Greater", "{0} > {1}"},
    {"GreaterOrEqual", "{0} >= {1}"},
    {"HardSigmoid", "clamp_to_unit({1} * {0} + {2})", always, {"alpha", "beta"}},
    {"HardSwish", "{0} * clamp_to_unit({0} / 6.0f + 0.5f)"},
    {"IsNaN", "isnan({0})"},
    {"LeakyRelu", "{0} < 0 ? {1} * {0} : {0}", always, {"alpha"}},
    {"Less", "{0} < {1}"},
    {"LessOrEqual", "{0} <= {1}"},
    {"Log", "log({0})"},
    {"Log1p", "log1p({0})"},
    {"Max", "MAXIMUM({0}, {1})"},
    {"Min", "MINIMUM({0}, {1})"},
    {"Mod", "fmod({0}, {1})", truncates_floats},
    {"Mod", "floored_fmod({0}, {1})", of_floats},
    {.op = "Mod",
     .code = "{1} == 0 ? RAISE_FAULT({0}) : truncated_mod({0}, {1})",
     .when = truncates,
     .fault = "integer division by zero: {} mod 0"},
    {.op = "Mod",
     .code = "{1} == 0 ? RAISE_FAULT({0}) : floored_mod({0}, {1})",
     .fault = "integer division by zero: {} mod 0"},
    {"Mul", "{0} * {1}"},
    {"Neg", "-{0}"},
    {"Not", "!{0}"},
    {"Or", "{0} || {1}"},
    {"Pow", "power({0}, {1})", of_floats},
    {.op = "Pow",
     .code = "{0} == 0 && {1} < 0 ? RAISE_FAULT({1}) : integer_power({0}, {1})",
     .when = of_integers,
     .fault = "integer division by zero: 0 to the power {}"},
    {"PRelu", "{0} < 0 ? {1} * {0} : {0}"},
    {"Reciprocal", "1.0f / {0}"},
    {"Relu", "{0} < 0 ? 0 : {0}"},
    {"Round", "rint({0})"},
    // See quantized.hpp. Adding 0 turns -0 into the 0 that a code gives.
    {"RoundToGrid",
     "(fmin(fmax(rint({0} / {1}), {2}), {3}) + 0.0f) * {1}",
     always,
     {"scale", "lowest", "highest"}},
    {"ScaledTanh", "{1} * tanh({2} * {0})", always, {"alpha", "beta"}},
    {"Sigmoid", "sigmoid({0})"},
    {"Sign", "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"},
    {"Sin", "sin({0})"},
    {"Sinh", "sinh({0})"},
    {"Softplus", "MAXIMUM({0}, 0.0f) + log1p(exp(-fabs({0})))"},
    {"Softsign", "{0} / (1.0f + fabs({0}))"},
    {"Sqrt", "sqrt({0})"},
    {"Sub", "{0} - {1}"},
    {"Swish", "{0} * sigmoid({1} * {0})", always, {"alpha"}},
    {"Tan", "tan({0})"},
    {"Tanh", "tanh({0})"},
    {"ThresholdedRelu", "{0} <= {1} ? 0.0f : {0}", always, {"alpha"}},
    {"Where", "{0} ? {1} : {2}"},
    {"Xor", "{0} != {1}"},
});

const Formula* formula_of(const Graph& graph, const Node& node) {
  const auto* const found = std::ranges::find_if(kFormulas, [&](const Formula& formula) {
    return formula.op == node.op && formula.when(graph, node);
  });
  return found == kFormulas.end() ? nullptr : found;
}

}  // namespace

std::vector<std::string_view> formula_operators() {
  std::vector<std::string_view> names(kFormulas.size());
  std::ranges::transform(kFormulas, names.begin(), &Formula::op);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool has_formula(const Graph& graph, const Node& node) {
  const auto is_number = [&](int value) {
    return !arithmetic_type(graph.values[value].type).empty();
  };
  return formula_of(graph, node) != nullptr && std::ranges::all_of(values_of(node), is_number);
}

bool can_fail(const Graph& graph, const Node& node) {
  const Formula* formula = formula_of(graph, node);
  return formula != nullptr && !formula->fault.empty();
}

bool is_float32_map(const Graph& graph, const Node& node) {
  return has_formula(graph, node) && !can_fail(graph, node) && graph.out(node).type == YOKE_FLOAT32;
}

Activation activation_of(std::string_view op) {
  const auto* const found = std::ranges::find(kFormulas, op, &Formula::op);
  if (found == kFormulas.end()) throw sdk::Error(fmt::format("unknown activation \"{}\"", op));
  return {found->code, !found->attributes[0].empty(), !found->attributes[1].empty()};
}

void apply_node(Expression& expression, const Graph& graph, const Node& node,
                const std::function<Expression::Term(int value)>& term_of) {
  const Formula& formula = *formula_of(graph, node);
  std::vector<Expression::Term> terms;
  for (const int value : node.inputs) {
    if (value >= 0) terms.push_back(term_of(value));
  }
  for (const std::string_view name : formula.attributes) {
    if (!name.empty()) terms.push_back(expression.parameter(node.real(name)));
  }
  if (!formula.fault.empty()) expression.allow_fault(formula.fault);
  expression.apply(graph.out(node).type, formula.code, terms);
}

}  // namespace yoke::opencl
