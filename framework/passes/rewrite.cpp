// Replaces patterns of nodes by others that compute the same.
#include "passes/rewrite.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <yoke_sdk/narrow.hpp>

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
  if (!given) return false;
  const auto allows = [&](Precision type) { return stricter(root.precision, type) == type; };
  const auto x = static_cast<float>(expected);
  return std::abs(*given - expected) <= kRounding * std::abs(expected) ||
         (allows(Precision::fp16) && *given == sdk::from_float16(sdk::to_float16(x))) ||
         (allows(Precision::bf16) && *given == sdk::from_bfloat16(sdk::to_bfloat16(x)));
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
  inherit_from_pattern();
  return true;
}

// The pattern is whatever lies between the root and the values that the new nodes read. A node that
// nothing else keeps alive hands its list over, so that merging a long chain stays linear.
void Site::inherit_from_pattern() {
  std::set<ValueId> seen;
  for (size_t i = first_new_node_; i < graph.nodes.size(); ++i) {
    seen.insert(graph.nodes[i].inputs.begin(), graph.nodes[i].inputs.end());
  }
  std::vector<int>& origins = graph.nodes.back().origins;
  Precision precision = root.precision;
  std::vector<std::pair<ValueId, bool>> open;
  for (const ValueId input : root.inputs) open.emplace_back(input, true);
  while (!open.empty()) {
    const auto [value, reader_dies] = open.back();
    open.pop_back();
    Node* node = producer(value);
    if (node == nullptr || !seen.insert(value).second) continue;
    const bool dies = reader_dies && readers(value) == 1 && node->outputs.size() == 1;
    const bool is_first = dies && node->origins.size() > origins.size();
    if (is_first) origins.swap(node->origins);
    origins.insert(origins.end(), node->origins.begin(), node->origins.end());
    // Times and traces go to the first: a Conv, not the normalization that it has absorbed.
    if (dies && !is_first && node->op == graph.nodes.back().op && node->op != root.op)
      std::swap(origins.front(), origins[origins.size() - node->origins.size()]);
    for (const ValueId input : node->inputs) open.emplace_back(input, dies);
    precision = stricter(precision, node->precision);
  }
  for (size_t i = first_new_node_; i < graph.nodes.size(); ++i)
    graph.nodes[i].precision = precision;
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
  auto kept = graph.nodes.rbegin();
  for (auto node = kept; node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](ValueId value) { return value != kOmitted && needed[value]; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kOmitted) needed[input] = true;
    }
    for (const auto& entry : node->attributes) {
      if (const auto* tensor = std::get_if<TensorAttribute>(&entry.second))
        needed[tensor->value] = true;
    }
    if (kept != node) *kept = std::move(*node);
    ++kept;
  }
  graph.nodes.erase(graph.nodes.begin(), kept.base());
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) graph.values[i].constant.reset();  // frees what folding left behind
  }
}

bool keeps_bytes(const Node& node) {
  return node.op == "Reshape" || node.op == "Flatten" || node.op == "Squeeze" ||
         node.op == "Unsqueeze" || node.op == "Identity";
}

Precision stricter(Precision a, Precision b) {
  if (a == Precision::half || b == Precision::half) return a == Precision::half ? b : a;
  return a == b ? a : Precision::exact;
}

}  // namespace yoke
