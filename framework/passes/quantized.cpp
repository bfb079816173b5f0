// Puts DequantizeLinear right before the operator that computes with its result.
#include "passes/quantized.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/quantized_parts.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

// The inputs of MatMulInteger and ConvInteger, and those of DequantizeLinear.
enum IntegerInput : uint8_t { kX, kW, kXZero, kWZero };
enum DequantizeInput : uint8_t { kCodes, kScale, kZero };

bool is_integer_product(const Node& node) {
  return node.op == "MatMulInteger" || node.op == "ConvInteger";
}

int64_t channel_axis(const Builder& b, const Node& product) {
  return product.op == "ConvInteger" ? 0 : b.rank(product.inputs[kW]) - 1;
}

// Whether it has constant weights, and one zero point for all that they multiply.
bool is_layer(const Builder& b, const Node& product) {
  return is_single(b, product.input(kXZero)) &&
         are_plain_weights(b, product.inputs[kW], product.input(kWZero), channel_axis(b, product));
}

// Integer sums that nothing else reads: product + bias.
struct Sums {
  const Node* product = nullptr;
  ValueId bias = kOmitted;
};

Sums sums_in(const Site& site, ValueId value) {
  const auto product_of = [&](ValueId id) -> const Node* {
    if (site.readers(id) != 1) return nullptr;
    const Node* matrices = site.made_by(id, "MatMulInteger");
    return matrices != nullptr ? matrices : site.made_by(id, "ConvInteger");
  };
  const Node* sum = site.readers(value) == 1 ? site.made_by(value, "Add") : nullptr;
  if (sum == nullptr) return {product_of(value)};
  const size_t side = product_of(sum->inputs[0]) != nullptr ? 0 : 1;
  return {product_of(sum->inputs[side]), sum->inputs[1 - side]};
}

// float(sums) * (x_scale * w_scale), which is how dynamic quantization writes a layer.
bool raise_scaled_sums(Site& site) {
  const Node& root = site.root;
  if (root.op != "Mul" || site[root.output()].type != DataType::float32) return false;
  const size_t side = site.made_by(root.inputs[0], "Cast") != nullptr ? 0 : 1;
  const Node* cast = site.made_by(root.inputs[side], "Cast");
  const Node* scales = site.made_by(root.inputs[1 - side], "Mul");
  if (cast == nullptr || scales == nullptr || site.readers(cast->output()) != 1) return false;
  const Sums sums = sums_in(site, cast->inputs[0]);
  if (sums.product == nullptr || !is_layer(site, *sums.product)) return false;
  const Node& layer = *sums.product;
  if (site[layer.output()].shape != site[root.output()].shape) return false;

  const bool is_conv = layer.op == "ConvInteger";
  const int64_t axis = channel_axis(site, layer);
  const Dims& weights = site.shape(layer.inputs[kW]);
  const size_t fixed = site[scales->inputs[1]].constant ? 1 : 0;
  const ValueId w_scale = scales->inputs[fixed], x_scale = scales->inputs[1 - fixed];
  if (!is_single(site, x_scale) ||
      !is_by_channel(site, w_scale, weights[axis], is_conv ? weights.size() - 2 : 0)) {
    return false;
  }
  const ValueId x = dequantized(site, layer.inputs[kX], x_scale, layer.input(kXZero));
  const ValueId w =
      dequantized(site, layer.inputs[kW], w_scale, layer.input(kWZero), {{"axis", axis}});
  const ValueId y = site.emit(is_conv ? "Conv" : "MatMul", {x, w}, layer.attributes);
  if (sums.bias == kOmitted) return site.replace_with(y);
  const ValueId bias =
      site.emit("Mul", {site.cast(sums.bias, DataType::float32), scales->output()});
  return site.replace_with(site.emit("Add", {y, bias}));
}

// A DequantizeLinear of constants, on its way past a node that only moves elements.
class Weights {
 public:
  Weights(Site& site, const Node& node)
      : inputs(node.inputs),
        is_by_tensor(is_single(site, node.inputs[kScale])),
        axis(node.integer("axis")),
        block(is_by_tensor ? 0 : node.integer("block_size")),
        site_(site),
        type_(node.integer("output_dtype")) {}

  std::vector<ValueId> inputs;
  const bool is_by_tensor;
  int64_t axis, block;

  void change_parameters(const std::function<ValueId(ValueId)>& change) {
    std::transform(inputs.begin() + kScale, inputs.end(), inputs.begin() + kScale, change);
  }
  ValueId restored() {
    Attributes attributes{{"axis", axis}, {"block_size", block}, {"output_dtype", type_}};
    if (block > 0) return site_.emit("DequantizeLinear", inputs, std::move(attributes));
    return dequantized(site_, inputs[kCodes], inputs[kScale],
                       inputs.size() > kZero ? inputs[kZero] : kOmitted, std::move(attributes));
  }

 private:
  Site& site_;
  int64_t type_;
};

