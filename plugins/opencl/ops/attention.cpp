// yoke.Attention in one launch, after one more for its three projections if they share an input.
#include "ops/attention.hpp"

#include <array>

#include "indexing.hpp"
#include "layers.hpp"
#include "ops/linear.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// A MatMul with constant weights, and the Add of a constant bias if there is one.
struct Projection {
  const Node *matmul = nullptr, *add = nullptr;
  int bias = -1;
};
using Projections = std::array<Projection, 3>;

const Node* sole_source(const Graph& graph, int value) {
  const int producer = graph.values[value].producer;
  return producer >= 0 && graph.sole_reader(value) != nullptr ? &graph.nodes[producer] : nullptr;
}

std::optional<Projection> projection_of(const Graph& graph, int value) {
  Projection found{sole_source(graph, value)};
  if (found.matmul != nullptr && found.matmul->op == "Add") {
    const Node& add = *found.matmul;
    const size_t side = graph.in(add, 0).constant ? 0 : 1;
    const sdk::Value& bias = graph.in(add, side);
    if (!bias.constant || bias.dims != std::vector{graph.out(add).dims.back()}) return std::nullopt;
    found = {sole_source(graph, add.input(1 - side)), &add, add.input(side)};
  }
  if (found.matmul == nullptr || found.matmul->op != "MatMul" || !is_linear(graph, *found.matmul) ||
      graph.out(*found.matmul).dims != graph.values[value].dims) {
    return std::nullopt;
  }
  return found;
}

std::optional<Projections> joint_projections(const Graph& graph, const Node& attention) {
  if (attention.op != "yoke.Attention" || attention.integer("heads") == 0) return std::nullopt;
  Projections all;
  for (size_t i = 0; i < all.size(); ++i) {
    const std::optional<Projection> one = projection_of(graph, attention.input(i));
    if (!one) return std::nullopt;
    all[i] = *one;
    const Node &matmul = *one->matmul, &first = *all[0].matmul;
    const std::vector<yoke_dim>& weights = graph.in(matmul, 1).dims;
    if (matmul.input(0) != first.input(0) || matmul.precision != first.precision ||
        weights != graph.in(first, 1).dims || !is_whole_blocks(weights[1]) ||
        (one->bias < 0) != (all[0].bias < 0)) {
      return std::nullopt;
    }
  }
  return all;
}

Lines one_line(const Node& /*node*/, const Shape& bias) { return {{{1}, {0}}, {bias, {1}}}; }

// Gives a tensor in which each row holds a position's q, k and v, in that type.
std::function<Tensor(Binder&)> project(Builder& builder, const Projections& all, yoke_type result) {
  const Graph& graph = builder.graph();
  const Node& node = *all[0].matmul;
  const yoke_type type = builder.factor_type(node);
  const Stored x = builder.forms().read_rows(node.input(0), {.type = type});
  const Forms::Packed weights = builder.forms().pack(
      {node.input(1), all[1].matmul->input(1), all[2].matmul->input(1)}, type, by_column, node);
  Writer writer{.result = {.type = result}, .whole_blocks = true};
  Forms::Packed biases;
  if (all[0].bias >= 0) {
    biases =
        builder.forms().pack({all[0].bias, all[1].bias, all[2].bias}, YOKE_FLOAT32, one_line, node);
    Expression& sum = writer.expression;
    sum.apply(YOKE_FLOAT32, "{0} + {1}",
              {sum.result(), writer.add({.index = Writer::Port::channel}, sum)});
  }
  const auto size_of = [matrix = graph.in(node, 1).shape()](const Shape& input) {
    return ProductSize{1, sdk::element_count(input) / matrix[0], 3 * matrix[1], matrix[0]};
  };
  const LinearKernel kernel(
      builder, {x.form.type, type}, writer,
      {size_of(likely_shape(graph, node.input(0))), shape_varies(graph, node.input(0))});
  return [=, &node](Binder& binder) {
    const ProductSize size = size_of(binder.shape({node.input(0)}));
    const Shape shape{size.rows, size.columns};
    Writer bound = writer;
    bound.result.tensor = binder.temporary(result, shape);
    if (biases) bound.operands[0].tensor = biases(binder);
    kernel.launch(binder, x.tensor, weights(binder), size, 1, bound, shape);
    return bound.result.tensor;
  };
}

// A tensor's sizes as [batch, head, position, feature].
Shape by_head(const Shape& shape, int64_t heads) {
  return heads == 0 ? shape : Shape{shape[0], heads, shape[1], shape[2] / heads};
}

// Packed heads are a matter of strides, not copies. So is being one of several tensors whose rows
// alternate.
Heads strides_of(const Shape& shape, int64_t heads, int place = 0, int places = 1) {
  if (heads == 0) {
    const Shape strides = sdk::dense_strides(shape);
    return {0, to_index(strides[0]), to_index(strides[1]), to_index(strides[2]), 1};
  }
  const int64_t row = shape[2] * places;
  return {to_index(shape[2] * place), to_index(shape[1] * row), to_index(shape[2] / heads),
          to_index(row), 1};
}

