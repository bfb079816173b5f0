// Computes what can be known before a run.
#include <algorithm>
#include <utility>

#include "graph/extractor.hpp"
#include "graph/subgraph.hpp"
#include "ops/op.hpp"
#include "ops/propagation.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/views.hpp"

namespace yoke {
namespace {

// A result this small is folded even if it is larger than what it is made from.
constexpr int64_t kSmallBytes = int64_t{64} << 10;

using Values = std::vector<ValueId>;

// For a node whose results need no kernel, gives those that have become constants.
std::optional<Values> settle(Graph& graph, const Node& node, Views& views) {
  Value* result = node.outputs.size() == 1 ? &graph.values[node.output()] : nullptr;
  const bool is_fixed = result && result->is_tensor() && result->shape &&
                        std::ranges::all_of(*result->shape, &Dim::is_static);
  if (is_fixed && result->elements) {
    const auto elements = static_values(*result->elements);
    if (elements) {
      result->constant = Constant::holding(
          integer_tensor(result->type, static_values(result->dims()).value(), *elements));
    }
    graph.retire(node, elements ? Fate::folded : Fate::shape_arithmetic);
    return Values();  // their readers know the elements already
  }
  const Views::Constants contents = is_fixed && keeps_bytes(node) && graph.in(node, 0).constant
                                        ? Views::Constants{graph.in(node, 0).constant}
                                        : views.of(graph, node);
  if (contents.empty()) return {};
  for (size_t i = 0; i < contents.size(); ++i) {
    Value& value = graph.values[node.outputs[i]];
    value = Value::of(value.name, value.type, static_values(value.dims()).value(), contents[i]);
  }
  graph.retire(node, Fate::folded);
  return node.outputs;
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

bool can_fold(const Graph& graph, const Node& node) {
  return !node.blocker && !runs_on_host(graph, node) && !op_of(node).is_random;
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
    if (refused[i] || !std::ranges::all_of(node.inputs, is_known) || !can_fold(graph, node) ||
        !is_worth_it(node)) {
      continue;
    }
    for (const ValueId output : node.outputs) {
      if (output != kOmitted) known[output] = true;
    }
    nodes.push_back(i);
  }
  return nodes;
}

// Some nodes as a graph of their own, and the values of the whole graph that its outputs are.
struct Batch {
  Graph graph;
  Values results;
};

Batch batch_of(const Graph& graph, const std::vector<const Node*>& nodes, Values results) {
  Extractor extract(graph);
  for (const Node* node : nodes) extract.add(*node).precision = Precision::exact;
  for (const ValueId id : results) extract.part.outputs.push_back(extract.port(id));
  return {std::move(extract.part), std::move(results)};
}

// Its results are what the other nodes read.
Batch batch_of(const Graph& graph, const std::vector<size_t>& indices) {
  std::vector<const Node*> nodes(indices.size());
  std::ranges::transform(indices, nodes.begin(), [&](size_t i) { return &graph.nodes[i]; });
  return batch_of(graph, nodes, Subgraph::of(graph, indices, graph.count_readers()).outputs);
}

// Makes the results constants and gives them, unless a node fails on its inputs' values.
std::optional<Values> compute(Graph& graph, Batch batch, const Calculator& calculator) {
  std::vector<Tensor> tensors;
  try {
    tensors = calculator.run(std::move(batch.graph));
  } catch (const InputError&) {
    return {};
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    Value& value = graph.values[batch.results[i]];
    value = Value::of(value.name, std::move(tensors[i]));
  }
  return std::move(batch.results);
}

// Gives the values that have become constants. A node that fails is left to the run, which may
// never reach it. It is found by halving the batch, and `failed` remembers it by its outputs.
Values fold_batch(Graph& graph, const Calculator& calculator, std::set<Values>& failed) {
  std::vector<bool> refused(graph.nodes.size());
  for (size_t i = 0; i < refused.size(); ++i) refused[i] = failed.contains(graph.nodes[i].outputs);
  std::vector<size_t> nodes = foldable_nodes(graph, refused);
  if (nodes.empty()) return {};
  const std::vector<bool> accepted = calculator.accepts(batch_of(graph, nodes).graph);
  for (size_t i = 0; i < nodes.size(); ++i) refused[nodes[i]] = !accepted[i];

  for (nodes = foldable_nodes(graph, refused); !nodes.empty();) {
    if (auto constants = compute(graph, batch_of(graph, nodes), calculator)) {
      for (const size_t i : nodes) {
        graph.retire(graph.nodes[i], Fate::folded);
        graph.nodes[i].outputs.clear();  // so that it counts as unused
      }
      remove_unused(graph);
      return std::move(*constants);
    }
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

// Folds a node whose results are as short as those that shapes wait for.
std::optional<Values> fold_alone(Graph& graph, const Node& node, const Calculator& calculator,
                                 std::set<Values>& failed) {
  constexpr int64_t kShortBytes = 4 << 10;
  const auto is_known = [&](ValueId id) { return id == kOmitted || graph.values[id].constant; };
  if (!std::ranges::all_of(node.inputs, is_known) || !can_fold(graph, node) ||
      node.op == "DequantizeLinear" || total_bytes(graph, node.outputs) > kShortBytes ||
      failed.contains(node.outputs)) {
    return {};
  }
  Values results = node.outputs;
  std::erase(results, kOmitted);
  Batch batch = batch_of(graph, {&node}, std::move(results));
  std::optional<Values> constants;
  if (calculator.accepts(batch.graph).front())
    constants = compute(graph, std::move(batch), calculator);
  if (constants) {
    graph.retire(node, Fate::folded);
  } else {
    failed.insert(node.outputs);
  }
  return constants;
}

}  // namespace

// A batch is the quickest way to fold many nodes, but each costs a pass over the graph. If a few do
// not finish, results and shapes are waiting for each other in a chain. One pass follows all of
// that, by folding each link as it comes to it.
void fold(Graph& graph, const Calculator& calculator) {
  constexpr int kPlainRounds = 3;
  Views views;
  std::set<Values> failed;
  Values constants;
  remove_unused(graph);
  for (int round = 0; round == 0 || !constants.empty(); ++round) {
    propagate(graph, constants, [&](const Node& node) {
      std::optional<Values> settled = settle(graph, node, views);
      if (!settled && round >= kPlainRounds) settled = fold_alone(graph, node, calculator, failed);
      return settled;
    });
    remove_unused(graph);
    constants = fold_batch(graph, calculator, failed);
  }
}

}  // namespace yoke
