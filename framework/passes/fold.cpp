// Computes what can be known before a run.
#include <algorithm>
#include <utility>

#include "graph/subgraph.hpp"
#include "ops/op.hpp"
#include "ops/propagation.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

// A result this small is folded even if it is larger than what it is made from.
constexpr int64_t kSmallBytes = int64_t{64} << 10;

// Removes the nodes whose results need no kernel. Gives the values that have become constants.
std::vector<ValueId> settle(Graph& graph) {
  std::vector<ValueId> constants;
  for (Node& node : std::exchange(graph.nodes, {})) {
    Value* result = node.outputs.size() == 1 ? &graph.values[node.output()] : nullptr;
    const auto shape = result && result->is_tensor() && result->shape
                           ? static_values(*result->shape)
                           : std::nullopt;
    if (shape && result->elements) {
      const auto elements = static_values(*result->elements);
      if (elements)
        result->constant = Constant::holding(integer_tensor(result->type, *shape, *elements));
      graph.retire(node, elements ? Fate::folded : Fate::shape_arithmetic);
    } else if (shape && keeps_bytes(node) && graph.in(node, 0).constant) {
      *result = Value::of(result->name, result->type, *shape, graph.in(node, 0).constant);
      graph.retire(node, Fate::folded);
      constants.push_back(node.output());
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  remove_unused(graph);
  return constants;
}

int64_t total_bytes(const Graph& graph, const std::vector<ValueId>& values) {
  int64_t bytes = 0;
  for (const ValueId id : values) {
    if (id == kOmitted) continue;
    const Value& value = graph.values[id];
    if (value.has_known_shape())
      bytes += product(value.dims()).value() * static_cast<int64_t>(size_of(value.type));
  }
  return bytes;
}

// For each value, whether nothing reads it but QuantizeLinear nodes with constant parameters.
std::vector<bool> only_quantized(const Graph& graph) {
  std::vector<int> others = graph.count_readers();
  std::vector<bool> only(others.size());
  const auto is_constant = [&](ValueId id) { return graph.values[id].constant != nullptr; };
  for (const Node& node : graph.nodes) {
    if (node.op == "QuantizeLinear" &&
        std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) {
      only[node.inputs[0]] = --others[node.inputs[0]] == 0;
    }
  }
  return only;
}

// The nodes that read only constants and each other. One that would take more memory than its
// inputs, such as an Expand or a widening Cast of a weight, is left to the run. So is a
// DequantizeLinear, from which a device learns that its weights are quantised, unless they are only
// quantised again.
std::vector<size_t> foldable_nodes(const Graph& graph, const std::vector<bool>& refused) {
  std::vector<bool> known(graph.values.size());
  std::vector<bool> is_requantized;
  const auto is_worth_it = [&](const Node& node) {
    if (node.op != "DequantizeLinear") {
      return total_bytes(graph, node.outputs) <=
             std::max(kSmallBytes, total_bytes(graph, node.inputs));
    }
    if (is_requantized.empty()) is_requantized = only_quantized(graph);
    return static_cast<bool>(is_requantized[node.output()]);
  };
  std::vector<size_t> nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto is_known = [&](ValueId id) {
      return id == kOmitted || known[id] || graph.values[id].constant;
    };
    if (refused[i] || !std::all_of(node.inputs.begin(), node.inputs.end(), is_known) ||
        node.blocker || runs_on_host(graph, node) || op_of(node).is_random || !is_worth_it(node)) {
      continue;
    }
    for (const ValueId output : node.outputs) {
      if (output != kOmitted) known[output] = true;
    }
    nodes.push_back(i);
  }
  return nodes;
}

// Those nodes as a graph of their own, whose outputs are what the rest reads.
Graph batch_of(const Graph& graph, const std::vector<size_t>& nodes) {
  Graph batch{.values = graph.values};
  for (const size_t i : nodes) batch.nodes.push_back(graph.nodes[i]);
  for (const ValueId id : Subgraph::of(graph, nodes, graph.count_readers()).outputs) {
    batch.outputs.push_back({"", id});
  }
  return batch;
}

// Gives the values that have become constants, or nothing if a node fails on its inputs' values.
std::optional<std::vector<ValueId>> fold_nodes(Graph& graph, const std::vector<size_t>& nodes,
                                               const Calculator& calculator) {
  Graph batch = batch_of(graph, nodes);
  const std::vector<Port> outputs = batch.outputs;
  std::vector<Tensor> results;
  try {
    results = calculator.run(std::move(batch));
  } catch (const InputError&) {
    return std::nullopt;
  }
  std::vector<ValueId> constants;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value& value = graph.values[constants.emplace_back(outputs[i].value)];
    value = Value::of(value.name, std::move(results[i]));
  }
  for (const size_t i : nodes) {
    graph.retire(graph.nodes[i], Fate::folded);
    graph.nodes[i].outputs.clear();  // so that it counts as unused
  }
  remove_unused(graph);
  return constants;
}

// Gives the values that have become constants. A node that fails is left to the run, which may
// never reach it. It is found by halving the batch, and `failed` remembers it by its outputs.
std::vector<ValueId> fold_batch(Graph& graph, const Calculator& calculator,
                                std::set<std::vector<ValueId>>& failed) {
  std::vector<bool> refused(graph.nodes.size());
  for (size_t i = 0; i < refused.size(); ++i) refused[i] = failed.contains(graph.nodes[i].outputs);
  std::vector<size_t> nodes = foldable_nodes(graph, refused);
  if (nodes.empty()) return {};
  const std::vector<bool> accepted = calculator.accepts(batch_of(graph, nodes));
  for (size_t i = 0; i < nodes.size(); ++i) refused[nodes[i]] = !accepted[i];

  for (nodes = foldable_nodes(graph, refused); !nodes.empty();) {
    if (auto constants = fold_nodes(graph, nodes, calculator)) return std::move(*constants);
    if (nodes.size() > 1) {
      nodes.resize(nodes.size() / 2);
    } else {
      failed.insert(graph.nodes[nodes[0]].outputs);
      refused[nodes[0]] = true;
      nodes = foldable_nodes(graph, refused);
    }
  }
  return {};
}

}  // namespace

void fold(Graph& graph, const Calculator& calculator) {
  std::set<std::vector<ValueId>> failed;
  for (;;) {
    std::vector<ValueId> constants = settle(graph);
    if (constants.empty()) constants = fold_batch(graph, calculator, failed);
    if (constants.empty()) return;
    propagate(graph, constants);
  }
}

}  // namespace yoke
