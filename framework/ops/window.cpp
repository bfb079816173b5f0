// Operators that slide a window over spatial axes: convolution and pooling.
#include "ops/window.hpp"

#include <algorithm>
#include <numeric>

#include "ops/arrange.hpp"
#include "ops/builder.hpp"

namespace yoke {
namespace {

// Rounding up adds a last, partial window, unless it would start in the padding. It is as if the
// axis ended in this much padding.
int64_t rounded_up_pad(const Node& node, size_t axis) {
  const auto& kernel = node.get<Ints>("kernel_shape");
  return std::min(
      node.get<Ints>("pads")[axis + kernel.size()] + node.get<Ints>("strides")[axis] - 1,
      (kernel[axis] - 1) * node.get<Ints>("dilations")[axis]);
}

// The input's shape with each spatial size replaced by the number of windows.
Dims slide(Inference& op, bool pool) {
  Dims shape = op.shape(0);
  op.check(shape.size() >= 3, "the input needs a batch, a channel and a spatial axis");
  const size_t count = shape.size() - 2;
  complete_window(op, count);
  const auto& mode = op.node.get<std::string>("auto_pad");
  const auto& kernel = op.node.get<Ints>("kernel_shape");
  const auto& strides = op.node.get<Ints>("strides");
  const auto& dilations = op.node.get<Ints>("dilations");
  const auto& pads = op.node.get<Ints>("pads");
  const bool round_up = pool && mode == "NOTSET" && op.node.integer("ceil_mode") != 0;

  for (size_t i = 0; i < count; ++i) {
    Dim& size = shape[i + 2];
    op.require_at_least(size, 1, "a spatial axis must not be empty");
    if (mode.starts_with("SAME")) {
      size = ceil_div(size, strides[i]);
      continue;
    }
    const int64_t reach = (kernel[i] - 1) * dilations[i] + 1;
    op.check(!pool || std::max(pads[i], pads[i + count]) < reach, "pads must be below the window");
    const int64_t overhang = round_up ? rounded_up_pad(op.node, i) : pads[i + count];
    const Dim room = size + pads[i] + overhang - reach;
    op.require_at_least(room, 0, "the window is larger than the padded input");
    size = floor_div(room, strides[i]) + 1;
  }
  return shape;
}

void infer_conv(Inference& op) { op.set_shape(convolved_shape(op, 2)); }

void check_norm(Inference& op) {
  op.expect(0, Types::floats);
  op.check(op.node.integer("p") > 0, "p must be positive");
}

// Does the part of a last window that `ceil_mode` lets overhang count as padding? PyTorch says no,
// and its models rely on that. ONNX's conformance tests say yes, of dilated windows, which PyTorch
// does not have. So for those alone the overhang is turned into pads.
void pad_dilated_overhang(Node& node) {
  const auto& dilations = node.get<Ints>("dilations");
  if (node.integer("ceil_mode") == 0 || node.integer("count_include_pad") == 0 ||
      node.get<std::string>("auto_pad") != "NOTSET" || std::ranges::max(dilations) == 1) {
    return;
  }
  for (size_t i = 0; i < dilations.size(); ++i) {
    std::get<Ints>(node.attributes["pads"])[i + dilations.size()] = rounded_up_pad(node, i);
  }
  node.attributes["ceil_mode"] = int64_t{0};
}

void infer_pool(Inference& op) {
  if (op.node.op == "LpPool") check_norm(op);
  op.set_type(DataType::int64, 1);
  op.expect(0, op.node.op == "MaxPool" ? Types::numbers : Types::floats);
  const Dims shape = slide(op, true);
  if (op.node.op == "AveragePool") pad_dilated_overhang(op.node);
  op.set_shape(shape);
  op.set_shape(shape, 1);
}

void decompose_global_lp_pool(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0];
  if (b.rank(x) < 3) b.fail("the input needs a batch, a channel and a spatial axis");
  Ints axes(b.rank(x) - 2);
  std::iota(axes.begin(), axes.end(), 2);
  const auto p = static_cast<double>(node.integer("p"));
  const ValueId powers = b.emit("Pow", {b.emit("Abs", {x}), b.scalar(p, b[x].type)});
  const ValueId sums = b.emit("ReduceSum", {powers, b.ints(axes)});
  b.give(node.output(), b.emit("Pow", {sums, b.scalar(1 / p, b[x].type)}));
}

void check_max_unpool(Inference& op) {
  op.expect(1, Types::indices);
  op.expect(2, Types::indices);
  op.expect_rank(1, op.rank(0));
  op.expect_rank(2, 1);
  op.check(op.rank(0) >= 3, "the input needs a batch, a channel and a spatial axis");
  complete_window(op, op.rank(0) - 2);
  for (int i = 0; i < op.rank(0); ++i) {
    op.require_equal(op.shape(1)[i], op.shape(0)[i], "each element needs one index");
  }
}

void decompose_max_unpool(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0];
  Dims shape = b.shape(x);
  const Dims flat{product(shape)};
  if (node.input(2) != kOmitted) {
    shape = known_elements(b.graph, node.inputs[2]);
    if (std::ssize(shape) != b.rank(x)) b.fail("output_shape needs a size for each axis");
  } else {
    const auto& pads = node.get<Ints>("pads");
    for (size_t i = 0, count = shape.size() - 2; i < count; ++i) {
      shape[i + 2] = (shape[i + 2] - 1) * node.get<Ints>("strides")[i] +
                     (node.get<Ints>("kernel_shape")[i] - pads[i] - pads[i + count]);
    }
  }
  const ValueId zeros = b.emit("Expand", {b.scalar(0, b[x].type), b.ints(Dims{product(shape)})});
  const ValueId places = arrange::without_negatives(b, b.reshape(node.inputs[1], flat));
  const ValueId y = b.emit("ScatterElements", {zeros, places, b.reshape(x, flat)});
  b.give(node.output(), b.reshape(y, shape));
}

