// Compiles a graph during runs, once for each answer to what its nodes are waiting for.
#include "runtime/specializer.hpp"

#include <algorithm>

#include "ops/propagation.hpp"
#include "runtime/compiler.hpp"
#include "runtime/routine.hpp"

namespace yoke {
namespace {

// Each has its own packed weights.
constexpr size_t kMaxRoutines = 8;

void append_bytes(std::string& key, const void* data, size_t bytes) {
  key += std::to_string(bytes) + ":";
  if (bytes > 0) key.append(static_cast<const char*>(data), bytes);
}

}  // namespace

Specializer::Specializer(Graph graph, Compiler& compiler, Gears gears)
    : graph_(std::move(graph)), compiler_(compiler), gears_(std::move(gears)) {
  hold_constants(graph_);
  std::map<ValueId, Fixed> needs;
  // Only a node that reads nothing made here has been inferred on all that is known.
  std::set<ValueId> made_here;
  for (const Node& node : graph_.nodes) {
    const bool is_first = std::ranges::none_of(
        node.inputs, [&](ValueId id) { return id != kOmitted && made_here.contains(id); });
    made_here.insert(node.outputs.begin(), node.outputs.end());
    if (!is_first || !node.blocker || node.blocker->need == Blocker::Need::shape) continue;
    const auto [value, need] = *node.blocker;
    needs[value] =
        std::max(needs[value], need == Blocker::Need::fixed_shape ? Fixed::shape : Fixed::contents);
  }
  for (const Port& input : graph_.inputs) {
    const Value& value = graph_.values[input.value];
    fixed_.push_back(std::max(needs[input.value],
                              value.is_tensor() && !value.shape ? Fixed::rank : Fixed::nothing));
  }
}

std::string Specializer::key_of(const Data& inputs) const {
  std::string key;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (fixed_[i] == Fixed::nothing) continue;
    const auto& tensor = std::get<Tensor>(inputs[i]);
    key += std::to_string(tensor.shape().size()) + ";";
    if (fixed_[i] >= Fixed::shape)
      append_bytes(key, tensor.shape().data(), tensor.shape().size() * sizeof(int64_t));
    if (fixed_[i] != Fixed::contents) continue;
    if (tensor.type() == DataType::string) {
      for (const String& text : tensor.values<String>()) append_bytes(key, text.text, text.length);
    } else {
      append_bytes(key, tensor.data(), tensor.bytes());
    }
  }
  return key;
}

Graph Specializer::specialized(const Data& inputs) const {
  Graph graph = graph_;
  std::vector<ValueId> changed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value& value = graph.values[changed.emplace_back(graph.inputs[i].value)];
    if (fixed_[i] == Fixed::nothing) continue;
    const auto& tensor = std::get<Tensor>(inputs[i]);
    if (fixed_[i] == Fixed::contents) {
      value = Value::of(value.name, tensor.clone());
    } else if (fixed_[i] == Fixed::shape) {
      value.shape = Dims(tensor.shape().begin(), tensor.shape().end());
    } else {
      value.shape = Dims(tensor.shape().size(), Dim::unknown());
    }
  }
  propagate(graph, changed);
  return graph;
}

std::shared_ptr<const Routine> Specializer::known(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(routines_, key, &Routines::value_type::first);
  if (found == routines_.end()) return nullptr;
  routines_.splice(routines_.begin(), routines_, found);
  return found->second;
}

std::shared_ptr<const Routine> Specializer::routine_for(const Data& inputs) const {
  std::string key = key_of(inputs);
  if (auto routine = known(key)) return routine;
  const std::lock_guard compiling(compiler_.fleet().mutex);
  if (auto routine = known(key)) return routine;
  auto routine = compiler_.compile(specialized(inputs), gears_, !has_any_);
  has_any_ = true;
  Routines dropped;  // after the lock, since that may wait for a device
  const std::lock_guard lock(mutex_);
  routines_.emplace_front(std::move(key), routine);
  if (routines_.size() > kMaxRoutines) dropped.splice(dropped.end(), routines_, --routines_.end());
  return routine;
}

Data Specializer::run(Data inputs, std::vector<int64_t> symbols, const Wants& wants,
                      const RunControl& control) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (fixed_[i] != Fixed::nothing) bring_to_host(inputs[i]);
  }
  const std::shared_ptr<const Routine> routine = routine_for(inputs);
  return routine->run(std::move(inputs), std::move(symbols), wants, control);
}

}  // namespace yoke
