// One run of an executable: where each slot lies, and the tensors and text that the run has made.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "runtime/executable.hpp"

namespace yoke {

// Steps that overlap touch different slots and results, so only the text needs a lock.
class Executable::Run {
 public:
  Run(const Executable& owner, Lane& lane, const Binding& binding, std::span<const Feed> given,
      const Wants& wants, const RunControl& control)
      : owner_(owner),
        plan_(owner.plan_),
        lane_(lane),
        binding_(binding),
        given_(given),
        wants_(wants),
        control_(control),
        results_(plan_.outputs.size()) {
    if (!wants.empty() || std::ranges::any_of(given, &Feed::is_resident)) arrange();
    for (const auto& step : plan_.steps) {
      if (const auto* copy = std::get_if<CopyStep>(&step)) try_to_share(*copy);
    }
  }

  void perform(size_t step) {
    control_.check();
    std::visit([this](const auto& action) { perform(action); }, plan_.steps[step]);
  }

  Data finish() {
    for (size_t port = 0; port < results_.size(); ++port) {
      Datum& result = results_[port];
      const Value& value = value_in(plan_.outputs[port].slot);
      if (!wants_.empty() && wants_[port] == Want::nothing) {
        result = {};
        continue;
      }
      if (const auto slot = kept_slot(port); slot && outside_[*slot].buffer) {
        const Outside& kept = outside_[*slot];
        result = device_tensor(value.type, binding_.slots[*slot].shape, kept.buffer, kept.room);
      }
      if (std::holds_alternative<std::monostate>(result)) {
        throw DeviceError("a device did not write its output \"" +
                          owner_.graph_.outputs[port].name + "\"");
      }
      // Its text is the inputs', a constant's or this run's.
      if (value.type == DataType::string) result = std::get<Tensor>(result).clone();
    }
    return std::move(results_);
  }

 private:
  // A slot that lies in a DeviceTensor or in shared memory, and not where the plan has it.
  struct Outside {
    std::shared_ptr<const Buffer> buffer;
    bool is_kept = false, is_spare = false;
    std::optional<Room> room;
  };
  // A device may touch shared memory until its buffer is released, so what owns it must go last.
  struct Loan {
    Datum output;
    std::shared_ptr<const Buffer> input;
    Buffer buffer;
  };
  class Call;

  const Value& value_in(size_t slot) const { return owner_.graph_.values[plan_.slots[slot].value]; }
  bool is_needed(size_t slot) const { return needed_.empty() || needed_[slot]; }

  std::optional<size_t> kept_slot(size_t port) const {
    const std::optional<size_t> made = plan_.outputs[port].made;
    if (wants_.empty() || !made) return {};
    const bool is_remote = plan_.slots[*made].memory != kHostMemory;
    const bool stays = wants_[port] == Want::kept || (wants_[port] == Want::anywhere && is_remote);
    return stays ? made : std::nullopt;
  }

  // Puts the caller's DeviceTensors in place, and finds which steps are then left to do.
  void arrange() {
    outside_.resize(plan_.slots.size());
    needed_.resize(plan_.slots.size());
    std::vector<bool> filled(plan_.slots.size());
    const auto offer = [&](size_t port, size_t slot) {
      const auto* tensor = std::get_if<DeviceTensor>(given_[port].datum);
      if (tensor == nullptr) return;
      const DeviceTensor::State& state = tensor->state();
      const int memory = plan_.slots[slot].memory;
      if (state.buffer->device != (memory == kHostMemory ? nullptr : plan_.devices[memory])) return;
      outside_[slot].is_spare = given_[port].is_last_use && state.is_spare &&
                                state.buffer.use_count() == 1 && plan_.slots[slot].readers == 1;
      outside_[slot].buffer = state.buffer;
      filled[slot] = true;
    };
    for (size_t port = 0; port < given_.size(); ++port) offer(port, port);
    for (const auto& step : plan_.steps) {
      const auto* copy = std::get_if<CopyStep>(&step);
      if (copy != nullptr && copy->from < given_.size() &&
          plan_.slots[copy->to].memory != kHostMemory)
        offer(copy->from, copy->to);
    }
    for (size_t port = 0; port < plan_.outputs.size(); ++port) {
      const std::optional<size_t> kept = kept_slot(port);
      if (kept) outside_[*kept].is_kept = true;
      if (wants_.empty() || wants_[port] != Want::nothing)
        needed_[kept.value_or(plan_.outputs[port].slot)] = true;
    }
    owner_.add_sources(needed_, filled);
    for (size_t port = 0; port < given_.size(); ++port) {
      const auto* tensor = std::get_if<DeviceTensor>(given_[port].datum);
      if (tensor == nullptr || !needed_[port]) continue;
      if (tensor->state().room) admit(port, *tensor);
      if (filled[port]) continue;
      const Buffer& remote = *tensor->state().buffer;
      outside_[port].buffer =
          owner_.pools_[arena_of(kHostMemory)]->take(binding_.slots[port].bytes);
      transfer(*remote.device, YOKE_TO_HOST, {remote.memory.get(), 0},
               outside_[port].buffer->memory.get(), port);
    }
  }