Heads mask_strides(const Shape& shape) {
  const Shape strides = sdk::broadcast_strides(shape, 4);
  return {0, to_index(strides[0]), to_index(strides[1]), to_index(strides[2]),
          to_index(strides[3])};
}

yoke_dim head_size(const sdk::Value& value, int64_t heads) {
  yoke_dim features = value.dims.back();
  features.value /= std::max<int64_t>(heads, 1);
  return features;
}

std::pair<const Kernel*, Tiling> build(Builder& builder, const Node& node, const Writer& writer) {
  const Traits& traits = builder.traits();
  const yoke_dim depth = head_size(builder.graph().in(node, 0), node.integer("heads"));
  const bool chunked = is_whole_blocks(depth);
  const std::vector<Tiling> tilings = traits.tensor_cores
                                          ? std::vector<Tiling>{{32, 4, 2, 2, 64}}
                                          : std::vector<Tiling>{{16, 4, 2, 1, 32}, {1, 1, 4, 1, 8}};
  for (const Tiling& tiling : tilings) {
    if (!tiling.may_fit(traits, tiling.tile_rows() + 2 * tiling.tile_columns())) continue;
    const Kernel* kernel =
        builder.kernel_if_it_fits(Source{"attention"}
                                      .define("CHUNKED", chunked)
                                      .define("WHOLE_VALUES", writer.whole_blocks)
                                      .define("SHALLOW", chunked && depth.value <= tiling.depth)
                                      .define("MASKED", node.input(3) >= 0)
                                      .add(writer.code())
                                      .add(tiling.code(traits, builder.factor_type(node)))
                                      .add(sources::attention));
    if (kernel != nullptr) return {kernel, tiling};
  }
  throw sdk::Error("no tile of an attention fits the device's limits", YOKE_REFUSED);
}

Step lower_attention(Builder& builder, const Node& node) {
  const int64_t heads = node.integer("heads");
  const Form form{.type = builder.factor_type(node)};
  std::function<Tensor(Binder&)> projected;
  std::array<Tensor, 3> inputs;
  if (const std::optional<Projections> all = joint_projections(builder.graph(), node)) {
    projected = project(builder, *all, form.type);
  } else {
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = builder.forms().read(node.input(i), form);
  }
  const Tensor mask = node.input(3) >= 0 ? builder.input(node, 3) : Tensor{};
  const Stored y = builder.forms().write(node.output(), false);
  const Writer writer{.result = {y.tensor, y.form.type},
                      .whole_blocks = is_whole_blocks(head_size(builder.graph().out(node), heads))};

  return [=, &node, built = build(builder, node, writer)](Binder& binder) {
    const auto& [kernel, tiling] = built;
    std::array<Tensor, 3> qkv = inputs;
    if (projected) qkv.fill(projected(binder));
    const auto input_strides = [&](int i) {
      const Shape shape = binder.shape({node.input(i)});
      return projected ? strides_of(shape, heads, i, 3) : strides_of(shape, heads);
    };
    const Shape shape = binder.shape({node.output()});
    const Shape result = by_head(shape, heads),
                keys = by_head(binder.shape({node.input(1)}), heads);
    const int64_t query_tiles = divide_up(result[2], tiling.tile_rows());
    const int64_t feature_tiles = divide_up(result[3], tiling.tile_columns());
    const Attention problem{.queries = to_index(result[2]),
                            .keys = to_index(keys[2]),
                            .depth = to_index(keys[3]),
                            .features = to_index(result[3]),
                            .nan_to_zero = to_index(node.integer("nan_to_zero")),
                            .scale = node.real("scale"),
                            .query_tiles = make_divisor(query_tiles),
                            .feature_tiles = make_divisor(feature_tiles),
                            .heads = make_divisor(result[1]),
                            .q = input_strides(0),
                            .k = input_strides(1),
                            .v = input_strides(2),
                            .mask = mask.id < 0 ? Heads{} : mask_strides(binder.shape(mask)),
                            .y = strides_of(shape, heads)};
    Launch& launch =
        binder.launch_groups(kernel, result[0] * result[1] * query_tiles * feature_tiles);
    writer.pass(binder, launch.pass(problem, qkv[0], qkv[1], qkv[2], mask), shape);
  };
}

}  // namespace

const Node* end_of_joint_projection(const Graph& graph, const Node& matmul) {
  const Node* reader = graph.sole_reader(matmul.output());
  if (reader != nullptr && reader->op == "Add") reader = graph.sole_reader(reader->output());
  const auto all = reader != nullptr ? joint_projections(graph, *reader) : std::nullopt;
  if (!all) return nullptr;
  for (const Projection& one : *all) {
    if (one.matmul == &matmul) return one.add != nullptr ? one.add : one.matmul;
  }
  return nullptr;
}

std::vector<Operator> attention_operators() {
  return {{"yoke.Attention", unless_float32, lower_attention}};
}

}  // namespace yoke::opencl
