// Replaces patterns of nodes by others that compute the same.
#include "passes/rewrite.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace yoke {

Node* Site::producer(ValueId value) const {
  const bool made = value >= 0 && value < std::ssize(producers_) && producers_[value] >= 0;
  return made ? &graph.nodes[producers_[value]] : nullptr;
}

const Node* Site::made_by(ValueId value, std::string_view op) const {
  const Node* node = producer(value);
  return node != nullptr && node->op == op && node->device == root.device ? node : nullptr;
}

int Site::readers(ValueId value) const {
  return value < std::ssize(readers_) ? readers_[value] : 1;
}

std::optional<float> Site::number(ValueId value) const {
  if (value == kOmitted) return {};
  const Value& given = (*this)[value];
  if (!given.constant || given.type != DataType::float32 || product(given.dims()) != 1) return {};
  return given.read().values<float>()[0];
}

bool Site::is_about(ValueId value, double expected) const {
  constexpr double kRounding = 2e-7;  // what writing it as a float32 can change
  const auto given = number(value);
  return given && std::abs(*given - expected) <= kRounding * std::abs(expected);
}

ValueId Site::beside(const Node* node, const std::function<bool(ValueId)>& fits) {
  if (node == nullptr) return kOmitted;
  if (fits(node->inputs[1])) return node->inputs[0];
  return fits(node->inputs[0]) ? node->inputs[1] : kOmitted;
}

ValueId Site::beside(const Node* node, double constant) const {
  return beside(node, [&](ValueId value) { return is_about(value, constant); });
}

bool Site::replace_with(ValueId value) {
  give(root.output(), value);
  inherit_origins();
  return true;
}

// The pattern is whatever lies between the root and the values that the new nodes read. A node that
// nothing else keeps alive hands its list over, so that merging a long chain stays linear.
void Site::inherit_origins() {
  std::set<ValueId> seen;
  for (size_t i = first_new_node_; i < graph.nodes.size(); ++i) {
    seen.insert(graph.nodes[i].inputs.begin(), graph.nodes[i].inputs.end());
  }
  std::vector<int>& origins = graph.nodes.back().origins;
  std::vector<std::pair<ValueId, bool>> open;
  for (const ValueId input : root.inputs) open.emplace_back(input, true);
  bool is_mixed = false;
  while (!open.empty()) {
    const auto [value, reader_dies] = open.back();
    open.pop_back();
    Node* node = producer(value);
    if (node == nullptr || !seen.insert(value).second) continue;
    is_mixed |= node->precision != root.precision;
    const bool dies = reader_dies && readers(value) == 1 && node->outputs.size() == 1;
    if (dies && node->origins.size() > origins.size()) origins.swap(node->origins);
    origins.insert(origins.end(), node->origins.begin(), node->origins.end());
    for (const ValueId input : node->inputs) open.emplace_back(input, dies);
  }
  // No node's work may be done in a narrower type than that node allows.
  for (size_t i = first_new_node_; is_mixed && i < graph.nodes.size(); ++i)
    graph.nodes[i].precision = Precision::exact;
}

bool rewrite(Graph& graph, const std::vector<Rule>& rules) {
  const std::vector<int> readers = graph.count_readers();
  std::vector<int> producers;
  bool changed = false;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const size_t first = graph.nodes.size();
    Site site(graph, node, producers, readers);
    if (std::any_of(rules.begin(), rules.end(), [&](const Rule& rule) { return rule(site); })) {
      changed = true;
    } else {
      graph.nodes.push_back(std::move(node));
    }
    producers.resize(graph.values.size(), -1);
    for (size_t i = first; i < graph.nodes.size(); ++i) {
      for (const ValueId output : graph.nodes[i].outputs) {
        if (output != kOmitted) producers[output] = static_cast<int>(i);
      }
    }
  }
  if (changed) remove_unused(graph);
  return changed;
}

void remove_unused(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Port& output : graph.outputs) needed[output.value] = true;
  std::deque<Node> kept;
  for (; !graph.nodes.empty(); graph.nodes.pop_back()) {
    Node* node = &graph.nodes.back();
    const auto is_needed = [&](ValueId value) { return value != kOmitted && needed[value]; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kOmitted) needed[input] = true;
    }
    for (const auto& entry : node->attributes) {
      if (const auto* tensor = std::get_if<TensorAttribute>(&entry.second))
        needed[tensor->value] = true;
    }
    kept.push_front(std::move(*node));
  }
  graph.nodes = std::move(kept);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) graph.values[i].constant.reset();  // frees what folding left behind
  }
}

}  // namespace yoke
