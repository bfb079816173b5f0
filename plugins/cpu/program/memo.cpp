// Notes what each step's binding reads and declares, and replays it.
#include "memo.hpp"

#include "scratch.hpp"

namespace yoke::cpu {

Tensor Binding::workspace(int64_t floats) const {
  if (trail_ != nullptr) trail_->is_complete = false;
  return scratch.workspace(floats);
}

void Binding::may_overwrite(const Tensor& in, const Tensor& out) const {
  if (trail_ != nullptr) trail_->offers.push_back({in, out, false});
  scratch.may_overwrite(in, out);
}

void Binding::may_extend(const Tensor& in, const Tensor& out) const {
  if (trail_ != nullptr) trail_->offers.push_back({in, out, true});
  scratch.may_extend(in, out);
}

int64_t Binding::read(int64_t symbol) const {
  if (trail_ != nullptr && std::ranges::count(trail_->sizes, symbol, &yoke_dim::symbol) == 0)
    trail_->sizes.push_back({symbol, symbols_[symbol]});
  return symbols_[symbol];
}

Shape Binding::shape(std::span<const yoke_dim> dims) const {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), [this](const yoke_dim& dim) { return size(dim); });
  return shape;
}

const int64_t* Binding::symbols() const {
  if (trail_ != nullptr) trail_->is_complete = false;
  return symbols_;
}

const int64_t* Binding::symbols_of(const sdk::Graph& graph, const sdk::Node& node) const {
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const int index : *values) {
      if (index < 0) continue;
      const sdk::Value& value = graph.values[index];
      for (const yoke_dim& dim : value.dims) size(dim);
      if (!value.elements) continue;
      for (const yoke_dim& element : *value.elements) size(element);
    }
  }
  return symbols_;
}

std::unique_ptr<Memo> Memo::Shelf::take(const Plan& plan) {
  std::unique_ptr<Memo> memo(memo_.exchange(nullptr));
  return memo ? std::move(memo) : std::make_unique<Memo>(plan);
}

std::shared_ptr<const Task> Memo::bind(int step, Binding at) {
  Entry& entry = entries_[step];
  Trail& trail = entry.trail;
  const auto holds = [&](const yoke_dim& size) { return at.size(size) == size.value; };
  if (entry.task && std::ranges::all_of(trail.sizes, holds)) {
    for (const Trail::Offer& offer : trail.offers)
      offer.extends ? at.may_extend(offer.in, offer.out) : at.may_overwrite(offer.in, offer.out);
    return entry.task;
  }
  entry.task.reset();
  trail.sizes.clear();
  trail.offers.clear();
  trail.is_complete = true;
  at.leave(trail);
  auto task = std::make_shared<const Task>(plan_.steps[step].bind(at));
  if (trail.is_complete) entry.task = task;
  return task;
}

}  // namespace yoke::cpu
