// Finds the nodes that quantize and dequantize around each operator.
#include "units.hpp"

#include <cmath>
#include <limits>

namespace yoke::npu {
namespace {

// Whether all but its first input are constants.
bool is_fixed(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](int value) { return value < 0 || graph.values[value].constant; });
}

// Whether saturating to the codes does all that this Relu or Clip would.
bool is_redundant(const Graph& graph, const Node& clip, const Node& quantize) {
  const std::optional<Encoding> encoding = encoding_of(graph, quantize);
  const auto bound = [&](size_t input, float otherwise) {
    return clip.input(input) < 0 ? otherwise : float_of(graph.in(clip, input));
  };
  constexpr float kAny = std::numeric_limits<float>::infinity();
  const std::optional<float> low = bound(1, clip.op == "Relu" ? 0 : -kAny), high = bound(2, kAny);
  if (!encoding || !low || !high) return false;
  const auto code = [&](float x) { return std::nearbyint(x / encoding->scale) + encoding->zero; };
  return code(*low) <= encoding->codes().first && code(*high) >= encoding->codes().second;
}

}  // namespace

bool is_code(yoke_type type) {
  return is_among(type, {YOKE_UINT8, YOKE_INT8, YOKE_UINT16, YOKE_INT16});
}

std::optional<float> float_of(const Value& value) {
  if (!value.constant || value.type != YOKE_FLOAT32 || value.bytes() != sizeof(float)) return {};
  return value.read_all<float>()[0];
}

const Value& codes_of(const Graph& graph, const Node& node) {
  return node.op == "QuantizeLinear" ? graph.out(node) : graph.in(node, 0);
}

std::optional<Encoding> encoding_of(const Graph& graph, const Node& node) {
  const yoke_type type = codes_of(graph, node).type;
  const std::optional<float> scale = float_of(graph.in(node, 1));
  if (!scale || !is_code(type) || !is_fixed(graph, node)) return {};
  if (node.input(2) < 0) return Encoding{type, *scale, 0};
  const Value& zero = graph.in(node, 2);
  return Encoding{type, *scale,
                  type == YOKE_UINT8    ? zero.read_all<uint8_t>()[0]
                  : type == YOKE_INT8   ? zero.read_all<int8_t>()[0]
                  : type == YOKE_UINT16 ? zero.read_all<uint16_t>()[0]
                                        : zero.read_all<int16_t>()[0]};
}

const Node* dequantizer(const Graph& graph, const Node& node, size_t input) {
  if (node.input(input) < 0) return nullptr;
  const Value& value = graph.in(node, input);
  if (value.producer < 0 || value.output >= 0) return nullptr;
  const Node& producer = graph.nodes[value.producer];
  const bool is_own =
      std::ranges::all_of(value.readers, [&](int reader) { return &graph.nodes[reader] == &node; });
  return is_own && producer.op == "DequantizeLinear" && is_fixed(graph, producer) ? &producer
                                                                                  : nullptr;
}

std::vector<const Node*> quantizers(const Graph& graph, int value) {
  const auto quantizer = [&](int of) -> const Node* {
    const Node* reader = graph.sole_reader(of);
    const bool fits = reader != nullptr && reader->op == "QuantizeLinear";
    return fits && is_fixed(graph, *reader) ? reader : nullptr;
  };
  if (value < 0) return {};
  if (const Node* direct = quantizer(value)) return {direct};
  const Node* clip = graph.sole_reader(value);
  if (clip == nullptr || !is_op(*clip, {"Relu", "Clip"})) return {};
  const Node* after = quantizer(clip->output());
  if (after == nullptr || !is_redundant(graph, *clip, *after)) return {};
  return {clip, after};
}

std::vector<Unit> find_units(const Graph& graph) {
  std::vector<Unit> units;
  std::vector<bool> is_taken(graph.nodes.size());
  const auto gather = [&](int centre) {
    if (is_taken[centre]) return;
    Unit& unit = units.emplace_back(Unit{centre});
    const auto take = [&](const Node* node) {
      if (node == nullptr || is_taken[node - graph.nodes.data()]) return;
      unit.nodes.push_back(static_cast<int>(node - graph.nodes.data()));
      is_taken[unit.nodes.back()] = true;
    };
    const Node& node = graph.nodes[centre];
    take(&node);
    if (node.op == "DequantizeLinear") return;
    for (size_t i = 0; i < node.inputs.size(); ++i) take(dequantizer(graph, node, i));
    for (const int output : node.outputs) std::ranges::for_each(quantizers(graph, output), take);
    std::ranges::sort(unit.nodes);
  };
  // A DequantizeLinear comes before its reader, and is a unit only if that leaves it.
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    if (graph.nodes[i].op != "DequantizeLinear") gather(i);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) gather(i);
  return units;
}

int zero_point_of(const Graph& graph, int value) {
  const Node& reader = graph.nodes[graph.values[value].readers.at(0)];
  if (reader.op != "DequantizeLinear") return 0;
  return encoding_of(graph, reader).value_or(Encoding()).zero;
}

bool has_float_bias(const Graph& graph, const Node& node) {
  return is_op(node, {"Conv", "Gemm"}) && node.input(2) >= 0 && graph.in(node, 2).constant &&
         dequantizer(graph, node, 0) != nullptr && dequantizer(graph, node, 1) != nullptr;
}

}  // namespace yoke::npu
