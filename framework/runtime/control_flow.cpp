// Runs If, Loop, Scan and SequenceMap. Their bodies are compiled like any graph.
#include <fmt/core.h>

#include <algorithm>
#include <yoke/log.hpp>

#include "devices/device_tensor.hpp"
#include "ops/bodies.hpp"
#include "runtime/compiler.hpp"
#include "runtime/host_ops.hpp"
#include "runtime/routine.hpp"
#include "tensor/memory.hpp"

namespace yoke {
namespace {

class Body {
 public:
  Body(const Graph& graph, const Node& node, std::string name, Compiler& compiler)
      : name_(std::move(name)), node_{.name = node.name, .op = node.op, .captures = node.captures} {
    Graph fitted = fit_body(graph, node, name_).graph;
    for (const Port& input : fitted.inputs) inputs.push_back(fitted.values[input.value].form());
    for (const Port& output : fitted.outputs)
      output_types.push_back(fitted.values[output.value].type);
    std::erase_if(fitted.inputs, [&](const Port& input) {
      return fitted.values[input.value].constant != nullptr;
    });
    for (size_t i = node.inputs.size() - node.captures; i < node.inputs.size(); ++i) {
      if (!graph.in(node, i).constant) passed_.push_back(i);
    }
    routine_ = inside_body(name_, node_, [&] { return compiler.compile(std::move(fitted)); });
  }

  std::vector<Value> inputs;
  std::vector<DataType> output_types;

  size_t own_inputs(const HostCall& call) const { return call.inputs.size() - node_.captures; }

  Data operator()(Data arguments, const HostCall& call, const Wants& wants = {}) const {
    for (const size_t i : passed_) arguments.push_back(call.inputs[i]);
    return inside_body(
        name_, node_, [&] { return routine_->run(std::move(arguments), {}, wants, call.control); });
  }

