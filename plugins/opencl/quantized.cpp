// Finds quantized weights and round trips through codes, and edits them out of the graph.
#include "quantized.hpp"

#include <fmt/format.h>

namespace yoke::opencl {
namespace {

// In pieces, since the codes pass through memory of their own.
yoke_status read_dequantized(const void* source, size_t offset, size_t length, void* into,
                             yoke_error* error) {
  constexpr int64_t kPiece = 1 << 18;
  const auto first = static_cast<int64_t>(offset / sizeof(float));
  const auto count = static_cast<int64_t>(length / sizeof(float));
  return sdk::guarded(error, [&] {
    for (int64_t done = 0; done < count; done += kPiece) {
      static_cast<const sdk::QuantizedConstant*>(source)->read(
          first + done, std::min(kPiece, count - done), static_cast<float*>(into) + done);
    }
  });
}

// The numbers that 8-bit codes with one constant scale and zero point stand for.
struct Grid {
  float scale, lowest, highest;  // the last two in steps from 0

  bool operator==(const Grid&) const = default;
};

// `real` and `codes` are the node's first input and its output, in either order.
std::optional<Grid> grid_of(const Graph& graph, const Node& node, const sdk::Value& real,
                            const sdk::Value& codes) {
  const auto is_fixed_scalar = [&](size_t i) {
    const sdk::Value& value = graph.in(node, i);
    return value.constant && sdk::element_count(value.shape()) == 1;
  };
  const bool has_zero = node.input(2) >= 0, is_signed = codes.type == YOKE_INT8;
  if (real.type != YOKE_FLOAT32 || graph.in(node, 1).type != YOKE_FLOAT32 ||
      (!is_signed && codes.type != YOKE_UINT8) || !is_fixed_scalar(1) ||
      (has_zero && !is_fixed_scalar(2))) {
    return std::nullopt;
  }
  const uint8_t byte = has_zero ? graph.in(node, 2).read_all<uint8_t>().front() : 0;
  const float lowest = is_signed ? INT8_MIN - static_cast<int8_t>(byte) : -byte;
  return Grid{graph.in(node, 1).read_all<float>().front(), lowest, lowest + UINT8_MAX};
}

// The one that a QuantizeLinear rounds to, if only DequantizeLinears on it read the codes.
std::optional<Grid> round_trip_of(const Graph& graph, const Node& node) {
  const int64_t precision = node.integer("precision");
  const sdk::Value& codes = graph.out(node);
  if ((precision != 0 && precision != YOKE_FLOAT32) || codes.output >= 0 || codes.readers.empty()) {
    return std::nullopt;
  }
  const std::optional<Grid> grid = grid_of(graph, node, graph.in(node, 0), codes);
  const auto undoes = [&](int index) {
    const Node& reader = graph.nodes[index];
    // The readers' results become one value, which can be only one of the graph's outputs.
    return reader.op == "DequantizeLinear" && reader.precision == node.precision &&
           (graph.out(reader).output < 0 || codes.readers.size() == 1) &&
           grid_of(graph, reader, graph.out(reader), codes) == grid;
  };
  return grid && std::ranges::all_of(codes.readers, undoes) ? grid : std::nullopt;
}

}  // namespace

QuantizedRewrite::QuantizedRewrite(Graph& graph) {
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    if (graph.nodes[i].op == "DequantizeLinear") make_constant(graph, i);
    if (graph.nodes[i].op == "QuantizeLinear") join_round_trip(graph, i);
  }
}

void QuantizedRewrite::make_constant(Graph& graph, int index) {
  const int id = graph.nodes[index].output();
  sdk::Value& value = graph.values[id];
  const std::optional<sdk::QuantizedConstant> found = sdk::QuantizedConstant::of(graph, id);
  if (!found || value.output >= 0 || value.readers.empty()) return;
  value.constant = yoke_constant{.size = sizeof(yoke_constant),
                                 .bytes = value.bytes(),
                                 .source = &constants_.emplace_back(*found),
                                 .read = read_dequantized};
  value.producer = -1;
  dropped_.push_back({index, value.readers.front(), true});
}

void QuantizedRewrite::join_round_trip(Graph& graph, int index) {
  Node& node = graph.nodes[index];
  const std::optional<Grid> grid = round_trip_of(graph, node);
  if (!grid) return;
  const std::vector<int>& undoers = graph.out(node).readers;
  const int joined = graph.nodes[undoers.front()].output();
  std::vector<int> readers;
  for (const int undoer : undoers) {
    const int twin = graph.nodes[undoer].output();
    for (const int reader : graph.values[twin].readers) {
      std::ranges::replace(graph.nodes[reader].inputs, twin, joined);
      readers.push_back(reader);
    }
    dropped_.push_back({undoer, index, false});
  }
  graph.values[joined].producer = index;
  graph.values[joined].readers = std::move(readers);
  node.op = "RoundToGrid";
  node.inputs.resize(1);
  node.outputs = {joined};
  node.attributes = {{"scale", {.floats = {grid->scale}}},
                     {"lowest", {.floats = {grid->lowest}}},
                     {"highest", {.floats = {grid->highest}}}};
}

std::string key_of_constant(const yoke_constant& constant) {
  if (constant.read != read_dequantized) return std::to_string(constant.id);
  const auto& [codes, scale, zero, grain] =
      *static_cast<const sdk::QuantizedConstant*>(constant.source);
  return fmt::format("({} {} {} {} {} {} {})", key_of_constant(*codes->constant),
                     key_of_constant(*scale->constant),
                     zero != nullptr ? key_of_constant(*zero->constant) : "-", codes->type,
                     grain.size, grain.inner, grain.block);
}

}  // namespace yoke::opencl
