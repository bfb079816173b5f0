// A whole graph, ready to run: its stages, the host's nodes between them, and its tail.
#include "runtime/routine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <map>
#include <memory_resource>

#include "ops/bodies.hpp"
#include "runtime/compiler.hpp"
#include "runtime/specializer.hpp"
#include "scheduler/stages.hpp"

namespace yoke {

// The values and symbols of one run.
class Routine::Frame {
 public:
  Frame(const Routine& routine, std::vector<int64_t> known, const RunControl& control)
      : symbols(std::move(known)), routine_(routine), graph_(routine.graph_), control_(control) {
    symbols.resize(graph_.symbol_count);
  }

  std::vector<int64_t> symbols;

  void set(ValueId id, Datum datum) {
    if (graph_.values[id].is_tensor() && !std::holds_alternative<Tensor>(datum) &&
        !std::holds_alternative<DeviceTensor>(datum)) {
      throw InputError(fmt::format("\"{}\" must be a tensor, but is {}", graph_.values[id].name,
                                   to_string(datum)));
    }
    for (auto [entry, end] = graph_.sources.equal_range(id); entry != end; ++entry) {
      const auto [symbol, is_element, index] = entry->second;
      if (is_element) bring_to_host(datum);
      const auto* tensor = std::get_if<Tensor>(&datum);
      const Sizes& shape = tensor ? tensor->shape() : std::get<DeviceTensor>(datum).shape();
      symbols[symbol] = is_element ? element_of(std::get<Tensor>(datum), index) : shape.at(index);
      if (!is_element && symbols[symbol] > kMaxSymbol) {
        throw InputError(fmt::format("\"{}\" has a size over the limit of {}",
                                     graph_.values[id].name, kMaxSymbol));
      }
    }
    data_[id] = std::move(datum);
  }

  // Nothing for what is omitted or has been skipped. Taking a sequence lets a node extend it in
  // place.
  Datum get(ValueId id, bool take) {
    if (id == kOmitted) return {};
    if (const auto found = data_.find(id); found != data_.end()) {
      return take ? std::move(data_.extract(found).mapped()) : found->second;
    }
    if (routine_.constants_.contains(id)) return routine_.constants_.at(id);
    const Value& value = graph_.values[id];
    if (!value.elements) return {};
    return integer_tensor(value.type, static_values(value.dims()).value(),
                          evaluator()(*value.elements));
  }

  void run_stage(const Step& step, const Wants& wants) {
    static const Datum kSkipped;
    boost::container::small_vector<Feed, 8> inputs;
    inputs.reserve(step.inputs.size());
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const auto found = data_.find(step.inputs[i]);
      inputs.push_back({found != data_.end() ? &found->second : &kSkipped, step.is_last_use[i]});
    }
    Data results = step.stage->run({inputs.data(), inputs.size()}, symbols, wants, control_);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.is_last_use[i]) data_.erase(step.inputs[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (wants.empty() || wants[i] != Want::nothing) set(step.outputs[i], std::move(results[i]));
    }
  }

  void run_host(const Step& step) {
    HostCall call{
        {},
        [&](size_t output) {
          return inferred_shape(output < step.outputs.size() ? step.outputs[output] : kOmitted);
        },
        control_};
    for (size_t i = 0; i < step.inputs.size(); ++i)
      bring_to_host(call.inputs.emplace_back(get(step.inputs[i], step.is_last_use[i])));
    Data results;
    try {
      results = step.kernel(call);
    } catch (const InBody<InputError>&) {
      throw;
    } catch (const InputError& error) {
      throw InputError(broken_rule(step.name, step.op, {}, error.what()));
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] != kOmitted) set(step.outputs[i], std::move(results[i]));
    }
  }

 private:
  Evaluator evaluator() const {
    return Evaluator([this](int symbol) { return symbols.at(symbol); });
  }

  Sizes inferred_shape(ValueId id) const {
    if (id == kOmitted) return {};
    Value value = graph_.values[id].form();
    hide_revealed(graph_, id, value);
    Dims shape = value.shape.value_or(Dims());
    std::replace(shape.begin(), shape.end(), Dim::unknown(), Dim(0));
    return evaluator()(shape);
  }

  const Routine& routine_;
  const Graph& graph_;
  const RunControl& control_;
  // A tiny model, or a loop's body, would notice the heap.
  std::array<std::byte, 1024> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::map<ValueId, Datum> data_{&memory_};
};