  // A tensor with room stays so only if its one reader is the input for which the room was left.
  void admit(size_t slot, const DeviceTensor& tensor) {
    const std::optional<Room>& room = tensor.state().room;
    const auto expects = [&, program = room->program.lock()](const auto& step) {
      const auto* run = std::get_if<RunStep>(&step);
      return run != nullptr && program && owner_.programs_[run->partition].handle == program &&
             run->inputs[room->input] == slot;
    };
    if (plan_.slots[slot].readers == 1 && std::ranges::any_of(plan_.steps, expects)) {
      outside_[slot].room = room;
      return;
    }
    outside_[slot].buffer = owner_.pools_[arena_of(kHostMemory)]->take(binding_.slots[slot].bytes);
    download(tensor, outside_[slot].buffer->memory.get());
  }

  // Lets a device work in the caller's input or output itself, if it can.
  void try_to_share(const CopyStep& step) {
    const bool is_upload = plan_.slots[step.to].memory != kHostMemory;
    const size_t local = is_upload ? step.from : step.to, remote = is_upload ? step.to : step.from;
    const int memory = plan_.slots[remote].memory;
    const Slot::Home callers = is_upload ? Slot::Home::input : Slot::Home::output;
    if (memory == kHostMemory || plan_.slots[local].home != callers || !is_needed(step.to)) return;
    if (!outside_.empty() && (outside_[remote].buffer || outside_[remote].is_kept)) return;
    const size_t bytes = binding_.slots[remote].bytes;
    const auto& device = plan_.devices[memory];
    const Handle shared =
        device->share(is_upload ? YOKE_TO_DEVICE : YOKE_TO_HOST, locate(local).buffer, bytes);
    if (!shared) return;
    outside_.resize(plan_.slots.size());
    const Datum output = is_upload ? Datum() : results_[plan_.slots[local].port];
    const auto loan =
        std::make_shared<Loan>(Loan{output, outside_[local].buffer, {device, shared, bytes}});
    outside_[remote].buffer = {loan, &loan->buffer};
  }

  yoke_tensor locate(size_t index) {
    const Slot& slot = plan_.slots[index];
    const Binding::Place& place = binding_.slots[index];
    if (!outside_.empty()) {
      Outside& outside = outside_[index];
      if (outside.is_kept && !outside.buffer)
        outside.buffer = owner_.pools_[arena_of(slot.memory)]->take(place.bytes);
      if (outside.buffer) return {outside.buffer->memory.get(), 0};
    }
    switch (slot.home) {
      case Slot::Home::input:
        return {const_cast<void*>(std::get<Tensor>(*given_[slot.port].datum).data()), 0};
      case Slot::Home::known:
        return {const_cast<void*>(place.known.data()), 0};
      case Slot::Home::arena:
        return {lane_.arenas[arena_of(slot.memory)].memory.get(), place.offset};
      case Slot::Home::output:
        break;
    }
    Datum& result = results_[slot.port];
    if (std::holds_alternative<std::monostate>(result))
      result = new_output(value_in(index).type, place);
    return {std::get<Tensor>(result).data(), 0};
  }

  // A large block would be mapped afresh in every run, which takes longer than filling it.
  Tensor new_output(DataType type, const Binding::Place& place) const {
    constexpr size_t kPooled = 128 << 10;
    if (place.bytes < kPooled || type == DataType::string)
      return Tensor::uninitialized(type, place.shape);
    const auto buffer = owner_.pools_[arena_of(kHostMemory)]->take(place.bytes);
    return Tensor::view(type, place.shape, buffer->memory.get(), {buffer, buffer->memory.get()});
  }

  void transfer(const Device& device, int32_t direction, yoke_tensor remote, void* local,
                size_t slot) const;
  void perform(const CopyStep& step);
  void perform(const RunStep& step);

