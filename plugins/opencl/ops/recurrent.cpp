// RNN, GRU and LSTM: one product for the inputs of all steps, then a kernel that loops over time.
#include <array>
#include <bit>
#include <limits>

#include "formulas.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// One work-group reads all of R at every step. Past this many floats, a launch for each step costs
// less, since it shares R among many groups; unless the batch keeps them all busy already.
constexpr int64_t kMostWeightsForOneGroup = 1 << 18;
constexpr int kBusySequences = 64;
constexpr int kUnitsPerSlice = 16;

constexpr size_t kLengths = 4;
// The node's inputs from the fourth on, and then its outputs.
constexpr auto kOptionalTensors =
    std::to_array<std::string_view>({"HAS_BIAS", "HAS_LENGTHS", "HAS_INITIAL_H", "HAS_INITIAL_C",
                                     "HAS_PEEPHOLES", "HAS_Y", "HAS_Y_H", "HAS_Y_C"});

int optional_value(const Node& node, size_t i) {
  constexpr size_t kRequired = 3, kInputs = 5;
  return i < kInputs ? node.input(kRequired + i) : node.output(i - kInputs);
}

int flag(const Node& node, std::string_view key) {
  return node.has(key) && node.integer(key) != 0 ? 1 : 0;
}

int gates_of(const Node& node) { return node.op == "LSTM" ? 4 : node.op == "GRU" ? 3 : 1; }
int ways_of(const Node& node) { return node.text("direction") == "bidirectional" ? 2 : 1; }
int phases_of(const Node& node) {
  return node.op == "GRU" && flag(node, "linear_before_reset") == 0 ? 2 : 1;
}

// Activations that have parameters take them from the node's two lists in turn.
std::string activations_code(const Node& node) {
  const std::vector<std::string>& names = node.attribute("activations").strings;
  const size_t each = names.size() / ways_of(node);
  const auto next = [&](std::string_view list, size_t& taken) {
    const float value = node.attribute(list).floats.at(taken++);
    return fmt::format("as_float({}u)", std::bit_cast<uint32_t>(value));
  };
  std::string cases;
  for (size_t i = 0, alphas = 0, betas = 0; i < names.size(); ++i) {
    const Activation activation = activation_of(names[i]);
    const std::string alpha = activation.has_alpha ? next("activation_alpha", alphas) : "";
    const std::string beta = activation.has_beta ? next("activation_beta", betas) : "";
    cases += fmt::format("  if (function == {} && way == {}) return {};\n", i % each, i / each,
                         fmt::format(fmt::runtime(activation.formula), "x", alpha, beta));
  }
  return fmt::format(
      "static float activate(int way, int function, float x) {{\n{}  return x;\n}}\n", cases);
}

Source source_of(const Node& node) {
  Source source{"recur"};
  source.define("GATES", gates_of(node)).define("PHASES", phases_of(node));
  source.define("OPTIONAL_FAULT", node.input(kLengths) >= 0 ? ", FAULT" : "");
  for (size_t i = 0; i < kOptionalTensors.size(); ++i) {
    source.define(kOptionalTensors[i], optional_value(node, i) >= 0 ? 1 : 0);
  }
  return source.add(sources::geometry)
      .add(sources::formulas)
      .add(activations_code(node))
      .add(sources::recur);
}

Recurrence recurrence_of(const Node& node, const Shape& x, int group) {
  const int batch_first = flag(node, "layout");
  Recurrence p{
      .steps = to_index(x[batch_first]),
      .batch = to_index(x[1 - batch_first]),
      .ways = ways_of(node),
      .hidden = to_index(node.integer("hidden_size")),
      .reverse = node.text("direction") == "reverse" ? 1 : 0,
      .batch_first = batch_first,
      .input_forget = flag(node, "input_forget"),
      .slices = 1,
      .clip = node.has("clip") ? node.real("clip") : std::numeric_limits<float>::infinity()};
  p.units = static_cast<int>(std::bit_ceil<unsigned>(std::min(p.hidden, group)));
  if (int64_t{gates_of(node)} * p.hidden * p.hidden > kMostWeightsForOneGroup &&
      p.batch < kBusySequences / p.ways) {
    p.units = std::min(kUnitsPerSlice, group);
    p.slices = to_index(divide_up(p.hidden, p.units));
  }
  return p;
}

Step lower_layer(Builder& builder, const Node& node) {
  const MatMulKernel multiply(builder);
  const CopyKernel transpose(builder, YOKE_FLOAT32);
  const Kernel* kernel = builder.kernel(source_of(node));
  const Tensor x = builder.input(node, 0);
  const Tensor w = builder.input(node, 1);
  const Tensor r = builder.input(node, 2);
  std::array<Tensor, kOptionalTensors.size()> optional;
  for (size_t i = 0; i < optional.size(); ++i) {
    optional[i] = optional_value(node, i) >= 0 ? builder.tensor(optional_value(node, i)) : x;
  }
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape(x);
    const Recurrence p = recurrence_of(node, shape, kernel->group);
    const int64_t rows = shape[0] * shape[1], width = int64_t{gates_of(node)} * p.hidden;
    const auto temporary = [&](const Shape& sizes) {
      return binder.temporary(YOKE_FLOAT32, {count_of(sizes)});
    };

    const Shape products{rows, p.ways * width};
    const Tensor from_x = temporary(products);
    multiply.launch(binder, MatrixView::dense(x, {rows, shape[2]}),
                    MatrixView::dense(w, {products[1], shape[2]}).transposed(),
                    MatrixView::dense(from_x, products));

    // So that neighbouring work-items, which own neighbouring units, read neighbouring weights.
    const Shape by_input{p.ways, p.hidden, width};
    const Tensor weights = temporary(by_input);
    transpose.launch(binder, r, {by_input, {width * p.hidden, 1, p.hidden}}, weights,
                     dense_view(by_input));

    const Tensor state = temporary({p.ways, p.batch, kStateRows, p.hidden});
    const int turns = to_index(1 + int64_t{p.steps} * phases_of(node));
    const int stride = p.slices == 1 ? turns : 1;
    for (int turn = 0; turn < turns; turn += stride) {
      Launch& launch = binder.launch_groups(kernel, int64_t{p.ways} * p.batch * p.slices);
      launch.pass(p, turn, turn + stride, from_x, weights, state);
      for (const Tensor tensor : optional) launch.pass(tensor);
      if (node.input(kLengths) < 0) continue;
      launch.pass(Fault{fmt::format("sequence_lens holds {{}}, but there are {} steps", p.steps)});
    }
  };
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {{"GRU", unless_float32, lower_layer},
          {"LSTM", unless_float32, lower_layer},
          {"RNN", unless_float32, lower_layer}};
}

}  // namespace yoke::opencl
