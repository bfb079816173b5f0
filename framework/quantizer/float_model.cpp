// A model's main graph as the user wrote it, with each value's readers and constants at hand.
#include "quantizer/float_model.hpp"

#include <algorithm>

#include "formats/onnx_names.hpp"
#include "model/document.hpp"
#include "scheduler/pins.hpp"

namespace yoke {

FloatModel::FloatModel(const Model& model, const Strings& exact)
    : model_(model), graph_(as_model_error([&] { return revealed_graph(model.state()); })) {
  const std::vector<bool> is_named = exact_nodes(model.nodes(), {.exact = exact});
  for (size_t i = 0; i < is_named.size(); ++i) {
    if (is_named[i]) exact_.insert(model.nodes()[i].name);
  }
  const OnnxGraph& graph = state().proto.graph;
  for (const OnnxPort& output : graph.outputs) exposed_.insert(output.name);
  for (const OnnxTensor& tensor : graph.initializers)
    stored_[tensor.value.name] = {tensor.value, tensor.value.name};

  nodes_.reserve(graph.nodes.size());
  for (const int i : running_order(graph.nodes)) {
    const OnnxNode& node = *nodes_.emplace_back(&graph.nodes[i]);
    for (const std::string& name : node.inputs) readers_[name].push_back(&node);
    for (std::string& name : captures_of(node)) exposed_.insert(std::move(name));

    const Value* result = node.outputs.size() == 1 ? find(node.outputs[0]) : nullptr;
    if (result == nullptr || !result->shape || !static_values(result->dims())) continue;
    if (node.op == "Constant") stored_[node.outputs[0]] = {*result, node.outputs[0]};
    std::optional<Stored> from = stored(operand(node, 0));
    if (!from) continue;
    if (node.op == "Transpose" && result->rank() == 2 &&
        attribute(node, "perm", Ints{1, 0}) == Ints{1, 0}) {
      from->is_transposed = !from->is_transposed;
    } else if (is_op(node, {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}) &&
               !from->is_transposed) {
      from->value.shape = result->shape;
    } else if (node.op != "Identity") {
      continue;
    }
    stored_[node.outputs[0]] = std::move(*from);
  }
}

const Value* FloatModel::find(const std::string& name) const {
  const auto found = state().names.find(name);
  return found == state().names.end() ? nullptr : &graph_.values[found->second];
}

std::optional<int> FloatModel::rank(const std::string& name) const {
  const Value* value = find(name);
  return value != nullptr && value->shape ? std::optional(value->rank()) : std::nullopt;
}

bool FloatModel::is_activation(const std::string& name) const {
  const Value* value = find(name);
  return value != nullptr && value->is_tensor() && value->type == DataType::float32 &&
         !stored_.contains(name);
}

const OnnxNode* FloatModel::sole_reader(const std::string& name) const {
  const auto found = readers_.find(name);
  if (found == readers_.end() || found->second.size() != 1 || is_exposed(name)) return nullptr;
  return found->second[0];
}

std::optional<FloatModel::Stored> FloatModel::stored(const std::string& name) const {
  const auto found = stored_.find(name);
  return found == stored_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Tensor> FloatModel::floats(const std::string& name) const {
  const std::optional<Stored> found = stored(name);
  if (!found || found->is_transposed || found->value.type != DataType::float32) return std::nullopt;
  return found->value.read();
}

bool is_op(const OnnxNode& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

const std::string& operand(const OnnxNode& node, size_t index) {
  static const std::string omitted;
  return index < node.inputs.size() ? node.inputs[index] : omitted;
}

}  // namespace yoke
