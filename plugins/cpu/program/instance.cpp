// Binds a plan's steps and buffers, and runs them.
#include "instance.hpp"

#include <chrono>

#include "kernels/cancellation.hpp"
#include "pipeline.hpp"

namespace yoke::cpu {
namespace {

template <class Work>
void on_behalf_of(const sdk::Node& node, Work work) {
  try {
    work();
  } catch (const sdk::Error& error) {
    throw sdk::Error("node \"" + node.name + "\" (" + node.op + "): " + error.what(),
                     error.status());
  }
}

}  // namespace

Instance::Instance(const Plan& plan, const int64_t* symbols, Memo& memo)
    : plan_(plan), team_(plan.threads) {
  Scratch scratch(plan, symbols);
  const Binding binding{plan.cpu, team_.size(), symbols, scratch};
  std::vector<Pipeline> pipelines = choose_pipelines(plan, binding);
  for (const Pipeline& pipeline : pipelines) scratch.merge(pipeline.first, pipeline.last);
  steps_.reserve(plan.steps.size());
  auto pipeline = pipelines.begin();
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const bool writes = scratch.enter(i);
    if (pipeline != pipelines.end() && pipeline->first == i) {
      const auto steps = std::span(plan.steps).subspan(i, pipeline->last - i + 1);
      i = pipeline->last;
      steps_.push_back({steps, std::make_shared<const Task>(
                                   bind_pipeline(plan, binding, std::move(*pipeline++)))});
    } else if (writes) {
      on_behalf_of(*plan.steps[i].node, [&] {
        steps_.push_back({{&plan.steps[i], 1}, memo.bind(i, binding)});
      });
    }
  }
  scratch_bytes_ = scratch.lay_out(scratch_);
  heirs_ = scratch.heirs();

  buffers_.resize(scratch.buffer_count());
  rooms_.resize(plan.buffers.size());
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.place == Buffer::Place::weights) buffers_[i] = plan.weights.at(buffer.index);
    if (buffer.place == Buffer::Place::input) inputs_.push_back({i, buffer.index});
    if (buffer.place == Buffer::Place::output) outputs_.push_back({i, buffer.index});
  }
  for (const int value : plan.graph.outputs) {
    output_shapes_.push_back(plan.graph.values[value].shape(symbols));
  }
}

// Which steps the wanted outputs need; empty if all are wanted.
std::vector<bool> Instance::steps_for(const uint8_t* wanted) const {
  if (wanted == nullptr) return {};
  std::vector<bool> is_read(plan_.buffers.size());
  const auto is_needed = [&](const Tensor& tensor) {
    const Buffer& buffer = plan_.buffers[tensor.buffer];
    const bool is_output =
        buffer.place == Buffer::Place::output || buffer.place == Buffer::Place::late;
    return tensor && (is_read[tensor.buffer] || (is_output && wanted[buffer.index] != 0));
  };
  std::vector<bool> runs(steps_.size());
  for (size_t i = steps_.size(); i-- > 0;) {
    runs[i] = std::ranges::any_of(steps_[i].steps.back().writes, is_needed);
    if (!runs[i]) continue;
    for (const Step& step : steps_[i].steps) {
      for (const Tensor& tensor : step.reads) is_read[tensor.buffer] = true;
    }
  }
  return runs;
}

void Instance::place_buffers(const yoke_run& run) {
  for (const auto& [buffer, index] : inputs_) {
    buffers_[buffer] = sdk::host_pointer(run.inputs[index]);
  }
  for (const auto& [buffer, index] : outputs_) {
    for (size_t i = 0; run.take_over != nullptr && i < heirs_.size(); ++i) {
      if (heirs_[i].output == index && sdk::take_over(run, index, heirs_[i].input)) break;
    }
  }
  for (const auto& [past, present] : plan_.caches) {
    const size_t input = plan_.buffers[past.buffer].index,
                 output = plan_.buffers[present.buffer].index;
    rooms_[past.buffer] = run.rooms != nullptr ? run.rooms[input] : 0;
    rooms_[present.buffer] = run.leave_room != nullptr
                                 ? run.leave_room(run.user, output, present.dims.size() - 2, input)
                                 : 0;
  }
  for (const auto& [buffer, index] : outputs_) {
    buffers_[buffer] = sdk::host_pointer(sdk::output_of(run, index, output_shapes_[index]));
  }
  for (const auto& [buffer, offset] : scratch_) {
    buffers_[buffer] = sdk::host_pointer(run.scratch) + offset;
  }
}

std::span<const float> Instance::weights_after(const Step& step) const {
  if (!step.next_weight) return {};
  return {static_cast<const float*>(plan_.weights.at(*step.next_weight)),
          plan_.weights.bytes(*step.next_weight) / sizeof(float)};
}

sdk::Progress Instance::run(const yoke_run& run) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = run.trace != nullptr ? Clock::now() : Clock::time_point();
  const auto elapsed = [&] {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  place_buffers(run);
  const bool overflowed = plan_.overflows.load(std::memory_order_relaxed);
  // The last-level cache also serves the program and the other cores, so a quarter is allowed.
  const int64_t allowed =
      overflowed ? plan_.cpu.far_floats / 4 : std::numeric_limits<int64_t>::max();
  int64_t allowance = allowed;
  const Frame frame{plan_.cpu, team_, buffers_, run, rooms_, allowance};
  const std::vector<bool> runs = steps_for(run.wanted);
  const Cancellation cancellation(run);
  team_.lead([&] {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!runs.empty() && !runs[i]) continue;
      sdk::stop_if_cancelled(run);
      const sdk::Node& node = *steps_[i].steps.front().node;
      const double begin = run.trace != nullptr ? elapsed() : 0;
      team_.expect(weights_after(steps_[i].steps.back()));
      on_behalf_of(node, [&] { (*steps_[i].task)(frame); });
      if (run.trace != nullptr)
        run.trace(run.user, &node - plan_.graph.nodes.data(), begin, elapsed());
    }
  });
  const bool overflows = plan_.cpu.can_bypass && allowed - allowance > plan_.cpu.far_floats;
  if (overflows != overflowed) plan_.overflows.store(overflows, std::memory_order_relaxed);
  return sdk::Progress::finished;
}

}  // namespace yoke::cpu