Routine::Routine(Graph graph, Compiler& compiler, const Gears& gears) : graph_(std::move(graph)) {
  Stages stages = cut_into_stages(graph_);
  compiler.note(graph_.fates);
  if (stages.tail) {
    results_ = stages.tail->inputs;
    tail_ = std::make_unique<const Specializer>(std::move(stages.tail->graph), compiler, gears);
  } else {
    for (const Port& output : graph_.outputs) results_.push_back(output.value);
  }
  std::vector<ValueId> read_here = results_;
  for (auto& piece : stages.steps) {
    if (auto* stage = std::get_if<Stage>(&piece)) {
      const bool has_guards = !stage->graph.guards.empty();
      steps_.push_back({stage->inputs,
                        stage->outputs,
                        {},
                        compiler.compile_stage(std::move(stage->graph), gears),
                        has_guards});
      continue;
    }
    const Node& node = std::get<Node>(piece);
    HostKernel kernel =
        node.bodies.empty() ? container_kernel(node) : control_flow_kernel(graph_, node, compiler);
    Step& step = steps_.emplace_back(Step{.inputs = node.inputs,
                                          .outputs = node.outputs,
                                          .kernel = std::move(kernel),
                                          .name = node.name,
                                          .op = node.op});
    // A body has compiled in the constants that it captures.
    for (size_t i = node.inputs.size() - node.captures; i < node.inputs.size(); ++i) {
      if (graph_.in(node, i).constant) step.inputs[i] = kOmitted;
    }
    std::ranges::copy(step.inputs, std::back_inserter(read_here));
  }
  for (const ValueId id : read_here) {
    if (id != kOmitted && graph_.values[id].constant)
      constants_.try_emplace(id, graph_.values[id].read());
  }
  for (Value& value : graph_.values) value.constant.reset();
  graph_.guards.clear();
  graph_.guarded.clear();
  find_last_uses();
  leave_on_devices();
}

Routine::~Routine() = default;

void Routine::find_last_uses() {
  std::set<ValueId> read_later;
  const auto last_uses = [&](const std::vector<ValueId>& ids) {
    std::vector<bool> is_last(ids.size());
    for (size_t i = ids.size(); i-- > 0;) is_last[i] = read_later.insert(ids[i]).second;
    return is_last;
  };
  is_last_result_ = last_uses(results_);
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step)
    step->is_last_use = last_uses(step->inputs);
}

// A value that only stages read need not come to the host between them.
void Routine::leave_on_devices() {
  std::set<ValueId> read_on_host(results_.begin(), results_.end());
  for (const auto& source : graph_.sources) read_on_host.insert(source.first);
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (!step->stage) read_on_host.insert(step->inputs.begin(), step->inputs.end());
    for (const ValueId id : step->outputs)
      step->wants.push_back(read_on_host.contains(id) ? Want::on_host : Want::anywhere);
    if (!step->stage || !step->stage->has_remote_memory() ||
        std::ranges::count(step->wants, Want::anywhere) == 0)
      step->wants.clear();
  }
}

// For each step, which outputs are needed; nothing if the step need not run. Whatever follows a
// revealed size or a guard may rely on it, so those count as needed by every later step.
std::vector<std::optional<Wants>> Routine::outputs_needed(const Wants& wants) const {
  Wants needed(graph_.values.size());
  const auto need = [&](ValueId id, Want want) { needed[id] = std::max(needed[id], want); };
  bool later_runs = false;
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!tail_ && wants[i] == Want::nothing) continue;
    need(results_[i], tail_ ? Want::on_host : wants[i]);
    later_runs |= tail_ || graph_.values[results_[i]].elements;
  }
  std::vector<std::optional<Wants>> plan(steps_.size());
  for (size_t s = steps_.size(); s-- > 0;) {
    const Step& step = steps_[s];
    Wants outputs(step.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId id = step.outputs[i];
      if (id == kOmitted) continue;
      if (later_runs && graph_.sources.contains(id)) need(id, Want::on_host);
      outputs[i] = needed[id] == Want::on_host && !step.wants.empty() ? step.wants[i] : needed[id];
    }
    const bool is_idle = std::ranges::count(outputs, Want::nothing) == std::ssize(outputs);
    if (is_idle && !(later_runs && step.has_guards)) continue;
    later_runs = true;
    const std::vector<bool> inputs =
        step.stage ? step.stage->inputs_for(outputs) : std::vector(step.inputs.size(), true);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] && step.inputs[i] != kOmitted) need(step.inputs[i], Want::on_host);
    }
    plan[s] = std::move(outputs);
  }
  return plan;
}

Data Routine::run(Data inputs, std::vector<int64_t> symbols, const Wants& wants,
                  const RunControl& control) const {
  control.check();
  Frame frame(*this, std::move(symbols), control);
  for (size_t i = 0; i < inputs.size(); ++i) {
    frame.set(graph_.inputs[i].value, std::move(inputs[i]));
  }
  const auto plan = wants.empty() ? decltype(outputs_needed(wants))() : outputs_needed(wants);
  for (size_t s = 0; s < steps_.size(); ++s) {
    if (!wants.empty() && !plan[s]) continue;
    if (steps_[s].stage) {
      frame.run_stage(steps_[s], wants.empty() ? steps_[s].wants : *plan[s]);
    } else {
      frame.run_host(steps_[s]);
    }
  }
  Data results;
  results.reserve(results_.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    const bool is_wanted = tail_ || wants.empty() || wants[i] != Want::nothing;
    results.push_back(is_wanted ? frame.get(results_[i], is_last_result_[i]) : Datum());
  }
  if (!tail_) return results;
  return tail_->run(std::move(results), std::move(frame.symbols), wants, control);
}

void Routine::prepare(const std::vector<int64_t>& symbols) const {
  if (graph_.symbol_count > std::ssize(symbols)) return;  // sizes to come decide the rest
  for (const Step& step : steps_) {
    if (step.stage) step.stage->prepare(symbols);
  }
}

}  // namespace yoke
