// Recognises the layers that move blocks, and guesses which values they will read so.
#include "layers.hpp"

#include <yoke_sdk/geometry.hpp>

#include "formulas.hpp"

namespace yoke::opencl {
namespace {

constexpr int64_t kMaxTaps = 11;      // along one axis; the kernel has code for each
constexpr int64_t kMaxLength = 8192;  // of a row that a group keeps in its registers
bool takes_images(const Graph& graph, const Node& node) {
  const sdk::Value& x = graph.in(node, 0);
  return x.type == YOKE_FLOAT32 && (x.rank() == 3 || x.rank() == 4);
}

bool takes_blocks(const Graph& graph, const Node& node) {
  return takes_images(graph, node) && is_whole_blocks(graph.in(node, 0).dims[1]);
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

bool is_transposed(const Graph& graph, const Node& node, size_t input) {
  return node.op == "Gemm" && graph.in(node, input).rank() > 1 &&
         node.integer(input == 0 ? "transA" : "transB") != 0;
}

bool is_linear(const Graph& graph, const Node& node) {
  if (node.op != "Gemm" && node.op != "MatMul") return false;
  const sdk::Value& weights = graph.in(node, 1);
  return weights.type == YOKE_FLOAT32 && weights.constant && weights.rank() == 2 &&
         !is_transposed(graph, node, 0) &&
         is_whole_blocks(weights.dims[is_transposed(graph, node, 1) ? 1 : 0]);
}

bool is_depthwise(const Graph& graph, const Node& node) {
  const yoke_dim channels = graph.in(node, 1).dims[1];
  return node.integer("group") > 1 && sdk::is_static(channels) && channels.value == 1;
}

bool reads_pixels(const Graph& graph, const Node& node) {
  return node.op == "Conv" && takes_images(graph, node) &&
         is_whole_blocks(graph.in(node, 1).dims[1]);
}

bool packs_filters(const Graph& graph, const Node& node) {
  return node.op == "Conv" && takes_images(graph, node) &&
         (!is_depthwise(graph, node) || is_window(graph, node));
}

bool is_window(const Graph& graph, const Node& node) {
  if ((node.op != "Conv" && node.op != "MaxPool") || !takes_blocks(graph, node)) return false;
  if (node.output(1) >= 0 || std::ranges::max(node.ints("kernel_shape")) > kMaxTaps) return false;
  const yoke_dim channels = graph.in(node, 0).dims[1];
  return node.op == "MaxPool" ||
         (node.integer("group") == channels.value && graph.out(node).dims[1] == channels);
}

bool is_image_mean(const Graph& graph, const Node& node) {
  if (node.op != "ReduceMean" || !takes_blocks(graph, node)) return false;
  const std::vector<bool> reduced = sdk::reduced_axes(graph, node);
  return !reduced[0] && !reduced[1] &&
         std::find(reduced.begin() + 2, reduced.end(), false) == reduced.end();
}

bool is_layer_norm(const Graph& graph, const Node& node) {
  if (node.op != "LayerNormalization" || node.output(1) >= 0 || node.output(2) >= 0) return false;
  const sdk::Value& x = graph.in(node, 0);
  return x.type == YOKE_FLOAT32 && node.integer("axis") == x.rank() - 1 &&
         is_whole_blocks(x.dims.back()) && x.dims.back().value <= kMaxLength;
}

bool reads_blocks(const Graph& graph, const Node& node, int value, bool channels_last, int reach) {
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
  if (sdk::is_reshape(node))
    return reach > 0 && has_block_reader(graph, node.output(), false, reach - 1);
  return is_linear(graph, node) || is_layer_norm(graph, node);
}

bool has_block_reader(const Graph& graph, int value, bool channels_last, int reach) {
  return std::ranges::any_of(graph.values[value].readers, [&](int reader) {
    return reads_blocks(graph, graph.nodes[reader], value, channels_last, reach);
  });
}

}  // namespace yoke::opencl
