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
// Results as short as those that shapes wait for are folded whatever the constants take by then.
constexpr int64_t kShortBytes = 4 << 10;
// What a graph's constants may grow by, beyond a second copy of the weights in its files.
constexpr int64_t kMaxGrowth = int64_t{256} << 20;
// Finding a node that fails takes passes over the graph. After this many, the run does the rest.
constexpr size_t kMaxFailures = 8;

using Values = std::vector<ValueId>;

struct Failures {
  std::set<Values> nodes;  // by their outputs
  size_t in_batches = 0;
};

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

// A result whose size only the work tells is taken to be as large as the inputs.
int64_t result_bytes(const Graph& graph, const Node& node) {
  const auto is_open = [&](ValueId id) {
    return id != kOmitted && !graph.values[id].has_known_shape();
  };
  return total_bytes(graph,
                     std::ranges::any_of(node.outputs, is_open) ? node.inputs : node.outputs);
}

int64_t constant_bytes(const Graph& graph, bool only_in_files = false) {
  size_t bytes = 0;
  for (const Value& value : graph.values) {
    if (value.constant && (!only_in_files || value.constant->held() == nullptr))
      bytes += value.constant->bytes();
  }
  return static_cast<int64_t>(bytes);
}

// Keeps account of the constants' size as nodes are chosen: each adds its results, and frees the
// inputs of which it is the last reader.
class Room {
 public:
  Room(const Graph& graph, int64_t ceiling)
      : graph_(graph), readers_(graph.count_readers()), left_(ceiling - constant_bytes(graph)) {}

  bool admit(const Node& node) {
    Values freed;
    for (const ValueId id : node.inputs) {
      if (id != kOmitted && --readers_[id] == 0) freed.push_back(id);
    }
    const int64_t results = result_bytes(graph_, node);
    const int64_t growth = results - total_bytes(graph_, freed);
    if (growth <= left_ || results <= kShortBytes) {
      left_ -= growth;
      return true;
    }
    for (const ValueId id : node.inputs) {
      if (id != kOmitted) ++readers_[id];
    }
    return false;
  }

 private:
  const Graph& graph_;
  std::vector<int> readers_;
  int64_t left_;
};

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
// quantised again, and whatever would take the constants past `ceiling` bytes.
std::vector<size_t> foldable_nodes(const Graph& graph, const std::vector<bool>& refused,
                                   int64_t ceiling) {
  std::optional<Room> room;  // most graphs have nothing to fold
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
    if (!room) room.emplace(graph, ceiling);
    if (!room->admit(node)) continue;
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
// never reach it. It is found by halving the batch, and `failed` remembers it.
Values fold_batch(Graph& graph, const Calculator& calculator, Failures& failed, int64_t ceiling) {
  std::vector<bool> refused(graph.nodes.size());
  for (size_t i = 0; i < refused.size(); ++i)
    refused[i] = failed.nodes.contains(graph.nodes[i].outputs);
  std::vector<size_t> nodes = foldable_nodes(graph, refused, ceiling);
  if (nodes.empty()) return {};
  const std::vector<bool> accepted = calculator.accepts(batch_of(graph, nodes).graph);
  for (size_t i = 0; i < nodes.size(); ++i) refused[nodes[i]] = !accepted[i];

  nodes = foldable_nodes(graph, refused, ceiling);
  while (!nodes.empty() && failed.in_batches < kMaxFailures) {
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
      failed.nodes.insert(graph.nodes[nodes[0]].outputs);
      refused[nodes[0]] = true;
      ++failed.in_batches;
      nodes = foldable_nodes(graph, refused, ceiling);
    }
  }
  return {};
}

// Folds a node whose results are as short as those that shapes wait for.
std::optional<Values> fold_alone(Graph& graph, const Node& node, const Calculator& calculator,
                                 std::set<Values>& failed) {
  const auto is_known = [&](ValueId id) { return id == kOmitted || graph.values[id].constant; };
  if (!std::ranges::all_of(node.inputs, is_known) || !can_fold(graph, node) ||
      node.op == "DequantizeLinear" || result_bytes(graph, node) > kShortBytes ||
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
  Failures failed;
  Values constants;
  remove_unused(graph);
  const int64_t ceiling =
      constant_bytes(graph) + constant_bytes(graph, /*only_in_files=*/true) + kMaxGrowth;
  for (int round = 0; round == 0 || !constants.empty(); ++round) {
    propagate(graph, constants, [&](const Node& node) {
      std::optional<Values> settled = settle(graph, node, views);
      if (!settled && round >= kPlainRounds)
        settled = fold_alone(graph, node, calculator, failed.nodes);
      return settled;
    });
    remove_unused(graph);
    constants = fold_batch(graph, calculator, failed, ceiling);
  }
}

}  // namespace yoke
