// Cuts a graph where the host has to step in.
#include "scheduler/stages.hpp"

#include <algorithm>
#include <memory_resource>
#include <numeric>
#include <unordered_map>

#include "graph/extractor.hpp"
#include "graph/subgraph.hpp"
#include "ops/op.hpp"
#include "ops/propagation.hpp"

namespace yoke {
namespace {

// Constants and shape arithmetic need not be passed on: whoever wants them can make them.
bool is_passed(const Value& value) { return !value.constant && !value.elements; }

// Within a wave, a stage takes all the device work that needs no further host node.
std::vector<std::vector<size_t>> rounds_of(const Graph& graph, size_t begin, size_t end) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<ValueId, size_t> made_in(end - begin, &memory);
  std::vector<std::vector<size_t>> rounds(1);  // even ones are the devices', odd ones the host's
  for (size_t i = begin; i < end; ++i) {
    const Node& node = graph.nodes[i];
    size_t round = 0;
    for (const ValueId id : node.inputs) {
      if (const auto found = made_in.find(id); found != made_in.end())
        round = std::max(round, found->second);
    }
    if ((round % 2 == 1) != runs_on_host(graph, node)) ++round;
    for (const ValueId id : node.outputs) {
      if (id != kOmitted) made_in[id] = round;
    }
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(i);
  }
  return rounds;
}

Stage stage_of(Graph& graph, const std::vector<size_t>& nodes, const std::vector<int>& readers) {
  const Subgraph cut = Subgraph::of(graph, nodes, readers);
  Extractor extract(graph);
  Stage stage;
  for (const ValueId id : cut.inputs) {
    if (is_passed(graph.values[id]))
      extract.part.inputs.push_back(extract.port(stage.inputs.emplace_back(id)));
  }
  for (const ValueId id : cut.outputs) {
    if (!is_passed(graph.values[id]) && !graph.sources.contains(id)) continue;
    extract.part.outputs.push_back(extract.port(stage.outputs.emplace_back(id)));
    hide_revealed(graph, id, extract.part.values[extract(id)]);
  }
  for (const size_t i : nodes) extract.add(std::move(graph.nodes[i]));
  stage.graph = std::move(extract.part);
  return stage;
}

Tail tail_of(Graph& graph, size_t begin) {
  std::vector<size_t> nodes(graph.nodes.size() - begin);
  std::iota(nodes.begin(), nodes.end(), begin);
  std::set<ValueId> inputs;
  for (const ValueId id : Subgraph::of(graph, nodes, graph.count_readers()).inputs)
    inputs.insert(id);
  for (const Port& output : graph.outputs) inputs.insert(output.value);
  for (const size_t i : nodes) {
    graph.retire(graph.nodes[i], Fate::deferred);
    for (const ValueId id : graph.nodes[i].outputs) inputs.erase(id);
  }
  Extractor extract(graph);
  Tail tail;
  for (const ValueId id : inputs) {
    if (!graph.values[id].constant)
      extract.part.inputs.push_back(extract.port(tail.inputs.emplace_back(id)));
  }
  for (const Port& output : graph.outputs)
    extract.part.outputs.push_back({output.name, extract(output.value)});
  for (const size_t i : nodes) extract.add(std::move(graph.nodes[i]));
  tail.graph = std::move(extract.part);
  return tail;
}

}  // namespace

void hide_revealed(const Graph& graph, ValueId id, Value& copy) {
  for (auto [source, end] = graph.sources.equal_range(id); source != end; ++source) {
    if (source->second.is_element) {
      copy.elements.reset();
    } else {
      copy.shape.value()[source->second.index] = Dim::unknown();
    }
  }
}

Stages cut_into_stages(Graph& graph) {
  const std::vector<Wave> waves = reveal(graph);
  std::vector<int> readers = graph.count_readers();
  for (const auto& source : graph.sources) ++readers[source.first];

  Stages stages;
  if (waves.back().nodes_end < graph.nodes.size())
    stages.tail = tail_of(graph, waves.back().nodes_end);
  Wave last{0, 0};
  for (const Wave& wave : waves) {
    const auto rounds = rounds_of(graph, last.nodes_end, wave.nodes_end);
    for (size_t round = 0; round < rounds.size(); ++round) {
      if (round % 2 == 1) {
        for (const size_t i : rounds[round]) {
          graph.retire(graph.nodes[i], Fate::host);
          stages.steps.emplace_back(std::move(graph.nodes[i]));
        }
        continue;
      }
      // The first stage of a wave checks its guards, and so exists even without nodes.
      Stage stage = stage_of(graph, rounds[round], readers);
      if (round == 0) {
        stage.graph.guards.assign(graph.guards.begin() + last.guards_end,
                                  graph.guards.begin() + wave.guards_end);
      }
      if (!stage.graph.nodes.empty() || !stage.graph.guards.empty())
        stages.steps.emplace_back(std::move(stage));
    }
    last = wave;
  }
  graph.nodes.clear();
  return stages;
}

}  // namespace yoke
