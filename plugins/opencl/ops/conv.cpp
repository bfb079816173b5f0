// Conv: an implicit matrix product, or a direct kernel where each filter reads one channel.
#include "indexing.hpp"
#include "layers.hpp"
#include "ops/linear.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// For the channel counts and windows that ops/blocks.cpp does not take.
Step lower_depthwise(Builder& builder, const Node& node) {
  Epilogue epilogue(builder, node, 1, 2);
  epilogue.add_bias(node);
  const Tensor y = epilogue.absorb_readers();
  const Tensor x = builder.input(node, 0);
  const Tensor weights = builder.input(node, 1);
  const Expression expression = epilogue.expression();
  const Kernel* kernel =
      builder.kernel(Source{"depthwise"}.add(expression.code()).add(sources::depthwise));
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape(y);
    const int64_t channels = node.integer("group");
    Launch& launch = binder.launch_items(kernel, shape);
    launch.pass(make_window(binder.graph(), node, binder.symbols()), make_divisor(channels),
                make_divisor(shape[1] / channels), weights, x, y);
    expression.pass(binder, launch, shape);
  };
}

// A filter's line runs through the channels of each tap in turn.
Lines by_filter(const Node& /*node*/, const Shape& filters) {
  const int64_t taps = pixels_of(filters), channels = filters[1];
  return {{{filters[0]}, {channels * taps}}, {{taps, channels}, {1, taps}}};
}

ProductSize size_of(const Node& node, const Shape& filters, const Shape& result) {
  const int64_t groups = node.integer("group");
  return {groups, result[0] * pixels_of(result), filters[0] / groups,
          filters[1] * pixels_of(filters)};
}

// Whether the patches are the pixels themselves.
bool is_pointwise(const Node& node) {
  const auto all = [&](std::string_view name, int64_t value) {
    return std::ranges::count(node.ints(name), value) == std::ssize(node.ints(name));
  };
  return node.integer("group") == 1 && all("kernel_shape", 1) && all("strides", 1) &&
         all("pads", 0);
}

Step lower_product(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const yoke_type type = builder.factor_type(node);
  const bool chunked = reads_pixels(graph, node);
  const int groups = to_index(node.integer("group"));
  const Stored x = builder.forms().read_rows(node.input(0), chunked ? Form{true, type} : Form{});
  const OperandTypes types{x.form.type, type};
  const Forms::Packed weights = builder.forms().pack({node.input(1)}, type, by_filter, node);
  yoke_dim columns = graph.in(node, 1).dims[0];
  columns.value /= groups;
  BlockEpilogue epilogue(builder, node, 1, 2, is_whole_blocks(columns));
  epilogue.add_bias(node);
  const Writer writer = epilogue.finish();
  const LikelySize likely{
      size_of(node, likely_shape(graph, node.input(1)), likely_shape(graph, node.output())),
      shape_varies(graph, node.output())};

  if (chunked && is_pointwise(node)) {
    return [=, &node, kernel = LinearKernel(builder, types, writer, likely)](Binder& binder) {
      const Shape shape = binder.shape({node.output()});
      kernel.launch(binder, x.tensor, weights(binder),
                    size_of(node, binder.shape({node.input(1)}), shape), pixels_of(shape), writer,
                    shape);
    };
  }
  const ProductKernel kernel(builder,
                             Source{"conv"}.define("CHUNKED", int{chunked}).add(sources::conv),
                             types, writer, likely);
  return [=, &node](Binder& binder) {
    const Shape images = binder.shape({node.input(0)});
    const Shape filters = binder.shape({node.input(1)});
    const Shape shape = binder.shape({node.output()});
    const Convolution problem{.window = make_window(binder.graph(), node, binder.symbols()),
                              .pixels = make_divisor(pixels_of(shape)),
                              .channels = make_divisor(filters[1]),
                              .groups = groups,
                              .image_size = to_index(images[1] * pixels_of(images)),
                              .stride = to_index(chunked ? images[1] : pixels_of(images))};
    const Tensor packed = weights(binder);
    kernel.launch(binder, size_of(node, filters, shape), [&](Launch& launch) {
      writer.pass(binder, launch.pass(problem, x.tensor, packed), shape);
    });
  };
}

Step lower_conv(Builder& builder, const Node& node) {
  return (is_depthwise(builder.graph(), node) ? lower_depthwise : lower_product)(builder, node);
}

}  // namespace

std::vector<Operator> conv_operators() { return {{"Conv", unless_float32_images, lower_conv}}; }

}  // namespace yoke::opencl
