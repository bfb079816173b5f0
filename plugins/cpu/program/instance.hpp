// A plan bound to one set of sizes.
#pragma once

#include <yoke_sdk/plugin.hpp>

#include "memo.hpp"
#include "scratch.hpp"

namespace yoke::cpu {

class Instance final : public sdk::Instance {
 public:
  Instance(const Plan& plan, const int64_t* symbols, Memo& memo);

  size_t scratch_bytes() const override { return scratch_bytes_; }
  sdk::Progress run(const yoke_run& run) override;

 private:
  struct BoundStep {
    std::span<const Step> steps;  // several, if they are a pipeline
    std::shared_ptr<const Task> task;
  };

  std::vector<bool> steps_for(const uint8_t* wanted) const;
  std::span<const float> weights_after(const Step& step) const;
  void place_buffers(const yoke_run& run);

  const Plan& plan_;
  std::vector<BoundStep> steps_;
  std::vector<void*> buffers_;
  std::vector<int64_t> rooms_;
  std::vector<Placed> inputs_, outputs_, scratch_;
  std::vector<Heir> heirs_;
  std::vector<Shape> output_shapes_;
  size_t scratch_bytes_ = 0;
  Team team_;
};

}  // namespace yoke::cpu
