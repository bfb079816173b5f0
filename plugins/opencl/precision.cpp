// The rules that keep 16 bits away from exact nodes, and from sums that would cancel.
#include "precision.hpp"

#include <yoke_sdk/geometry.hpp>

#include "formulas.hpp"

namespace yoke::opencl {
namespace {

// A type that the tensor cores do not take would be far slower than the float32 that they do.
yoke_type narrowest(const Traits& traits, const Node& node) {
  if (allows_float16(node) && (!traits.tensor_cores || traits.float16_cores)) return YOKE_FLOAT16;
  return node.precision == YOKE_BF16 && !traits.tensor_cores ? YOKE_BFLOAT16 : YOKE_FLOAT32;
}

bool multiplies(const Node& node) {
  constexpr std::string_view kProducts[] = {"Conv",   "Gemm",           "GRU", "LSTM",
                                            "MatMul", "yoke.Attention", "RNN"};
  return std::ranges::count(kProducts, node.op) > 0;
}

bool packs_weights(const Graph& graph, const Node& node) {
  return is_linear(graph, node) || packs_filters(graph, node);
}

bool comes_from_exact_node(const Graph& graph, int value) {
  const int producer = graph.values[value].producer;
  return producer >= 0 && graph.nodes[producer].precision == YOKE_EXACT;
}

// A factor's rounding error stays in proportion. That of a value which is centred or exponentiated
// does not, so such readers get float32 unless tensor cores make memory the limit.
bool bears_rounding(const Traits& traits, const Graph& graph, const Node& reader, int value,
                    int reach) {
  const auto passes_it_on = [&] {
    return reach > 0 && storage_of(traits, graph, reader.output(), reach - 1) != YOKE_FLOAT32;
  };
  if (sdk::is_reshape(reader)) return passes_it_on();
  if (traits.tensor_cores) return true;
  if (!reads_blocks(graph, reader, value, false)) return false;
  if (reader.op == "MaxPool") return passes_it_on();
  return packs_weights(graph, reader) || is_float32_map(graph, reader);
}

}  // namespace

bool allows_float16(const Node& node) {
  return node.precision == YOKE_FP16 || node.precision == YOKE_HALF;
}

Factors factors_of(const Traits& traits, const Graph& graph, const Node& node) {
  if (node.precision == YOKE_EXACT || !multiplies(node)) return {};
  const bool attends = node.op == "yoke.Attention";
  if (attends && !traits.tensor_cores) {
    return {.remark = "attention takes 16 bits only on tensor cores"};
  }
  if (!attends && !packs_weights(graph, node)) {
    return {.remark = "its kernel packs no weights, and has no 16-bit form"};
  }
  const yoke_type type = narrowest(traits, node);
  if (type == YOKE_FLOAT32) {
    return {.remark = "float32 on the tensor cores is faster than this type without them"};
  }
  // The portable tiles round only the weights.
  for (size_t i = traits.tensor_cores ? 0 : 1; i < (attends ? 3U : 2U); ++i) {
    if (comes_from_exact_node(graph, node.input(i))) {
      return {.remark = "it would have to round the result of an exact node"};
    }
  }
  return {type};
}

// What reads one of the graph's outputs is not known, and may be exact.
yoke_type storage_of(const Traits& traits, const Graph& graph, int value, int reach) {
  const sdk::Value& stored = graph.values[value];
  if (stored.output >= 0 || stored.readers.empty()) return YOKE_FLOAT32;
  const int first = stored.producer >= 0 ? stored.producer : stored.readers.front();
  const yoke_type type = narrowest(traits, graph.nodes[first]);
  const auto agrees = [&](int reader) {
    const Node& node = graph.nodes[reader];
    return narrowest(traits, node) == type && bears_rounding(traits, graph, node, value, reach);
  };
  if (type == YOKE_FLOAT32 || !std::ranges::all_of(stored.readers, agrees)) return YOKE_FLOAT32;
  // A residual shares a factor's rounding, and earns none of its own.
  const auto adds = [&](int reader) { return is_float32_map(graph, graph.nodes[reader]); };
  return !traits.tensor_cores && std::ranges::all_of(stored.readers, adds) ? YOKE_FLOAT32 : type;
}

}  // namespace yoke::opencl
