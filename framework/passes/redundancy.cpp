// Removes nodes that change nothing, and merges those that compute the same.
#include <algorithm>
#include <memory_resource>
#include <numeric>
#include <utility>

#include "ops/op.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

bool changes_nothing(const Graph& graph, const Node& node) {
  if (node.op == "Identity") return true;
  if (node.op == "Cast") return graph.in(node, 0).type == graph.out(node).type;
  if (node.op == "Concat") return node.inputs.size() == 1;
  if (node.op == "Transpose") {
    const Ints& perm = node.get<Ints>("perm");
    return std::is_sorted(perm.begin(), perm.end());
  }
  const bool sets_shape = node.op == "Reshape" || node.op == "Flatten" || node.op == "Expand";
  return sets_shape && graph.in(node, 0).shape == graph.out(node).shape;
}

// Floats are compared by their bits, so that NaN has a place in the order and -0 differs from 0.
Attributes comparable(Attributes attributes) {
  for (auto& entry : attributes) {
    Attribute& attribute = entry.second;
    if (const float* one = std::get_if<float>(&attribute)) attribute = Floats{*one};
    if (const Floats* list = std::get_if<Floats>(&attribute)) {
      attribute = std::string(reinterpret_cast<const char*>(list->data()), list->size() * 4);
    }
  }
  return attributes;
}

// Nodes that do the same work have the same place in this order.
bool works_before(const Node* a, const Node* b) {
  const auto outline = [](const Node* node) {
    return std::tie(node->inputs, node->op, node->device);
  };
  const auto details = [](const Node* node) {
    std::vector<bool> wanted;
    for (const ValueId output : node->outputs) wanted.push_back(output != kOmitted);
    return std::pair(std::move(wanted), comparable(node->attributes));
  };
  const auto order = outline(a) <=> outline(b);
  return order != 0 ? order < 0 : details(a) < details(b);
}

}  // namespace

void merge_redundant(Graph& graph) {
  std::vector<ValueId> same(graph.values.size());
  std::iota(same.begin(), same.end(), 0);
  std::map<std::tuple<DataType, Dims, Dims>, ValueId> small;
  const auto resolve = [&](ValueId& id) {
    if (id == kOmitted) return;
    id = same[id];
    if (const Value& value = graph.values[id]; value.elements) {
      id = small.try_emplace({value.type, value.dims(), *value.elements}, id).first->second;
    }
  };

  std::pmr::monotonic_buffer_resource memory;
  std::pmr::set<Node*, decltype(&works_before)> done(works_before, &memory);
  // What is replaced loses its readers, and so is removed at the end.
  for (Node& node : graph.nodes) {
    std::for_each(node.inputs.begin(), node.inputs.end(), resolve);
    if (changes_nothing(graph, node)) {
      same[node.output()] = node.inputs[0];
      graph.retire(node, Fate::no_effect);
      continue;
    }
    Node* twin = *done.insert(&node).first;
    if (twin == &node || op_of(node).is_random) continue;
    twin->origins.insert(twin->origins.end(), node.origins.begin(), node.origins.end());
    twin->precision = stricter(twin->precision, node.precision);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kOmitted) same[node.outputs[i]] = twin->outputs[i];
    }
  }
  for (Port& output : graph.outputs) resolve(output.value);
  remove_unused(graph);
}

}  // namespace yoke
