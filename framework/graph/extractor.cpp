// Makes some of a graph's nodes a graph of their own.
#include "graph/extractor.hpp"

namespace yoke {

ValueId Extractor::operator()(ValueId id) {
  if (id == kOmitted) return id;
  const auto [entry, added] = copies_.try_emplace(id, part.values.size());
  if (added) part.add(whole_.values[id]);
  return entry->second;
}

Node& Extractor::add(Node node) {
  for (ValueId& id : node.inputs) id = (*this)(id);
  for (ValueId& id : node.outputs) id = (*this)(id);
  for (auto& entry : node.attributes) {
    if (auto* tensor = std::get_if<TensorAttribute>(&entry.second))
      tensor->value = (*this)(tensor->value);
  }
  if (node.blocker) node.blocker->value = (*this)(node.blocker->value);
  return part.nodes.emplace_back(std::move(node));
}

}  // namespace yoke