// Only the rows in use are restored.
bool gather_codes(Site& site) {
  const Node& root = site.root;
  const Node* table = root.op == "Gather" ? weights_behind(site, root.inputs[0]) : nullptr;
  if (table == nullptr) return false;
  Weights weights(site, *table);
  const int64_t axis = root.integer("axis");
  const Dim rows = site.shape(table->inputs[kCodes])[axis];
  ValueId indices = root.inputs[1];
  const auto gathered = [&](ValueId x, int64_t along) {
    return site.emit("Gather", {x, indices}, {{"axis", along}});
  };
  // With a list of indices, every axis stays where it is.
  const bool is_listed = !weights.is_by_tensor && site.rank(indices) != 1;
  if (is_listed) indices = site.reshape(indices, {product(site.shape(indices))});
  weights.inputs[kCodes] = gathered(weights.inputs[kCodes], axis);
  if (weights.block > 0 && weights.axis == axis) {
    const ValueId row =
        site.emit("Mod", {site.cast(indices, DataType::int64), site.ints(Dims{max(rows, 1)})});
    indices = site.emit("Div", {row, site.ints(Ints{std::exchange(weights.block, 1)})});
  }
  if (weights.block > 0 || (!weights.is_by_tensor && weights.axis == axis))
    weights.change_parameters([&](ValueId x) { return gathered(x, weights.block > 0 ? axis : 0); });
  const ValueId y = weights.restored();
  return site.replace_with(is_listed ? site.reshape(y, site[root.output()].dims()) : y);
}

int64_t count_in(const Sizes& shape, size_t begin, size_t end) {
  return std::reduce(shape.begin() + begin, shape.begin() + end, int64_t{1}, std::multiplies());
}

// Finds the axis and the blocks by which the same parameters serve the codes in the shape `to`, and
// gives the parameters' shape.
std::optional<Sizes> regroup(Weights& weights, const Sizes& from, const Sizes& to) {
  if (weights.is_by_tensor) return Sizes{};
  const int64_t size = from[weights.axis], outer = count_in(from, 0, weights.axis);
  const int64_t inner = count_in(from, weights.axis + 1, from.size());
  Sizes parameters = to;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] != size || count_in(to, 0, axis) != outer) continue;
    weights.axis = axis;
    if (weights.block == 0) return Sizes{size};
    parameters[axis] = (size + weights.block - 1) / weights.block;
    return parameters;
  }
  // The axis is gone. If each scale serves one run of elements, those can be blocks of the last.
  const int64_t run = weights.block == 0 ? inner : weights.block;
  const bool has_runs = weights.block == 0 ? outer == 1 : inner == 1 && size % run == 0;
  if (!has_runs || run == 0 || to.empty() || to.back() % run != 0) return {};
  weights.axis = std::ssize(to) - 1;
  weights.block = run;
  parameters.back() /= run;
  return parameters;
}

bool reshape_codes(Site& site) {
  const Node* node = keeps_bytes(site.root) ? weights_behind(site, site.root.inputs[0]) : nullptr;
  if (node == nullptr) return false;
  Weights weights(site, *node);
  const auto to = static_values(site[site.root.output()].dims());
  const auto parameters =
      to ? regroup(weights, fixed_shape(site.graph, node->inputs[kCodes]), *to) : std::nullopt;
  if (!parameters) return false;
  const auto viewed = [&](ValueId id, const Sizes& shape) {
    return site.graph.add(Value::of(site[id].name, site[id].type, shape, site[id].constant));
  };
  weights.inputs[kCodes] = viewed(weights.inputs[kCodes], *to);
  weights.change_parameters([&](ValueId id) { return viewed(id, *parameters); });
  return site.replace_with(weights.restored());
}

bool transpose_codes(Site& site) {
  const Node& root = site.root;
  const Node* node = root.op == "Transpose" ? weights_behind(site, root.inputs[0]) : nullptr;
  if (node == nullptr) return false;
  Weights weights(site, *node);
  const Ints& perm = root.get<Ints>("perm");
  const auto transposed = [&](ValueId id) { return site.transpose(id, perm); };
  weights.inputs[kCodes] = transposed(weights.inputs[kCodes]);
  if (weights.block > 0) weights.change_parameters(transposed);
  if (!weights.is_by_tensor) weights.axis = std::ranges::find(perm, weights.axis) - perm.begin();
  return site.replace_with(weights.restored());
}

}  // namespace

const Node* weights_behind(const Site& site, ValueId value) {
  const Node* node = site.made_by(value, "DequantizeLinear");
  const auto is_constant = [&](ValueId id) { return site[id].constant != nullptr; };
  return node != nullptr && std::ranges::all_of(node->inputs, is_constant) ? node : nullptr;
}

void normalize_quantized(Graph& graph, const Calculator& calculator) {
  const auto is_quantized = [](const Node& node) {
    return node.op == "DequantizeLinear" || is_integer_product(node);
  };
  if (std::ranges::none_of(graph.nodes, is_quantized)) return;
  // No device is asked for integer products in general, so their parts are simplified too.
  const auto is_general = [&](const Node& node) {
    return is_integer_product(node) && !is_layer(Builder(graph, node), node);
  };
  // Transposing codes makes a copy of them, so a product is first given the chance to do without.
  bool changed = false;
  while (rewrite(graph,
                 {raise_scaled_sums, gather_codes, reshape_codes, leave_transpose_to_packing}) ||
         rewrite(graph, {transpose_codes}) || decompose(graph, is_general)) {
    fold(graph, calculator);
    changed = true;
  }
  if (changed) merge_redundant(graph);
}

}  // namespace yoke