 private:
  std::string name_;
  Node node_;
  std::vector<size_t> passed_;  // the captures that are not compiled in as constants
  std::shared_ptr<const Routine> routine_;
};

// The results of all steps along a new axis.
Tensor stack(const Sequence& steps, int64_t axis, DataType type, const HostCall& call,
             size_t output) {
  if (!steps.empty()) return join(steps, axis, true);
  Sizes shape = call.inferred_shape(output);
  return Tensor::uninitialized(type, shape.empty() ? Sizes{0} : shape);
}

// Keeps the first `count` of a step's results, and adds the others to their lists.
void collect(Data& results, size_t count, std::vector<Sequence>& lists) {
  for (size_t i = 0; i < lists.size(); ++i) {
    bring_to_host(results[count + i]);
    lists[i].push_back(std::get<Tensor>(std::move(results[count + i])));
  }
  results.resize(count);
}

// Whether copying it in every trip would cost more than keeping it where it is.
bool is_large(const Datum& datum) {
  constexpr size_t kLarge = 64 << 10;
  if (const auto* kept = std::get_if<DeviceTensor>(&datum))
    return checked_element_count(kept->type(), kept->shape()) * size_of(kept->type()) >= kLarge;
  const auto* tensor = std::get_if<Tensor>(&datum);
  return tensor != nullptr && tensor->type() != DataType::string && tensor->bytes() >= kLarge;
}

// Lets a trip extend or update the large tensors that it is handed in place, or else a loop that
// appends would take quadratic time. Returns what to ask of a body with so many outputs.
Wants give_up(std::span<Datum> carried, size_t outputs) {
  Wants wants;
  for (size_t i = 0; i < carried.size(); ++i) {
    if (auto* kept = std::get_if<DeviceTensor>(&carried[i])) *kept = borrow(*kept, true);
    if (!is_large(carried[i])) continue;
    wants.resize(outputs, Want::on_host);
    wants[1 + i] = Want::kept;
  }
  return wants;
}

Data run_loop(const Body& body, HostCall& call) {
  const size_t own = body.own_inputs(call);
  const auto is_given = [&](size_t i) { return i < own && call.inputs[i].index() != 0; };
  const int64_t limit = is_given(0) ? only_integer(call.inputs[0], "the trip count") : INT64_MAX;
  bool condition = !is_given(1) || only_integer(call.inputs[1], "the condition") != 0;

  Data state(2);
  for (size_t i = 2; i < own; ++i) state.push_back(std::move(call.inputs[i]));
  const size_t carried = state.size() - 2;
  std::vector<Sequence> scanned(body.output_types.size() - 1 - carried);
  // With a trip count and no condition, ONNX ignores the one that the body gives.
  for (int64_t trip = 0; trip < limit && (condition || (is_given(0) && !is_given(1))); ++trip) {
    state[0] = Tensor(Sizes(body.inputs[0].rank(), 1), Ints{trip});
    state[1] = Tensor(Sizes(body.inputs[1].rank(), 1), std::vector{condition});
    const Wants wants = give_up(std::span(state).subspan(2), body.output_types.size());
    state = body(std::move(state), call, wants);
    bring_to_host(state[0]);
    condition = only_integer(state[0], "the condition") != 0;
    collect(state, 1 + carried, scanned);
    state.emplace(state.begin());
  }
  state.erase(state.begin(), state.begin() + 2);
  std::ranges::for_each(state, bring_to_host);
  for (const Sequence& steps : scanned) {
    state.emplace_back(stack(steps, 0, body.output_types[state.size() + 1], call, state.size()));
  }
  return state;
}

Data run_scan(const Body& body, const Node& node, HostCall& call) {
  const auto listed = [&](std::string_view key, size_t i) {
    const Ints& list = node.get<Ints>(key);
    return i < list.size() ? list[i] : 0;
  };
  const size_t own = body.own_inputs(call);
  const size_t states = own - node.integer("num_scan_inputs");
  const auto axis_of = [&](size_t i) {
    return checked_axis(listed("scan_input_axes", i - states), call.tensor(i).shape().size());
  };
  const int64_t length = call.tensor(states).shape()[axis_of(states)];
  for (size_t i = states; i < own; ++i) {
    if (call.tensor(i).shape()[axis_of(i)] != length)
      throw InputError("the scanned inputs differ in length");
  }

  Data state(call.inputs.begin(), call.inputs.begin() + states);
  std::vector<Sequence> scanned(body.output_types.size() - states);
  for (int64_t step = 0; step < length; ++step) {
    for (size_t i = states; i < own; ++i) {
      const int64_t at =
          listed("scan_input_directions", i - states) != 0 ? length - 1 - step : step;
      state.emplace_back(without_axis(cut(call.tensor(i), axis_of(i), at, at + 1), axis_of(i)));
    }
    state = body(std::move(state), call);
    collect(state, states, scanned);
  }
  for (size_t i = 0; i < scanned.size(); ++i) {
    if (listed("scan_output_directions", i) != 0) std::ranges::reverse(scanned[i]);
    state.emplace_back(stack(scanned[i], listed("scan_output_axes", i),
                             body.output_types[states + i], call, states + i));
  }
  return state;
}

Data run_sequence_map(const Body& body, HostCall& call) {
  const size_t length = call.sequence(0).size();
  std::vector<Sequence> mapped(body.output_types.size());
  for (size_t step = 0; step < length; ++step) {
    Data arguments;
    for (size_t i = 0; i < body.own_inputs(call); ++i) {
      const auto* sequence = std::get_if<Sequence>(&call.inputs[i]);
      if (sequence != nullptr && sequence->size() != length)
        throw InputError("the sequences differ in length");
      arguments.emplace_back(sequence != nullptr ? (*sequence)[step] : call.tensor(i));
    }
    Data results = body(std::move(arguments), call);
    collect(results, 0, mapped);
  }
  return {mapped.begin(), mapped.end()};
}

}  // namespace

HostKernel control_flow_kernel(const Graph& graph, const Node& node, Compiler& compiler) {
  const auto body = [&](const std::string& name) { return Body(graph, node, name, compiler); };
  if (node.op == "If") {
    const auto branch = [&](const std::string& name) -> HostKernel {
      if (!node.attributes.contains(name + "_error"))
        return [run = body(name)](HostCall& call) { return run({}, call); };
      const auto& error = node.get<std::string>(name + "_error");
      log(LogLevel::warning, "a run that takes this branch will fail: " + error);
      return [error](HostCall&) -> Data { throw InputError(error); };
    };
    return [then = branch("then_branch"), otherwise = branch("else_branch")](HostCall& call) {
      return (only_integer(call.inputs[0], "the condition") != 0 ? then : otherwise)(call);
    };
  }
  if (node.op == "Loop")
    return [each = body("body")](HostCall& call) { return run_loop(each, call); };
  if (node.op == "Scan") {
    return [each = body("body"), settings = Node{.attributes = node.attributes}](HostCall& call) {
      return run_scan(each, settings, call);
    };
  }
  if (node.op == "SequenceMap")
    return [each = body("body")](HostCall& call) { return run_sequence_map(each, call); };
  return {};
}

}  // namespace yoke
