// Finds the lifetimes of buffers, and lets results take over the memory of dying inputs.
#include "scratch.hpp"

#include <map>

namespace yoke::cpu {
namespace {

// Memory for buffers that are never in use together. It is as large as the first of them.
struct Slot {
  size_t offset, bytes;
  std::map<int, int> taken;  // last step -> first step

  bool is_free(const sdk::Lifetime& lifetime) const {
    const auto next = taken.lower_bound(lifetime.first);
    return next == taken.end() || next->second > lifetime.last;
  }
};

// Writing over memory that another core has cached is several times slower than over one's own. The
// threads share every result in the same order, so buffers that succeed each other are given the
// same middle: whatever their sizes, each half then stays with the same threads.
sdk::Arena plan_for_threads(std::vector<sdk::Lifetime> lifetimes) {
  constexpr size_t kShared = 16 << 10;  // a smaller buffer is seldom written by several threads
  std::vector<std::pair<sdk::Lifetime, size_t>> large;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].bytes < kShared) continue;
    large.emplace_back(lifetimes[i], i);
    lifetimes[i].bytes = 0;
  }
  std::ranges::stable_sort(large, std::greater(), [](const auto& x) { return x.first.bytes; });

  sdk::Arena arena = sdk::plan_arena(lifetimes);
  std::vector<Slot> slots;
  for (const auto& entry : large) {
    const sdk::Lifetime& lifetime = entry.first;
    auto slot = std::ranges::find_if(slots, [&](const Slot& s) { return s.is_free(lifetime); });
    if (slot == slots.end()) {
      slot = slots.insert(slot, {arena.bytes, sdk::aligned(lifetime.bytes)});
      arena.bytes += slot->bytes;
    }
    slot->taken[lifetime.last] = lifetime.first;
    arena.offsets[entry.second] =
        slot->offset + sdk::aligned((slot->bytes - sdk::aligned(lifetime.bytes)) / 2);
  }
  return arena;
}

}  // namespace

Scratch::Scratch(const Plan& plan, const int64_t* symbols)
    : plan_(plan),
      symbols_(symbols),
      lifetimes_(plan.buffers.size()),
      homes_(plan.buffers.size(), kElsewhere) {
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const auto* tensors : {&plan.steps[step].reads, &plan.steps[step].writes}) {
      for (const Tensor& tensor : *tensors) {
        const Buffer& buffer = plan.buffers[tensor.buffer];
        sdk::Lifetime& lifetime = lifetimes_[tensor.buffer];
        if (buffer.bytes && lifetime.bytes == 0) lifetime = {buffer.bytes(symbols), step};
        if (buffer.place == Buffer::Place::scratch) homes_[tensor.buffer] = tensor.buffer;
        lifetime.last = step;
      }
    }
  }
}

bool Scratch::reads_once(const Tensor& tensor, int step) const {
  return std::ranges::count(plan_.steps[step].reads, tensor.buffer, &Tensor::buffer) == 1;
}

bool Scratch::only_feeds(const Tensor& tensor, int step) const {
  const sdk::Lifetime& lifetime = lifetimes_[tensor.buffer];
  return homes_[tensor.buffer] != kElsewhere && lifetime.first == step - 1 &&
         lifetime.last == step && reads_once(tensor, step);
}

void Scratch::merge(int first, int last) {
  for (int step = first; step < last; ++step)
    lifetimes_[plan_.steps[step].stages.out.buffer].bytes = 0;
  sdk::Lifetime& result = lifetimes_[plan_.steps[last].stages.out.buffer];
  result.first = std::min(result.first, first);
}

bool Scratch::enter(int step) {
  now_ = step;
  return std::ranges::any_of(plan_.steps[step].writes, [&](const Tensor& out) {
    return lifetimes_[out.buffer].bytes > 0 || out.late_output >= 0;
  });
}

Tensor Scratch::workspace(int64_t floats) {
  const auto buffer = static_cast<int>(lifetimes_.size());
  lifetimes_.push_back({floats * sizeof(float), now_, now_});
  homes_.push_back(buffer);
  return {buffer, YOKE_FLOAT32};
}

bool Scratch::hands_over(const Tensor& in, const Tensor& out) const {
  const int home = homes_[in.buffer] == kElsewhere ? in.buffer : homes_[in.buffer];
  return lifetimes_[home].last == now_ && lifetimes_[out.buffer].first == now_ &&
         reads_once(in, now_);
}

void Scratch::may_overwrite(const Tensor& in, const Tensor& out) {
  if (!in || in.element_bytes() != out.element_bytes()) return;
  const sdk::Lifetime& fresh = lifetimes_[out.buffer];
  if (const Buffer& from = plan_.buffers[in.buffer]; from.place == Buffer::Place::input) {
    const sdk::Value& input = plan_.graph.values[plan_.graph.inputs[from.index]];
    if (input.bytes(symbols_) == fresh.bytes) may_extend(in, out);
  }
  if (homes_[in.buffer] == kElsewhere || homes_[out.buffer] != out.buffer) return;
  sdk::Lifetime& old = lifetimes_[homes_[in.buffer]];
  if (old.bytes != fresh.bytes || !hands_over(in, out)) return;
  old.last = fresh.last;
  homes_[out.buffer] = homes_[in.buffer];
}

void Scratch::may_extend(const Tensor& in, const Tensor& out) {
  const Buffer &from = plan_.buffers[in.buffer], &to = plan_.buffers[out.buffer];
  if (from.place == Buffer::Place::input && to.place == Buffer::Place::output &&
      hands_over(in, out)) {
    heirs_.push_back({to.index, from.index});
  }
}

size_t Scratch::lay_out(std::vector<Placed>& places) const {
  std::vector<sdk::Lifetime> owned = lifetimes_;
  for (int i = 0; i < std::ssize(owned); ++i) {
    if (homes_[i] != i) owned[i].bytes = 0;
  }
  const sdk::Arena arena = plan_.threads > 1 ? plan_for_threads(owned) : sdk::plan_arena(owned);
  for (int i = 0; i < std::ssize(owned); ++i) {
    if (homes_[i] != kElsewhere) places.push_back({i, arena.offsets[homes_[i]]});
  }
  return arena.bytes;
}

}  // namespace yoke::cpu
