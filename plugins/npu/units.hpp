// Cuts a graph into the units that a vendor's compiler takes or leaves as one.
#pragma once

#include <yoke_sdk/graph.hpp>

namespace yoke::npu {

using sdk::Graph;
using sdk::Node;
using sdk::Value;

template <class T>
bool is_among(const T& one, std::initializer_list<std::type_identity_t<T>> all) {
  return std::ranges::find(all, one) != all.end();
}

inline bool is_op(const Node& node, std::initializer_list<std::string_view> ops) {
  return is_among<std::string_view>(node.op, ops);
}

// The scale and zero point of 8- or 16-bit codes that have one of each.
struct Encoding {
  yoke_type type;
  float scale;
  int zero;

  bool operator==(const Encoding&) const = default;
  std::pair<int, int> codes() const {
    const int count = 1 << sdk::type_info(type).bits;
    const int least = type == YOKE_INT8 || type == YOKE_INT16 ? -count / 2 : 0;
    return {least, least + count - 1};
  }
};

bool is_code(yoke_type type);
// Of a constant that is one float32.
std::optional<float> float_of(const Value& value);
// These two take a QuantizeLinear or a DequantizeLinear.
const Value& codes_of(const Graph& graph, const Node& node);
std::optional<Encoding> encoding_of(const Graph& graph, const Node& node);

// The DequantizeLinear that makes this input for the node alone.
const Node* dequantizer(const Graph& graph, const Node& node, size_t input);
// The nodes that turn a result into codes: a QuantizeLinear, perhaps after a redundant clip.
std::vector<const Node*> quantizers(const Graph& graph, int value);

// An operator, with the DequantizeLinear nodes that only it reads and the QuantizeLinear nodes that
// alone read it. With all of those, the NPU computes in integers and none of the floats exist.
struct Unit {
  int centre;
  std::vector<int> nodes;  // ascending
};

// Each node is in one.
std::vector<Unit> find_units(const Graph& graph);

// The code that stands for 0 in a value, going by its first reader; 0 if that does not tell.
int zero_point_of(const Graph& graph, int value);

// Whether it is a product of codes whose bias is a constant that is not quantized.
bool has_float_bias(const Graph& graph, const Node& node);

}  // namespace yoke::npu
