// Collects a plan's steps, and tracks which values are pending, aliased or uploaded.
#include "builder.hpp"

#include <utility>

#include "context.hpp"
#include "precision.hpp"

namespace yoke::opencl {
namespace {

// Computing a pending value recurses through those before it.
constexpr int kMaxPendingChain = 32;

}  // namespace

Builder::Builder(Context& context, const Traits& traits, Graph graph, LowerPending lower_pending,
                 bool rehearses)
    : context_(context),
      traits_(traits),
      plan_{std::move(graph)},
      lower_pending_(lower_pending),
      rehearses_(rehearses),
      step_of_(plan_.graph.nodes.size(), kNoStep),
      pending_(plan_.graph.values.size()) {
  plan_.shares.resize(plan_.graph.values.size(), -1);
  plan_.weights.resize(plan_.graph.values.size());
}

void Builder::skip(const Node& node) {
  const auto index = static_cast<int>(&node - graph().nodes.data());
  step_of_[index] = index;
}

void Builder::defer(const Node& node, bool may_wait) {
  int chain = 1;
  for (const int value : node.inputs) {
    if (value >= 0) chain = std::max(chain, pending_[value] + 1);
  }
  const bool waits = may_wait && chain < kMaxPendingChain;
  for (const int value : node.outputs) {
    if (value < 0) continue;
    pending_[value] = chain;
    if (!waits || graph().values[value].output >= 0) settle(value);
  }
}

void Builder::add_step(const Node& node, const std::function<Step()>& make) {
  const int outer = std::exchange(current_step_, static_cast<int>(&node - graph().nodes.data()));
  absorb(node);
  Step step = make();
  plan_.steps.emplace_back(&node, std::move(step));
  current_step_ = outer;
}

yoke_type Builder::factor_type(const Node& node) const {
  return factors_of(traits_, graph(), node).type;
}

const Kernel* Builder::kernel(const Source& source) {
  if (const Kernel* kernel = kernel_if_it_fits(source)) return kernel;
  throw sdk::Error("the kernel " + source.entry + " exceeds the device's work-group limits",
                   YOKE_REFUSED);
}

const Kernel* Builder::kernel_if_it_fits(const Source& source) {
  static const Kernel kUnbuilt;
  if (rehearses_) return &kUnbuilt;
  const Kernel& kernel = context_.programs().kernel(source);
  return kernel.fits ? &kernel : nullptr;
}

void Builder::prepare(const std::vector<Source>& sources) {
  if (!rehearses_) context_.programs().prepare(sources);
}

void Builder::precede(const Step& step) {
  if (!rehearses_) plan_.steps.emplace_back(&graph().nodes[current_step_], step);
}

void Builder::settle(int value) {
  if (is_pending(value)) {
    store(value);
    add_step(graph().nodes[graph().values[value].producer],
             [&] { return lower_pending_(*this, value); });
  }
}

Tensor Builder::tensor(int value) {
  settle(value);
  forms_.make_plain(value);
  const int owner = plan_.owner_of(value);
  if (graph().values[owner].constant && !rehearses_) {
    plan_.weights[owner] = context_.weight(graph().values[owner]);
  }
  return {value};
}

Tensor Builder::store(int value) {
  pending_[value] = 0;
  return {value};
}

void Builder::allow_in_place(int output, int input) {
  const sdk::Value& from = graph().values[input];
  const sdk::Value& to = graph().values[output];
  if (from.input >= 0 && from.readers.size() == 1 && to.output >= 0) {
    plan_.in_place.emplace_back(to.output, from.input);
  }
}

bool Builder::alias(int value, int source) {
  settle(source);
  const int owner = plan_.owner_of(source);
  if (graph().values[value].output < 0) {
    plan_.shares[value] = owner;
  } else if (plan_.is_inner(owner)) {
    forms_.make_plain(owner);
    plan_.shares[owner] = value;  // its producer writes straight into the graph's output
  } else {
    return false;
  }
  return true;
}

bool Builder::is_ready(int value) const {
  const int producer = graph().values[value].producer;
  if (producer < 0 || is_pending(value)) return true;
  return step_of_[producer] != kNoStep && step_of_[producer] != current_step_;
}

void Builder::absorb(const Node& node) {
  int& step = step_of_[&node - graph().nodes.data()];
  if (step == kNoStep) step = current_step_;
}

}  // namespace yoke::opencl