void infer_col2im(Inference& op) {
  op.expect_rank(0, 3);
  for (const size_t i : {1, 2}) {
    op.expect(i, Types::indices);
    op.expect_rank(i, 1);
  }
  const Dims image = op.elements(1), block = op.elements(2);
  const size_t count = image.size();
  op.check(count > 0 && block.size() == count, "the image and the block need the same axes");
  const Ints& strides = window_list(op, "strides", count, 1);
  const Ints& dilations = window_list(op, "dilations", count, 1);
  const Ints& pads = window_list(op, "pads", 2 * count, 0);
  Dim blocks = 1;
  for (size_t i = 0; i < count; ++i) {
    op.require_at_least(block[i], 1, "a block must not be empty");
    const Dim room = image[i] + (pads[i] + pads[i + count] - 1) - (block[i] - 1) * dilations[i];
    op.require_at_least(room, 0, "the block is larger than the padded image");
    blocks = blocks * as_size(floor_div(room, strides[i]) + 1);
  }
  const Dims& from = op.shape(0);
  op.require_equal(from[2], blocks, "the input needs a column for each block of the image");
  Dims shape{from[0], floor_div(from[1], product(block))};
  op.require_equal(shape[1] * product(block), from[1], "a column must hold whole blocks");
  shape.insert(shape.end(), image.begin(), image.end());
  op.set_shape(std::move(shape));
}

}  // namespace

const Ints& window_list(Inference& op, const std::string& key, size_t count, int64_t least) {
  const Ints& values =
      std::get<Ints>(op.node.attributes.try_emplace(key, Ints(count, least)).first->second);
  const auto valid = [&](int64_t x) { return x >= least && x <= kMaxSymbol; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), valid)) {
    op.check(false, key + " needs " + std::to_string(count) + " values of at least " +
                        std::to_string(least) + " and below 2^31");
  }
  return values;
}

