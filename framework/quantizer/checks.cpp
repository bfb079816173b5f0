// Why a model cannot be quantized.
#include "quantizer/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <yoke/log.hpp>

namespace yoke {

const NodeInfo* first_quantized(const Model& model) {
  const auto found = std::ranges::find_if(model.nodes(), [](const NodeInfo& node) {
    return node.op.ends_with("uantizeLinear") || node.op.ends_with("Integer") ||
           node.op.ends_with("MatMulNBits") || node.op.ends_with("DynamicQuantizeMatMul") ||
           node.op.find("QLinear") != std::string::npos;
  });
  return found == model.nodes().end() ? nullptr : &*found;
}

void expect_floats(const Model& model) {
  if (const NodeInfo* node = first_quantized(model)) {
    throw ModelError(fmt::format(
        "the model is quantized already: it has node \"{}\" ({}). Start from the float32 one.",
        node->name, node->op));
  }
}

void expect_products(const FloatModel& model, size_t found, std::string_view kinds) {
  const auto is_product = [](const std::string& op) {
    return op == "Conv" || op == "Gemm" || op == "MatMul";
  };
  const OnnxProto& proto = model.state().proto;
  int64_t inner = std::ranges::count_if(model.state().nodes, is_product, &NodeInfo::op) -
                  std::ranges::count_if(proto.graph.nodes, is_product, &OnnxNode::op);
  for (const auto& function : proto.functions)
    inner += std::ranges::count_if(function.second.nodes, is_product, &OnnxNode::op);
  const std::string note =
      inner == 0
          ? ""
          : fmt::format("Products inside control flow or functions stay in float, and it has {}.",
                        inner);
  if (found == 0) {
    throw ModelError(fmt::format(
        "nothing to quantize: the model has no {} with constant float32 weights that is not "
        "`exact`.{}{}",
        kinds, note.empty() ? "" : " ", note));
  }
  if (inner > 0) log(LogLevel::warning, "the model is quantized only in part. " + note);
}

void expect_finite(const Tensor& rows, const OnnxNode& node) {
  if (std::ranges::all_of(rows.values<float>(), [](float x) { return std::isfinite(x); })) return;
  throw ModelError(fmt::format("the weights of node \"{}\" are not finite. Make it `exact`.",
                               node.shown_name()));
}

}  // namespace yoke
