// The way from a graph to something that runs: pins, passes, placement, partitions, programs.
#include "runtime/compiler.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/op.hpp"
#include "passes/widen.hpp"
#include "runtime/routine.hpp"
#include "scheduler/pins.hpp"

namespace yoke {
namespace {

std::vector<size_t> all_nodes(const Graph& graph) {
  std::vector<size_t> all(graph.nodes.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Calculator host_calculator(Machine& machine) {
  const auto accepts = [&machine](const Graph& graph) {
    std::vector<bool> accepted;
    for (const Answer& answer : machine.host()->query(graph, all_nodes(graph)))
      accepted.push_back(answer.refusal.empty());
    return accepted;
  };
  const auto run = [&machine](Graph graph) {
    const Subgraph part = Subgraph::of(graph, all_nodes(graph), graph.count_readers());
    const Program program = machine.host()->compile(graph, part);
    Plan plan(graph, {machine.host()}, {{0, part}});
    const Executable executable(std::move(graph), std::move(plan), {program});
    std::vector<Tensor> results;
    try {
      for (Datum& result : executable.run({}, {}, {}, {}))
        results.push_back(std::get<Tensor>(std::move(result)));
    } catch (const WorkError& error) {
      throw InputError(error.what());
    }
    return results;
  };
  return {accepts, run};
}

}  // namespace

Compiler::Compiler(const Options& options, const Model::State& model, Graph& graph,
                   Policy::Style style, Corrections corrections)
    : fleet_(options, model.files.compiled, std::move(corrections)),
      policy_{style, options.goal, options.strategy, !options.shapes.empty(),
              host_calculator(fleet_.machine)},
      nodes_(model.nodes),
      pins_(apply_pins(graph, nodes_, options, fleet_.machine)) {
  apply_precision(graph, nodes_, options);
}

std::shared_ptr<const Routine> Compiler::compile(Graph graph, const Gears& gears, bool explained) {
  const std::lock_guard lock(fleet_.mutex);
  struct Restore {
    bool& flag;
    bool value;
    ~Restore() { flag = value; }
  };
  const Restore restore{explained_, std::exchange(explained_, explained_ && explained)};
  policy_.style == Policy::Style::plain ? fold(graph, policy_.calculator)
                                        : prepare(graph, policy_.calculator);
  return std::make_shared<const Routine>(std::move(graph), *this, gears);
}

std::shared_ptr<const Dispatcher> Compiler::compile_stage(Graph graph, const Gears& gears) {
  if (policy_.style == Policy::Style::plain) {
    do {
      fold(graph, policy_.calculator);
    } while (decompose(graph, [](const Node& node) { return op_of(node).decompose != nullptr; }));
  } else {
    widen_floats(graph);
    simplify(graph, policy_.calculator);
  }
  auto stage = std::make_shared<const Dispatcher>(std::move(graph), fleet_, policy_, gears);
  if (explained_) stages_.push_back(stage);
  return stage;
}

// A later stage may have cost the earlier ones their plans: a device failed, or it needed the room.
void Compiler::settle() {
  const std::lock_guard lock(fleet_.mutex);
  for (size_t seen = SIZE_MAX; std::exchange(seen, fleet_.notes.size()) != fleet_.notes.size();) {
    for (const auto& stage : stages_) {
      if (const auto alive = stage.lock()) alive->plan_ahead();
    }
  }
}

void Compiler::note(const std::map<int, Fate>& fates) {
  if (explained_) fates_.push_back(fates);
}

Explanation Compiler::explanation() {
  const std::lock_guard lock(fleet_.mutex);
  Explainer explainer(nodes_, pins_);
  for (const auto& fates : fates_) explainer.add_fates(fates);
  for (const auto& stage : stages_) {
    if (const auto alive = stage.lock()) alive->explain(explainer);
  }
  for (const std::string& note : fleet_.notes) explainer.add_note(note);
  return explainer.finish();
}

std::vector<std::string> Compiler::refusals() {
  const std::lock_guard lock(fleet_.mutex);
  std::vector<std::string> refusals(nodes_.size());
  for (const auto& stage : stages_) {
    if (const auto alive = stage.lock()) alive->add_refusals(refusals);
  }
  return refusals;
}

std::vector<std::vector<int>> Compiler::origins() {
  const std::lock_guard lock(fleet_.mutex);
  std::vector<std::vector<int>> origins;
  for (const auto& stage : stages_) {
    if (const auto alive = stage.lock())
      std::ranges::transform(alive->graph().nodes, std::back_inserter(origins), &Node::origins);
  }
  return origins;
}

}  // namespace yoke
