// A model compiled for a set of devices: a Session without its queue.
#pragma once

#include <yoke/session.hpp>

#include "runtime/compiler.hpp"
#include "runtime/signature.hpp"
#include "storage/fork.hpp"

namespace yoke {

// Thread-safe.
class Engine {
 public:
  Engine(const Model& model, const Options& options, Policy::Style style = Policy::Style::tuned,
         Corrections corrections = {});
  ~Engine();

  // The time-out counts from now.
  RunControl control_for(const RunOptions& options) const;
  Tensors run(const Tensors& inputs, const RunOptions& options, const RunControl& control);
  Explanation explain();

  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }
  Compiler& compiler() { return compiler_; }

 private:
  class Overrides;
  Engine(const Model::State& model, Graph graph, const Options& options, Policy::Style style,
         Corrections corrections);
  Engine(const Model::State& model, const Options& options, Policy::Style style,
         Corrections corrections);

  std::vector<ValueInfo> inputs_, outputs_;
  Signature signature_;
  Gears gears_;
  Goal goal_;
  Compiler compiler_;
  std::shared_ptr<const Routine> routine_;
  std::unique_ptr<Overrides> overrides_;
  std::shared_ptr<const Source> mapped_;  // a compiled file, if programs may run from its mapping

  BriefMutex mutex_;
  std::vector<int64_t> latest_symbols_;
  bool sizes_are_assumed_;
};

}  // namespace yoke
