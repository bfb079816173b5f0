// A plan with its partitions compiled, ready to run for any input shapes.
#include "runtime/executable.hpp"

#include <algorithm>
#include <yoke_sdk/arena.hpp>

#include "tensor/memory.hpp"

namespace yoke {
namespace {

// How many sets of shapes a lane remembers. Binding again costs time and nothing else.
constexpr size_t kMaxBindings = 32;

}  // namespace

class Executable::Borrowed {
 public:
  explicit Borrowed(const Executable& owner) : owner_(owner) {
    const std::lock_guard lock(owner.mutex_);
    if (owner.idle_.empty()) owner.idle_.emplace_back();
    held_.splice(held_.begin(), owner.idle_, owner.idle_.begin());
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    const std::lock_guard lock(owner_.mutex_);
    owner_.idle_.splice(owner_.idle_.begin(), held_);
  }
  Lane& lane() { return held_.front(); }

 private:
  const Executable& owner_;
  std::list<Lane> held_;
};

Executable::Executable(Graph graph, Plan plan, std::vector<Program> programs)
    : graph_(std::move(graph)), plan_(std::move(plan)), programs_(std::move(programs)) {
  pools_.push_back(std::make_shared<BufferPool>(nullptr));
  for (const auto& device : plan_.devices) pools_.push_back(std::make_shared<BufferPool>(device));
  for (size_t i = 0; i < plan_.slots.size(); ++i) {
    const Value& value = graph_.values[plan_.slots[i].value];
    if (plan_.slots[i].home == Slot::Home::known && value.constant) constants_[i] = value.read();
  }
  for (Value& value : graph_.values) {
    if (value.constant && value.type == DataType::string) texts_.push_back(value.constant);
    value.constant.reset();
  }
  Dims sizes;
  for (const Program& program : programs_)
    std::ranges::copy(program.symbols, std::back_inserter(sizes));
  for (const Slot& slot : plan_.slots) {
    const Value& value = graph_.values[slot.value];
    std::ranges::copy(value.dims(), std::back_inserter(sizes));
    std::ranges::copy(value.elements.value_or(Dims()), std::back_inserter(sizes));
  }
  for (const Guard& guard : graph_.guards) sizes.push_back(guard.slack);
  symbols_ = symbols_in(std::move(sizes));
  for (Node& node : graph_.nodes) origins_.push_back(std::move(node.origins));
  graph_.nodes = {};
}

Executable::Binding Executable::bind(const std::vector<int64_t>& symbols) const {
  Evaluator evaluate([&](int symbol) { return symbols.at(symbol); });
  graph_.check_guards(evaluate);
  Binding binding{{},
                  std::vector<Binding::Place>(plan_.slots.size()),
                  std::vector<Binding::Call>(programs_.size())};

  for (const int symbol : symbols_) binding.key.push_back(symbols.at(symbol));

  // For each arena, the buffers to lay out and where their offsets go.
  std::vector<std::vector<sdk::Lifetime>> lifetimes(plan_.devices.size() + 1);
  std::vector<std::vector<size_t*>> offsets(lifetimes.size());
  const auto reserve = [&](int memory, sdk::Lifetime lifetime, size_t& offset) {
    lifetimes[arena_of(memory)].push_back(lifetime);
    offsets[arena_of(memory)].push_back(&offset);
  };

  for (size_t i = 0; i < plan_.slots.size(); ++i) {
    const Slot& slot = plan_.slots[i];
    const Value& value = graph_.values[slot.value];
    Binding::Place& place = binding.slots[i];
    for (const Dim& dim : value.dims())
      place.shape.push_back(dim.is_unknown() ? YOKE_LATE : evaluate(dim));
    place.is_late = !value.has_known_shape();
    if (place.is_late) continue;
    place.bytes = checked_element_count(value.type, place.shape) * size_of(value.type);
    if (slot.home == Slot::Home::arena) {
      reserve(slot.memory, {place.bytes, slot.first, slot.last}, place.offset);
    } else if (slot.home == Slot::Home::known) {
      place.known = constants_.contains(i)
                        ? constants_.at(i)
                        : integer_tensor(value.type, place.shape, evaluate(value.elements.value()));
    }
  }
  for (int step = 0; step < std::ssize(plan_.steps); ++step) {
    const auto* run = std::get_if<RunStep>(&plan_.steps[step]);
    if (run == nullptr) continue;
    const int device = plan_.partitions[run->partition].device;
    Binding::Call& call = binding.calls[run->partition];
    call.symbols = evaluate(programs_[run->partition].symbols);
    call.instance = plan_.devices[device]->bind(programs_[run->partition], call.symbols);
    const int until = plan_.turns.empty() ? step : plan_.turns[step].until;
    reserve(plan_.memory_of(device), {call.instance.scratch_bytes, step, until},
            call.scratch_offset);
  }
  for (size_t a = 0; a < lifetimes.size(); ++a) {
    const sdk::Arena arena = sdk::plan_arena(lifetimes[a]);
    for (size_t i = 0; i < offsets[a].size(); ++i) *offsets[a][i] = arena.offsets[i];
    // Even empty tensors get a real buffer, so that no plugin has to test for null.
    binding.arena_bytes.push_back(offsets[a].empty() ? 0 : std::max(arena.bytes, sdk::kAlignment));
  }
  return binding;
}

const Executable::Binding& Executable::binding_for(Lane& lane,
                                                   const std::vector<int64_t>& symbols) const {
  auto& bindings = lane.bindings;
  const auto known = std::find_if(bindings.begin(), bindings.end(), [&](const Binding& binding) {
    return std::ranges::equal(binding.key, symbols_, {}, {}, [&](int i) { return symbols[i]; });
  });
  if (known != bindings.end()) {
    bindings.splice(bindings.begin(), bindings, known);
  } else {
    bindings.push_front(bind(symbols));
    if (bindings.size() > kMaxBindings) bindings.pop_back();
  }
  const Binding& binding = bindings.front();
  lane.arenas.resize(binding.arena_bytes.size());
  lane.arguments.resize(programs_.size());
  for (int memory = kHostMemory; memory < std::ssize(plan_.devices); ++memory) {
    Lane::Arena& arena = lane.arenas[arena_of(memory)];
    size_t bytes = binding.arena_bytes[arena_of(memory)];
    if (bytes <= arena.bytes) continue;
    // A decoder needs a little more at each step, and fresh pages are slow to touch.
    if (memory == kHostMemory) bytes = std::max(bytes, arena.bytes + arena.bytes / 8);
    arena = {};  // freed first, so that the old and the new never add up
    arena = {memory == kHostMemory ? allocate_lasting(bytes, sdk::kAlignment)
                                   : plan_.devices[memory]->alloc(bytes),
             bytes};
  }
  return binding;
}

void Executable::prepare(const std::vector<int64_t>& symbols) const {
  binding_for(Borrowed(*this).lane(), symbols);
}

// A plugin may do more work than is wanted, so a partition that runs gets all of its inputs.
void Executable::add_sources(std::vector<bool>& needed, const std::vector<bool>& filled) const {
  for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
    if (const auto* copy = std::get_if<CopyStep>(&*step)) {
      if (needed[copy->to] && !filled[copy->to]) needed[copy->from] = true;
      continue;
    }
    const auto& run = std::get<RunStep>(*step);
    if (std::ranges::none_of(run.outputs, [&](size_t slot) { return needed[slot]; })) continue;
    for (const size_t slot : run.inputs) needed[slot] = true;
  }
}

std::vector<bool> Executable::inputs_for(const Wants& wants) const {
  std::vector<bool> needed(plan_.slots.size());
  for (size_t port = 0; port < plan_.outputs.size(); ++port)
    needed[plan_.outputs[port].slot] = wants.empty() || wants[port] != Want::nothing;
  add_sources(needed, std::vector<bool>(needed.size()));
  needed.resize(graph_.inputs.size());
  return needed;
}

Data Executable::run(std::span<const Feed> inputs, const std::vector<int64_t>& symbols,
                     const Wants& wants, const RunControl& control) const {
  Borrowed borrowed(*this);
  return run_in(borrowed.lane(), binding_for(borrowed.lane(), symbols), inputs, wants, control);
}

}  // namespace yoke
