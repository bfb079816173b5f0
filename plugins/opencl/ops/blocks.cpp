// Block kernels for what lies between the matrix products of common models: depthwise convolution,
// max pooling, the mean of an image, and layer normalisation. Other cases of the same operators go
// to their families' general kernels.
#include "ops/blocks.hpp"

#include <array>
#include <bit>
#include <set>

#include "indexing.hpp"
#include "ops/elementwise.hpp"
#include "ops/product.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

constexpr int64_t kMaxTaps = 11;      // along one axis; the kernel has code for each
constexpr int64_t kMaxLength = 8192;  // of a row that a group keeps in its registers
// The pixels that a work-item of the window kernel makes. More of them share more reads, and fewer
// leave more work-items to fill the device.
constexpr std::array kStrips{1, 2};
constexpr int64_t kItemsPerUnit = 256;

int group_for(const Traits& traits, size_t wanted) {
  return static_cast<int>(std::bit_floor(std::min(traits.max_group, wanted)));
}

bool takes_images(const Graph& graph, const Node& node) {
  const sdk::Value& x = graph.in(node, 0);
  return x.type == YOKE_FLOAT32 && (x.rank() == 3 || x.rank() == 4) && is_whole_blocks(x.dims[1]);
}

bool is_window(const Graph& graph, const Node& node) {
  if ((node.op != "Conv" && node.op != "MaxPool") || !takes_images(graph, node)) return false;
  if (node.output(1) >= 0 || std::ranges::max(node.ints("kernel_shape")) > kMaxTaps) return false;
  const yoke_dim channels = graph.in(node, 0).dims[1];
  return node.op == "MaxPool" ||
         (node.integer("group") == channels.value && graph.out(node).dims[1] == channels);
}

Lines by_tap(const Node& /*node*/, const Shape& filters) {
  const int64_t taps = sdk::element_count(filters) / filters[0];
  return {{{taps}, {1}}, {{filters[0]}, {taps}}};
}

Step lower_window(Builder& builder, const Node& node) {
  const bool weighted = node.op == "Conv";
  const yoke_type type = builder.factor_type(node);
  const Stored x = builder.forms().read_any(node.input(0), true);
  const Forms::Packed weights =
      weighted ? builder.forms().pack({node.input(1)}, type, by_tap, node) : nullptr;
  BlockEpilogue epilogue(builder, node, 1, 2, true);
  if (node.input(2) >= 0) epilogue.apply("{0} + {1}", {epilogue.load_by_channel(node.input(2))});
  const Writer writer = epilogue.finish();

  const Shape& taps = node.ints("kernel_shape");
  const int64_t taps_y = taps.size() == 2 ? taps.front() : 1;
  const Traits& traits = builder.traits();
  const auto strip_for = [traits, shares = weighted &&
                                           node.ints("strides").back() == 1](const Shape& shape) {
    const int64_t blocks = sdk::element_count(shape) / kBlock;
    const bool plenty = traits.cpu_like || blocks >= kStrips.back() * kItemsPerUnit * traits.units;
    return shares && plenty ? kStrips.back() : kStrips.front();
  };
  std::set<int> strips{strip_for(likely_shape(builder.graph(), node.output()))};
  if (shape_varies(builder.graph(), node.output()))
    strips = {strip_for({0}), strip_for({INT32_MAX})};
  std::map<int, const Kernel*> kernels;
  for (const int strip : strips) {
    kernels[strip] = builder.kernel(Source{"window"}
                                        .define("X", block_type(x.form.type))
                                        .define("W", block_type(type))
                                        .define("GROUP", group_for(traits, 128))
                                        .define("WEIGHTED", int{weighted})
                                        .define("PIXELS", strip)
                                        .define("TAPS_Y", taps_y)
                                        .define("TAPS_X", taps.back())
                                        .define("STRIDE_X", node.ints("strides").back())
                                        .define("DILATION_X", node.ints("dilations").back())
                                        .define("ROWS_AT_ONCE", taps_y <= 3 ? taps_y : 1)
                                        .add(writer.code())
                                        .add(sources::window));
  }
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape({node.output()});
    const int strip = strip_for(shape);
    const Kernel* kernel = kernels.at(strip);
    const Window window = make_window(binder.graph(), node, binder.symbols());
    const int64_t blocks = shape[1] / kBlock, across = divide_up(shape.back(), strip);
    const Tensor packed = weights ? weights(binder) : Tensor{};
    Launch& launch =
        binder.launch_items(kernel, {shape[0], window.y.outputs.value, across, blocks});
    launch.pass(window, make_divisor(blocks), make_divisor(across),
                make_divisor(window.y.outputs.value * shape.back()), x.tensor, packed);
    writer.pass(binder, launch, shape);
  };
}

bool is_image_mean(const Graph& graph, const Node& node) {
  if (node.op != "ReduceMean" || !takes_images(graph, node)) return false;
  const std::vector<bool> reduced = sdk::reduced_axes(graph, node);
  return !reduced[0] && !reduced[1] &&
         std::find(reduced.begin() + 2, reduced.end(), false) == reduced.end();
}

