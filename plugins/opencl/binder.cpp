// Turns a plan's steps into launches, and lays out the tensors between them.
#include "binder.hpp"

#include <yoke_sdk/arena.hpp>

#include "indexing.hpp"

namespace yoke::opencl {

Binder::Binder(const Plan& plan, const int64_t* symbols, const Chooser& chooser)
    : plan_(plan), symbols_(symbols), chooser_(chooser) {
  for (const sdk::Value& value : plan.graph.values) {
    shapes_.push_back(value.shape(symbols));
    bytes_.push_back(value.bytes(symbols));
  }
  for (const Copy& copy : plan.copies) {
    shapes_.push_back(shape({copy.value}));
    const size_t bytes = sdk::element_count(shapes_.back()) * sdk::type_info(copy.type).bytes;
    bytes_.push_back(copy.weight ? 0 : bytes);
  }
}

Schedule Binder::bind(const Plan& plan, const int64_t* symbols, const Chooser& chooser) {
  Binder binder(plan, symbols, chooser);
  for (const auto& [node, step] : plan.steps) binder.bind_step(*node, step);
  return binder.finish();
}

Tensor Binder::temporary(yoke_type type, const Shape& shape) {
  shapes_.push_back(shape);
  bytes_.push_back(count_of(shape) * sdk::type_info(type).bytes);
  return {static_cast<int>(shapes_.size()) - 1};
}

Launch& Binder::launch_groups(const Kernel* kernel, int64_t groups) {
  return launches_.emplace_back(Launch{node_, kernel, groups});
}

Launch& Binder::launch_items(const Kernel* kernel, const Shape& shape) {
  const int count = count_of(shape);
  return launch_groups(kernel, divide_up(count, kernel->group)).pass(count);
}

void Binder::bind_step(const Node& node, const Step& step) {
  if (!step) return;
  node_ = &node;
  try {
    // Whatever is fused into the node reads and writes nothing larger than the node's result.
    for (const int value : values_of(node)) count_of(shapes_[value]);
    step(*this);
  } catch (const sdk::Error& error) {
    throw sdk::Error(about(node, error.what()), error.status());
  }
}

Schedule Binder::finish() {
  Schedule schedule;
  std::vector<sdk::Lifetime> lifetimes(shapes_.size());
  for (Launch& launch : launches_) {
    if (launch.groups == 0) continue;
    const int now = static_cast<int>(schedule.launches.size());
    for (Launch::Argument& argument : launch.arguments) {
      auto* tensor = std::get_if<Tensor>(&argument);
      if (tensor == nullptr || tensor->id < 0) continue;
      if (tensor->id < std::ssize(graph().values)) {
        tensor->id = plan_.owner_of(tensor->id);
        if (!plan_.is_inner(tensor->id)) continue;
      }
      sdk::Lifetime& lifetime = lifetimes[tensor->id];
      lifetime = {bytes_[tensor->id], lifetime.bytes == 0 ? now : lifetime.first, now};
    }
    schedule.launches.push_back(std::move(launch));
  }
  sdk::Arena arena = sdk::plan_arena(lifetimes);
  schedule.offsets = std::move(arena.offsets);
  schedule.scratch_bytes = arena.bytes;
  return schedule;
}

std::string about(const Node& node, std::string_view message) {
  return fmt::format("node \"{}\" ({}): {}", node.name, node.op, message);
}

}  // namespace yoke::opencl
