// The document of a quantized model, which is written node by node from that of a float one.
#include "quantizer/revision.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "formats/onnx_encoder.hpp"
#include "model/document.hpp"
#include "quantizer/opset.hpp"

namespace yoke {

Revision::Revision(const FloatModel& model)
    : model_(model), proto_(model.state().proto), fresh_(model.state(), proto_.graph) {
  allow_plain_initializers(proto_);

  // A node without a name is called after its place, which is about to change.
  std::set<std::string> names;
  for (const OnnxNode& node : proto_.graph.nodes) names.insert(node.name);
  for (const OnnxNode& node : proto_.graph.nodes) {
    if (node.name.empty() && names.contains(node.label)) clashing_.insert(node.label);
  }
  proto_.graph.nodes.clear();
}

void Revision::keep(OnnxNode node) {
  if (node.name.empty())
    node.name = clashing_.contains(node.label) ? fresh(node.label) : node.label;
  proto_.graph.nodes.push_back(std::move(node));
}

std::string Revision::add(const std::string& op, Strings inputs, const std::string& output,
                          Attributes attributes) {
  const std::string name = fmt::format("{}_{}", output, op);
  proto_.graph.nodes.push_back(fresh_.node(name, op, std::move(inputs), std::move(attributes)));
  proto_.graph.nodes.back().outputs = {output};
  return output;
}

std::string Revision::constant(const std::string& name, Tensor tensor) {
  std::string own = fresh(name);
  proto_.graph.initializers.push_back({Value::of(own, std::move(tensor))});
  return own;
}

std::string Revision::dequantized(const std::string& name, const Codes& codes,
                                  Attributes attributes) {
  const auto once = [&](const char* suffix, const Tensor& tensor) {
    std::string& stored = stored_[tensor];
    if (stored.empty()) stored = constant(name + suffix, tensor);
    return stored;
  };
  return add("DequantizeLinear",
             {once("_quantized", codes.codes), once("_scale", codes.scales),
              constant(name + "_zero_point", codes.zeros)},
             fresh(name + "_dequantized"), std::move(attributes));
}

void Revision::drop_unread_constants() {
  OnnxGraph& graph = proto_.graph;
  std::unordered_set<std::string> read;
  const auto is_idle = [&](const std::string& name) {
    return !read.contains(name) && !model_.is_exposed(name) && model_.stored(name);
  };
  std::vector<OnnxNode> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->outputs.size() == 1 && is_idle(node->outputs[0])) continue;
    read.insert(node->inputs.begin(), node->inputs.end());
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  // Feeding one of these would have no effect, or only a part of it.
  std::erase_if(graph.inputs, [&](const OnnxPort& port) {
    return baked_.contains(port.name) || is_idle(port.name);
  });
  std::erase_if(graph.initializers,
                [&](const OnnxTensor& tensor) { return is_idle(tensor.value.name); });
}

Model Revision::finish(int opset) && {
  drop_unread_constants();
  if (proto_.opsets.at("") < opset) raise_opset(proto_, opset, model_, fresh_);
  proto_.ir_version = std::max<int64_t>(proto_.ir_version, ir_version_for(opset));
  return with_document(model_.state().files, std::move(proto_));
}

Model with_document(ModelFiles files, OnnxProto proto) {
  files.compiled.reset();  // its options and programs are those of the old document
  return Model(as_model_error([&] { return link_model(std::move(proto), std::move(files)); }));
}

}  // namespace yoke
