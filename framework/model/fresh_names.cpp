// Names for what is added to a model's document.
#include "model/fresh_names.hpp"

#include "formats/onnx_names.hpp"

namespace yoke {

FreshNames::FreshNames(const Model::State& model, const OnnxGraph& graph) {
  for (std::string& name : defined_names(graph)) taken_.insert(std::move(name));
  for (const NodeInfo& node : model.nodes) taken_.insert(node.name);
}

std::string FreshNames::operator()(const std::string& wanted) {
  std::string name = wanted;
  for (int i = 2; !taken_.insert(name).second; ++i) name = wanted + '_' + std::to_string(i);
  return name;
}

OnnxNode FreshNames::node(const std::string& wanted, std::string op, Strings inputs,
                          Attributes attributes) {
  const std::string name = (*this)(wanted);
  return {.name = name,
          .op = std::move(op),
          .inputs = std::move(inputs),
          .outputs = {name},
          .attributes = std::move(attributes)};
}

}  // namespace yoke