  const Executable& owner_;
  const Plan& plan_;
  Lane& lane_;
  const Binding& binding_;
  std::span<const Feed> given_;  // their slots are the first ones
  const Wants& wants_;
  const RunControl& control_;
  std::vector<bool> needed_;      // by slot; empty if all are
  std::vector<Outside> outside_;  // likewise empty if none is
  Data results_;
  std::mutex text_mutex_;
  std::list<std::string> texts_;
};

// The host's side of one partition's run.
class Executable::Run::Call final : public Device::Request {
 public:
  Call(Run& run, const RunStep& step)
      : run_(run),
        step_(step),
        partition_(run.plan_.partitions[step.partition]),
        device_(*run.plan_.devices[partition_.device]) {
    const Binding::Call& bound = run.binding_.calls[step.partition];
    Lane::Arguments& arguments = run.lane_.arguments[step.partition];
    arguments.inputs.clear();
    for (const size_t slot : step.inputs) arguments.inputs.push_back(run.locate(slot));
    if (!run.outside_.empty()) describe_outside();
    arguments.wanted.clear();
    for (const size_t slot : step.outputs) arguments.wanted.push_back(run.is_needed(slot) ? 1 : 0);
    symbols = bound.symbols.data();
    inputs = arguments.inputs.data();
    wanted = std::ranges::count(arguments.wanted, 0) == 0 ? nullptr : arguments.wanted.data();
    scratch = {run.lane_.arenas[arena_of(run.plan_.memory_of(partition_.device))].memory.get(),
               bound.scratch_offset};
    can_stop = run.control_.can_stop();
    is_traced = run.control_.trace != nullptr;
    shares_threads = run.control_.shares_threads;
  }

  void perform() {
    Trace* const trace = run_.control_.trace;
    if (trace != nullptr) begin_ = trace->now_us();
    device_.run(run_.binding_.calls[step_.partition].instance, *this);
    if (trace == nullptr) return;
    const double end = trace->now_us();
    trace->add({Trace::Event::Kind::partition, device_.name(),
                fmt::format("partition {}", step_.partition + 1), names_of(partition_.part.nodes),
                begin_, end});
  }

 private:
  void describe_outside() {
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      const Outside& input = run_.outside_[step_.inputs[i]];
      has_spare |= input.is_spare;
      if (!input.room) continue;
      rooms_.resize(step_.inputs.size());
      rooms_[i] = input.room->size;
      rooms = rooms_.data();
    }
    const auto is_kept = [&](size_t slot) { return run_.outside_[slot].is_kept; };
    keeps_on_host = !device_.has_own_memory() && std::ranges::any_of(step_.outputs, is_kept);
  }

  std::vector<std::string> names_of(std::span<const size_t> nodes) const {
    std::vector<std::string> names;
    std::set<int> seen;
    for (const size_t node : nodes) {
      for (const int origin : run_.owner_.origins_[node]) {
        if (seen.insert(origin).second) names.push_back(run_.control_.nodes->at(origin).name);
      }
    }
    return names;
  }

  yoke_tensor output(size_t index, std::span<const int64_t> shape) override {
    const size_t slot =
        index < step_.outputs.size() ? step_.outputs[index] : fail("an output that does not exist");
    const Value& value = run_.value_in(slot);
    const auto fits = [](int64_t size, int64_t expected) {
      return expected == YOKE_LATE || size == expected;
    };
    const Sizes& expected = run_.binding_.slots[slot].shape;
    if (!std::ranges::equal(shape, expected, fits)) {
      fail(fmt::format("\"{}\" as [{}], which must be [{}]", value.name, fmt::join(shape, ","),
                       fmt::join(expected, ",")));
    }
    if (run_.binding_.slots[slot].is_late) {
      run_.results_[run_.plan_.slots[slot].port] =
          Tensor::uninitialized(value.type, {shape.begin(), shape.end()});
    }
    return run_.locate(slot);
  }

  [[noreturn]] size_t fail(std::string_view what) const {
    throw DeviceError(fmt::format("device \"{}\" failed to run: it gave {}", device_.name(), what));
  }

  yoke_string keep_text(std::string_view text) override {
    const std::lock_guard lock(run_.text_mutex_);
    const std::string& kept = run_.texts_.emplace_back(text);
    return {kept.data(), kept.size()};
  }

  bool is_stopped() const override { return run_.control_.is_stopped(); }

  void trace(size_t node, double begin, double end) override {
    if (node >= partition_.part.nodes.size()) fail("the time of a node that does not exist");
    const std::vector<std::string> names = names_of({&partition_.part.nodes[node], 1});
    run_.control_.trace->add({Trace::Event::Kind::kernel, device_.name(), names.front(), names,
                              begin_ + begin, begin_ + end});
  }