void complete_window(Inference& op, size_t axes) {
  const auto& mode = op.node.get<std::string>("auto_pad");
  op.check(mode == "NOTSET" || mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER",
           "auto_pad has an unknown value");
  if (mode != "NOTSET") op.node.attributes.erase("pads");
  for (const char* key : {"kernel_shape", "strides", "dilations"}) window_list(op, key, axes, 1);
  window_list(op, "pads", 2 * axes, 0);
}

void complete_convolution(Inference& op, size_t bias) {
  if (op.node.op != "ConvInteger") {
    op.expect(0, Types::floats);
    op.expect_same_type({0, 1, bias});
  }
  op.check(op.rank(0) == op.rank(1), "the input must have as many axes as the weights");
  op.expect_rank(bias, 1);
  op.check(op.node.integer("group") >= 1, "group must be at least 1");
  const Dims& weights = op.shape(1);
  op.check(weights.size() >= 3, "the input needs a batch, a channel and a spatial axis");
  if (!op.node.attributes.contains("kernel_shape")) {
    Ints kernel(weights.size() - 2);
    for (size_t i = 0; i < kernel.size(); ++i) kernel[i] = op.fixed_size(1, i + 2);
    op.node.attributes["kernel_shape"] = kernel;
  }
  complete_window(op, weights.size() - 2);
  for (size_t i = 2; i < weights.size(); ++i) {
    op.require_equal(weights[i], op.node.get<Ints>("kernel_shape")[i - 2],
                     "kernel_shape must match the weights");
  }
}

Dims convolved_shape(Inference& op, size_t bias) {
  complete_convolution(op, bias);
  Dims shape = slide(op, false);
  const Dims& weights = op.shape(1);
  const int64_t groups = op.node.integer("group");
  op.require_equal(shape[1], weights[1] * groups, "the input's channels must match the weights");
  op.require_equal(floor_div(weights[0], groups) * groups, weights[0],
                   "group must divide the output channels");
  if (op.has(bias)) op.require_equal(op.shape(bias)[0], weights[0], "each channel needs one bias");
  shape[1] = weights[0];
  return shape;
}

std::vector<AttributeSpec> with_window(std::vector<AttributeSpec> own) {
  using enum Presence;
  own.insert(own.end(), {{"auto_pad", "NOTSET"},
                         {"dilations", Ints{}, optional},
                         {"pads", Ints{}, optional},
                         {"strides", Ints{}, optional}});
  return own;
}

std::vector<Op> window_ops() {
  using enum Presence;
  const AttributeSpec kernel{"kernel_shape", Ints{}, required};
  const AttributeSpec ceil_mode{"ceil_mode", int64_t{0}};
  return {
      {.name = "Conv",
       .inputs = {2, 3},
       .attributes = with_window({{"kernel_shape", Ints{}, optional}, {"group", int64_t{1}}}),
       .infer = infer_conv},
      {.name = "AveragePool",
       .since = 19,
       .attributes = with_window({kernel, ceil_mode, {"count_include_pad", int64_t{0}}}),
       .infer = infer_pool},
      {.name = "MaxPool",
       .since = 10,
       .outputs = {1, 2},
       .attributes = with_window({kernel, ceil_mode, {"storage_order", int64_t{0}}}),
       .infer = infer_pool},
      {.name = "LpPool",
       .since = 18,
       .attributes = with_window({kernel, ceil_mode, {"p", int64_t{2}}}),
       .infer = infer_pool},
      {.name = "GlobalLpPool",
       .since = 2,
       .attributes = {{"p", int64_t{2}}},
       .infer = check_norm,
       .decompose = decompose_global_lp_pool,
       .runs = Runs::as_parts},
      {.name = "MaxUnpool",
       .since = 11,
       .inputs = {2, 3},
       .attributes = with_window({kernel}),
       .infer = check_max_unpool,
       .decompose = decompose_max_unpool,
       .runs = Runs::as_parts},
      {.name = "Col2Im",
       .since = 18,
       .inputs = {3, 3},
       .attributes = {{"dilations", Ints{}, optional},
                      {"pads", Ints{}, optional},
                      {"strides", Ints{}, optional}},
       .infer = infer_col2im},
  };
}

}  // namespace yoke
