// Block kernels for what lies between the matrix products of common models: depthwise convolution,
// max pooling, the mean of an image, and layer normalisation. Other cases of the same operators go
// to their families' general kernels.
#include <array>
#include <bit>
#include <set>

#include "indexing.hpp"
#include "layers.hpp"
#include "ops/operators.hpp"
#include "ops/product.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// The pixels that a work-item of the window kernel makes. More of them share more reads, and fewer
// leave more work-items to fill the device.
constexpr std::array kStrips{1, 2};
constexpr int64_t kItemsPerUnit = 256;

int group_for(const Traits& traits, size_t wanted) {
  return static_cast<int>(std::bit_floor(std::min(traits.max_group, wanted)));
}

Lines by_tap(const Node& /*node*/, const Shape& filters) {
  const int64_t taps = pixels_of(filters);
  return {{{taps}, {1}}, {{filters[0]}, {taps}}};
}

Step lower_window(Builder& builder, const Node& node) {
  const bool weighted = node.op == "Conv";
  const yoke_type type = builder.factor_type(node);
  const Stored x = builder.forms().read_any(node.input(0), true);
  const Forms::Packed weights =
      weighted ? builder.forms().pack({node.input(1)}, type, by_tap, node) : nullptr;
  BlockEpilogue epilogue(builder, node, 1, 2, true);
  epilogue.add_bias(node);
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
    launch.pass(to_index(pixels_of(shape)), to_index(shape[1]), make_divisor(groups), x.tensor);
    writer.pass(binder, launch, binder.shape({node.output()}));
  };
}

Step lower_layer_norm(Builder& builder, const Node& node) {
  const sdk::Value& input = builder.graph().in(node, 0);
  const int length = to_index(input.dims.back().value);
  const Stored x = builder.forms().read_any(node.input(0), false);
  BlockEpilogue epilogue(builder, node, input.rank() - 1, input.rank(), true);
  epilogue.scale_and_shift(node);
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

// No user reads this reason, since a general kernel has the last word on the node.
template <bool (*Suits)(const Graph&, const Node&)>
std::string unless(const Graph& graph, const Node& node) {
  return Suits(graph, node) ? "" : "not whole blocks";
}

}  // namespace

std::vector<Operator> block_operators() {
  return {{"Conv", unless<is_window>, lower_window},
          {"LayerNormalization", unless<is_layer_norm>, lower_layer_norm},
          {"MaxPool", unless<is_window>, lower_window},
          {"ReduceMean", unless<is_image_mean>, lower_image_mean}};
}

}  // namespace yoke::opencl