Step lower_image_mean(Builder& builder, const Node& node) {
  const Stored x = builder.forms().read_any(node.input(0), true);
  const Writer writer = BlockEpilogue(builder, node, 1, 2, true).finish();
  const int group = group_for(builder.traits(), 64), blocks = std::min(group, 4);
  const Kernel* kernel = builder.kernel(Source{"image_mean"}
                                            .define("X", block_type(x.form.type))
                                            .define("GROUP", group)
                                            .define("BLOCKS", blocks)
                                            .add(writer.code())
                                            .add(sources::image_mean));
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape({node.input(0)});
    const int64_t groups = divide_up(shape[1] / kBlock, blocks);
    Launch& launch = binder.launch_groups(kernel, shape[0] * groups);
    launch.pass(count_of(axes_of(shape, 2, shape.size())), to_index(shape[1]), make_divisor(groups),
                x.tensor);
    writer.pass(binder, launch, binder.shape({node.output()}));
  };
}

bool is_layer_norm(const Graph& graph, const Node& node) {
  if (node.op != "LayerNormalization" || node.output(1) >= 0 || node.output(2) >= 0) return false;
  const sdk::Value& x = graph.in(node, 0);
  return x.type == YOKE_FLOAT32 && node.integer("axis") == x.rank() - 1 &&
         is_whole_blocks(x.dims.back()) && x.dims.back().value <= kMaxLength;
}

Step lower_layer_norm(Builder& builder, const Node& node) {
  const sdk::Value& input = builder.graph().in(node, 0);
  const int length = to_index(input.dims.back().value);
  const Stored x = builder.forms().read_any(node.input(0), false);
  BlockEpilogue epilogue(builder, node, input.rank() - 1, input.rank(), true);
  epilogue.apply("{0} * {1}", {epilogue.load(node.input(1))});
  if (node.input(2) >= 0) epilogue.apply("{0} + {1}", {epilogue.load(node.input(2))});
  const Writer writer = epilogue.finish();

  // About four blocks for each work-item.
  const int group = group_for(builder.traits(), length > 2048 ? 128 : 64);
  const int lanes = std::min<int>(group, std::bit_ceil<unsigned>(divide_up(length, 4 * kBlock)));
  const Kernel* kernel = builder.kernel(Source{"layer_norm"}
                                            .define("X", block_type(x.form.type))
                                            .define("GROUP", group)
                                            .define("LANES", lanes)
                                            .define("BLOCKS", divide_up(length / kBlock, lanes))
                                            .add(writer.code())
                                            .add(sources::layer_norm));
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape({node.output()});
    const int rows = count_of(shape) / length;
    Launch& launch = binder.launch_groups(kernel, divide_up(rows, group / lanes));
    writer.pass(binder, launch.pass(rows, length, node.real("epsilon"), x.tensor), shape);
  };
}

// Whether a kernel with an epilogue makes the value, perhaps by way of elementwise nodes.
bool ends_an_epilogue(const Graph& graph, int value, int reach = 3) {
  if (value < 0 || graph.values[value].producer < 0 || graph.sole_reader(value) == nullptr) {
    return false;
  }
  const Node& node = graph.nodes[graph.values[value].producer];
  if (node.op == "Conv" || is_linear(graph, node)) return true;
  return reach > 0 && is_float32_map(graph, node) &&
         std::ranges::any_of(node.inputs,
                             [&](int input) { return ends_an_epilogue(graph, input, reach - 1); });
}

}  // namespace

bool reads_blocks(const Graph& graph, const Node& node, int value, bool channels_last) {
  if (is_float32_map(graph, node)) {  // a residual, perhaps
    return std::ranges::any_of(node.inputs, [&](int other) {
      return other != value && ends_an_epilogue(graph, other) &&
             graph.values[other].dims == graph.values[value].dims;
    });
  }
  if (node.op == "yoke.Attention") return !channels_last && value != node.input(3);
  if (value != node.input(0)) return false;
  if (reads_pixels(graph, node) || is_window(graph, node) || is_image_mean(graph, node))
    return true;
  if (channels_last) return false;
  if (sdk::is_reshape(node)) return has_block_reader(graph, node.output(), false);
  return is_linear(graph, node) || is_layer_norm(graph, node);
}

Lowering block_lowering(const Graph& graph, const Node& node) {
  if (is_window(graph, node)) return lower_window;
  if (is_image_mean(graph, node)) return lower_image_mean;
  return is_layer_norm(graph, node) ? lower_layer_norm : nullptr;
}

bool has_block_reader(const Graph& graph, int value, bool channels_last) {
  return std::ranges::any_of(graph.values[value].readers, [&](int reader) {
    return reads_blocks(graph, graph.nodes[reader], value, channels_last);
  });
}

}  // namespace yoke::opencl
