// What an operator may ask for while a graph is compiled: kernels, tensors and fusions.
#pragma once

#include "forms.hpp"
#include "kernel.hpp"
#include "plan.hpp"

namespace yoke::opencl {

class Context;

class Builder {
 public:
  // Makes the step that stores a pending value.
  using LowerPending = Step (*)(Builder&, int value);
  static constexpr int kNoStep = -1;

  // In a rehearsal nothing may be built, read in bulk or uploaded, and no step can be bound.
  Builder(Context& context, const Traits& traits, Graph graph, LowerPending lower_pending,
          bool rehearses);

  // The next five are for compiler.cpp, and the rest for operators.
  Plan& plan() { return plan_; }
  // A step goes by the index of the node that it was made for.
  const std::vector<int>& steps_by_node() const { return step_of_; }
  void add_step(const Node& node, const std::function<Step()>& make);
  // Leaves the node's outputs pending or, if they cannot wait, gives each a step.
  void defer(const Node& node, bool may_wait);
  void skip(const Node& node);

  const Graph& graph() const { return plan_.graph; }
  const Traits& traits() const { return traits_; }
  // See precision.hpp.
  yoke_type factor_type(const Node& node) const;

  // Throws if the kernel does not fit the device.
  const Kernel* kernel(const Source& source);
  // Null if it does not.
  const Kernel* kernel_if_it_fits(const Source& source);
  // Builds several side by side, ahead of the calls that ask for them.
  void prepare(const std::vector<Source>& sources);

  // For kernels that know other forms of a value than the model's own.
  Forms& forms() { return forms_; }
  // Adds work that must come before the current step.
  void precede(const Step& step);
  // Gives a pending value its step, and leaves it in whatever form it has.
  void settle(int value);
  bool rehearses() const { return rehearses_; }

  // Declares that a kernel uses a value. That is what uploads a constant, and what gives a
  // pending value a step of its own, ahead of the current one.
  Tensor tensor(int value);
  Tensor input(const Node& node, size_t i) { return tensor(node.input(i)); }
  Tensor output(const Node& node, size_t i = 0) { return tensor(node.output(i)); }

  // Lets `value` be the bytes of `source`. Fails if the host gives each a place of its own.
  bool alias(int value, int source);

  // Whether the current step may ask for `value`.
  bool is_ready(int value) const;
  // Whether `value` has been left for a reader to compute on the fly. See ops/fusion.hpp.
  bool is_pending(int value) const { return pending_[value] > 0; }
  // Declares that the current step does another node's work too.
  void absorb(const Node& node);
  // Declares that the current step stores a pending value.
  Tensor store(int value);
  // Lets a node's output lie where its input does, if the caller gives that up.
  void allow_in_place(int output, int input);

 private:
  Context& context_;
  Traits traits_;
  Plan plan_;
  Forms forms_{*this, context_, plan_};
  LowerPending lower_pending_;
  bool rehearses_;
  std::vector<int> step_of_;  // for each node
  int current_step_ = kNoStep;
  std::vector<int> pending_;  // for each value, the longest chain of pending ones that it ends
};

}  // namespace yoke::opencl
