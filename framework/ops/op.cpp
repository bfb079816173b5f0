// Finds operators by name, and checks nodes against them.
#include "ops/op.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "ops/families.hpp"
#include "ops/registry.hpp"

namespace yoke {
namespace {

const std::unordered_map<std::string_view, Op>& all_ops() {
  static const auto ops = [] {
    std::unordered_map<std::string_view, Op> ops;
    for (const auto family : {
             activation_ops,
             attention_ops,
             channel_norm_ops,
             constant_ops,
             container_ops,
             control_flow_ops,
             conv_transpose_ops,
             einsum_ops,
             elementwise_ops,
             expert_ops,
             indexing_ops,
             linear_attention_ops,
             mask_ops,
             matrix_ops,
             microsoft_attention_ops,
             microsoft_fused_ops,
             ml_feature_ops,
             ml_linear_ops,
             ml_tree_ops,
             normalization_ops,
             packing_ops,
             padding_ops,
             quantization_ops,
             quantized_gather_ops,
             quantized_microsoft_ops,
             quantized_product_ops,
             quantized_weight_ops,
             random_ops,
             rearrangement_ops,
             rectifier_ops,
             recurrent_ops,
             reduction_ops,
             resize_ops,
             rotary_ops,
             sampling_ops,
             scatter_ops,
             selection_ops,
             shape_ops,
             signal_ops,
             text_ops,
             training_ops,
             window_ops,
         }) {
      for (Op& op : family()) ops.emplace(op.name, std::move(op));
    }
    return ops;
  }();
  return ops;
}

}  // namespace

const Op* find_op(std::string_view name) {
  const auto found = all_ops().find(name);
  if (found != all_ops().end()) return &found->second;
  const AddedOp* added = find_added_op(name);
  return added != nullptr ? &added->op : nullptr;
}

const Op& op_of(const Node& node) {
  if (const Op* op = find_op(node.op)) return *op;
  throw ModelError("unsupported operator: " + node.op);
}

bool runs_on_host(const Graph& graph, const Node& node) {
  return op_of(node).runs == Runs::on_host ||
         (node.op == "Identity" && !graph.in(node, 0).is_tensor());
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const auto& entry : all_ops()) names.emplace_back(entry.first);
  std::ranges::sort(names);
  for (const AddedOp* added : added_ops()) names.emplace_back(added->op.name);
  return names;
}

void complete(Node& node, const Op& op) {
  const auto fail = [&](const std::string& rule) {
    throw ModelError(broken_rule(node.name, node.op, {}, rule));
  };
  const auto count = [&](std::vector<ValueId>& values, Arity arity, std::string_view what) {
    while (!values.empty() && values.back() == kOmitted) values.pop_back();
    if (values.size() > arity.most) {
      fail(fmt::format("expected at most {} {}s, got {}", arity.most, what, values.size()));
    }
    const size_t needed =
        std::max(arity.least, arity.most == kMany && !arity.has_gaps ? values.size() : 0);
    for (size_t i = 0; i < needed; ++i) {
      if (i >= values.size() || values[i] == kOmitted)
        fail(fmt::format("{} {} is missing", what, i));
    }
  };
  count(node.inputs, op.inputs, "input");
  count(node.outputs, op.outputs, "output");

  if (!op.attributes.empty() && op.attributes[0].name == kAnyAttribute) return;
  for (const auto& given : node.attributes) {
    const auto spec = std::find_if(op.attributes.begin(), op.attributes.end(),
                                   [&](const AttributeSpec& s) { return s.name == given.first; });
    if (spec == op.attributes.end()) fail(fmt::format("unknown attribute \"{}\"", given.first));
    if (spec->value.index() != given.second.index()) {
      fail(fmt::format("attribute \"{}\" has the wrong type", given.first));
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    if (spec.presence == Presence::optional || node.attributes.contains(spec.name)) continue;
    if (spec.presence == Presence::required) {
      fail(fmt::format("attribute \"{}\" is missing", spec.name));
    }
    node.attributes.emplace(spec.name, spec.value);
  }
}

}  // namespace yoke