  bool take_over(size_t output, size_t input) override {
    if (output >= step_.outputs.size() || input >= step_.inputs.size()) return false;
    Outside& to = run_.outside_[step_.outputs[output]];
    Outside& from = run_.outside_[step_.inputs[input]];
    if (!to.is_kept || to.buffer || !from.is_spare ||
        from.buffer->capacity < run_.binding_.slots[step_.outputs[output]].bytes) {
      return false;
    }
    to.buffer = from.buffer;
    from.is_spare = false;
    return true;
  }

  // The room is whatever the buffer has to spare, so it costs no memory of its own.
  int64_t leave_room(size_t output, size_t axis, size_t input) override {
    if (output >= step_.outputs.size() || input >= step_.inputs.size()) return 0;
    const size_t slot = step_.outputs[output];
    const Binding::Place& place = run_.binding_.slots[slot];
    Outside& kept = run_.outside_[slot];
    if (!kept.is_kept || run_.plan_.slots[slot].readers > 0 || place.bytes == 0 ||
        axis >= place.shape.size()) {
      return 0;
    }
    run_.locate(slot);
    const auto size =
        static_cast<int64_t>(kept.buffer->capacity / (place.bytes / place.shape[axis]));
    kept.room = Room{axis, size, run_.owner_.programs_[step_.partition].handle, input};
    return size;
  }

  Run& run_;
  const RunStep& step_;
  const Partition& partition_;
  const Device& device_;
  std::vector<int64_t> rooms_;
  double begin_ = 0;
};

void Executable::Run::perform(const RunStep& step) {
  if (std::ranges::none_of(step.outputs, [&](size_t slot) { return is_needed(slot); })) return;
  std::optional<Trace> clock;
  if (!control_.partition_times.empty()) clock.emplace();
  try {
    Call(*this, step).perform();
    if (clock) control_.partition_times[step.partition] = clock->now_us();
  } catch (const Cancelled&) {
    control_.check();  // which knows why
    throw;
  }
}

void Executable::Run::perform(const CopyStep& step) {
  if (!is_needed(step.to) || (!outside_.empty() && outside_[step.to].buffer)) return;
  const Slot& to = plan_.slots[step.to];
  const Slot& from = plan_.slots[step.from];
  if (from.home == Slot::Home::output && to.home == Slot::Home::output) {
    results_[to.port] = std::get<Tensor>(results_[from.port]).clone();
    return;
  }
  const auto address = [](yoke_tensor tensor) {
    return static_cast<std::byte*>(tensor.buffer) + tensor.offset;
  };
  const yoke_tensor source = locate(step.from);
  const yoke_tensor target = locate(step.to);
  const size_t bytes = binding_.slots[step.to].bytes;
  if (bytes == 0) return;
  if (from.memory == to.memory) {
    std::memcpy(address(target), address(source), bytes);
    return;
  }
  if (to.memory != kHostMemory) {
    transfer(*plan_.devices[to.memory], YOKE_TO_DEVICE, target, address(source), step.to);
  } else {
    transfer(*plan_.devices[from.memory], YOKE_TO_HOST, source, address(target), step.to);
  }
}

void Executable::Run::transfer(const Device& device, int32_t direction, yoke_tensor remote,
                               void* local, size_t slot) const {
  const size_t bytes = binding_.slots[slot].bytes;
  if (bytes == 0) return;
  Trace* const trace = control_.trace;
  const double begin = trace != nullptr ? trace->now_us() : 0;
  device.copy(direction, remote, local, bytes);
  if (trace == nullptr) return;
  using enum Trace::Event::Kind;
  trace->add({direction == YOKE_TO_DEVICE ? upload : download,
              device.name(),
              value_in(slot).name,
              {},
              begin,
              trace->now_us()});
}

Data Executable::run_in(Lane& lane, const Binding& binding, std::span<const Feed> inputs,
                        const Wants& wants, const RunControl& control) const {
  Run run(*this, lane, binding, inputs, wants, control);
  if (plan_.turns.empty()) {
    for (size_t step = 0; step < plan_.steps.size(); ++step) run.perform(step);
    return run.finish();
  }
  for (const auto& device : plan_.devices) {
    if (device) device->check_not_forked();
  }
  if (!lane.flow) lane.flow = std::make_unique<Flow>(plan_);
  lane.flow->run([&](size_t step) { run.perform(step); });
  return run.finish();
}

}  // namespace yoke
