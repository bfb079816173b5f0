// The rules that keep a unit from the vendor's compiler.
#include "objections.hpp"

#include <cmath>

namespace yoke::npu {
namespace {

bool is_float(yoke_type type) { return type == YOKE_FLOAT32 || type == YOKE_FLOAT16; }

// An input that tells an operator what to do, and is a float even among codes.
bool is_setting(const Graph& graph, const Node& node, size_t input) {
  if (input == 0 || !graph.in(node, input).constant) return false;
  return is_op(node, {"Clip", "Resize", "Pad", "QuantizeLinear"}) ||
         (input == 2 && has_float_bias(graph, node));
}

std::string value_objection(const Value& value) {
  if (value.is_late()) return "the size of its result is not known before it runs";
  if (!std::ranges::all_of(value.dims, sdk::is_static)) return "its sizes are not fixed";
  if (value.bytes() == 0 && !value.constant) return "a tensor is empty";
  if (is_float(value.type) || is_code(value.type) || value.type == YOKE_BOOL) return "";
  const bool is_index = value.type == YOKE_INT32 || value.type == YOKE_INT64;
  // Accelerators narrow integers, and check neither the range nor the sign of an index.
  if (is_index)
    return value.constant || value.elements ? ""
                                            : "its integers are neither constants nor quantized";
  // The host gives each narrow element a byte, and only a weight is packed on the way.
  const sdk::TypeInfo type = sdk::type_info(value.type);
  return type.bits < 8 && value.constant ? "" : "no " + std::string(type.name);
}

// What of a unit is not in codes, such as "its result"; empty if all is.
std::string unquantized_part(const Graph& graph, const Node& node) {
  if (node.op == "DequantizeLinear") return "its result";
  bool reads_codes = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (dequantizer(graph, node, i) != nullptr) {
      reads_codes = true;
    } else if (node.input(i) >= 0 && is_float(graph.in(node, i).type) &&
               !is_setting(graph, node, i)) {
      return "an input";
    }
  }
  if (!reads_codes) return "an input";
  const bool writes_codes =
      node.op == "QuantizeLinear" || std::ranges::all_of(node.outputs, [&](int value) {
        return value < 0 || !quantizers(graph, value).empty();
      });
  return writes_codes ? "" : "its result";
}

// Compilers have integer kernels for only some mixes of encodings, and go through floats for the
// rest. float16 is finer than 8-bit codes, but not than 16-bit ones.
bool needs_fine_floats(const Graph& graph, const Node& node) {
  if (node.op == "QuantizeLinear") return false;
  const bool has_weights =
      is_op(node, {"Conv", "Gemm", "MatMul", "BatchNormalization", "InstanceNormalization",
                   "LayerNormalization", "RMSNormalization"});
  const bool only_moves =
      is_op(node, {"Expand", "Flatten", "Gather", "GatherElements", "MaxPool", "Reshape", "Resize",
                   "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"});
  for (const int output : node.outputs) {
    if (output < 0) continue;
    const Node& to = *quantizers(graph, output).back();
    if (sdk::type_info(graph.out(to).type).bits <= 8) continue;
    for (size_t i = 0; i < (has_weights ? 1 : node.inputs.size()); ++i) {
      const Node* from = dequantizer(graph, node, i);
      if (from == nullptr) continue;
      if (codes_of(graph, *from).type != graph.out(to).type) return true;
      if (only_moves && encoding_of(graph, *from) != encoding_of(graph, to)) return true;
    }
  }
  return false;
}

// Whether it changes the encoding of codes that have only just been reshaped. Where a partition
// begins with that reshape, Qualcomm's compiler drops the change, and no trial of one unit shows
// it.
bool recodes_a_view(const Graph& graph, const Node& node) {
  if (!is_op(node, {"Concat", "QuantizeLinear"})) return false;
  const std::vector<const Node*> after = quantizers(graph, node.output());
  const Node& to = after.empty() ? node : *after.back();
  const auto maker = [&](const Node& of) {
    const int producer = graph.in(of, 0).producer;
    return producer < 0 ? nullptr : &graph.nodes[producer];
  };
  const auto may_vanish = [&](const Node& step) {
    return is_op(step, {"DequantizeLinear", "QuantizeLinear", "Concat", "Pad", "Slice", "Split"}) &&
           graph.in(step, 0).dims == graph.out(step).dims;
  };
  for (size_t i = 0; i < node.inputs.size() && to.op == "QuantizeLinear"; ++i) {
    const Node* from = dequantizer(graph, node, i);
    const Node* view = from;
    while (view != nullptr && may_vanish(*view)) view = maker(*view);
    if (view != nullptr &&
        is_op(*view, {"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}) &&
        encoding_of(graph, *from) != encoding_of(graph, to))
      return true;
  }
  return false;
}

// Whether it is a Clip that lets through more than its input's codes can hold. Qualcomm's compiler
// fuses it into the unit before, whose result then no longer saturates.
bool widens_a_range(const Graph& graph, const Node& node) {
  if (node.op != "Clip") return false;
  const Node* from = dequantizer(graph, node, 0);
  if (from == nullptr || graph.in(*from, 0).producer < 0) return false;
  const std::optional<Encoding> encoding = encoding_of(graph, *from);
  const auto is_within = [&](size_t input) {
    const auto bound = node.input(input) < 0 ? std::nullopt : float_of(graph.in(node, input));
    if (!bound || !encoding) return false;
    const float code = std::nearbyint(*bound / encoding->scale) + encoding->zero;
    return code >= encoding->codes().first && code <= encoding->codes().second;
  };
  return !is_within(1) || !is_within(2);
}

// Whether it is next to a cast from or to int32, as in the host's parts of QLinearConv and its
// like.
bool carries_integers(const Graph& graph, const Node& node) {
  const auto is_cast = [&](int index) {
    if (index < 0 || graph.nodes[index].op != "Cast") return false;
    const Node& cast = graph.nodes[index];
    return graph.in(cast, 0).type == YOKE_INT32 || graph.out(cast).type == YOKE_INT32;
  };
  return std::ranges::any_of(node.inputs,
                             [&](int i) { return i >= 0 && is_cast(graph.values[i].producer); }) ||
         std::ranges::any_of(node.outputs, [&](int i) {
           return i >= 0 && std::ranges::any_of(graph.values[i].readers, is_cast);
         });
}

bool has_float32(const Graph& graph, const Unit& unit) {
  const auto is_one = [&](int index) {
    return index >= 0 && graph.values[index].type == YOKE_FLOAT32 && !graph.values[index].constant;
  };
  return std::ranges::any_of(unit.nodes, [&](int i) {
    return std::ranges::any_of(graph.nodes[i].inputs, is_one) ||
           std::ranges::any_of(graph.nodes[i].outputs, is_one);
  });
}

}  // namespace

std::string objection(const Graph& graph, const Unit& unit, const Settings& settings) {
  const Node& node = graph.nodes[unit.centre];
  if (node.op.find('.') != std::string::npos) return "it is not one of ONNX's operators";
  for (const int i : unit.nodes) {
    for (const auto& values : {graph.nodes[i].inputs, graph.nodes[i].outputs}) {
      for (const int index : values) {
        if (index < 0) continue;
        if (std::string why = value_objection(graph.values[index]); !why.empty()) return why;
      }
    }
  }

  // Plain integers may be taken through floats, without a word.
  const auto is_real = [&](int value) { return value < 0 || is_float(graph.values[value].type); };
  if ((node.op != "QuantizeLinear" && !std::ranges::all_of(node.outputs, is_real)) ||
      (!is_op(node, {"DequantizeLinear", "Where"}) && !is_real(node.input(0))))
    return "it takes only floats and quantized tensors, and " + node.op + " works on others";

  if (recodes_a_view(graph, node)) return "a change of scale right after a reshape may be lost";
  if (widens_a_range(graph, node)) return "the saturation of its input may be lost";

  if (!settings.narrows_float32 || !has_float32(graph, unit)) return "";
  const std::string part = unquantized_part(graph, node);
  if (!part.empty() && carries_integers(graph, node))
    return "its floats stand for integers, which float16 cannot hold";
  const auto allows_float16 = [&](int i) {
    return is_among<int32_t>(graph.nodes[i].precision, {YOKE_FP16, YOKE_HALF});
  };
  if (std::ranges::all_of(unit.nodes, allows_float16)) return "";
  const std::string advice = "it would run in float16, which needs precision: fp16";
  if (!part.empty()) return part + " is not quantized, so " + advice;
  return needs_fine_floats(graph, node) ? node.op + " changes a 16-bit encoding, so " + advice : "";
}

yoke_type computes_in(const Graph& graph, const Unit& unit, const Settings& settings) {
  const Node& node = graph.nodes[unit.centre];
  if (!settings.narrows_float32 || !has_float32(graph, unit)) return 0;
  if (!unquantized_part(graph, node).empty() || needs_fine_floats(graph, node)) return YOKE_FLOAT16;
  const Node* from = dequantizer(graph, node, 0);
  return from != nullptr ? codes_of(graph, *from).type : 0;
}

}  // namespace yoke::npu
