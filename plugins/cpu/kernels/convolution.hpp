// Convolution of channels-last images, prepared for one shape.
#pragma once

#include <optional>
#include <vector>

#include "cpu.hpp"
#include "framing.hpp"
#include "packing.hpp"
#include "team.hpp"
#include "winograd.hpp"

namespace yoke::cpu {

// The weights, which ONNX stores as [features, channels of a group, taps].
struct Filter {
  int64_t groups = 1, features = 0, group_channels = 0, taps = 1;
  // How it is packed, if Winograd's algorithm may be used. With points it must be.
  std::optional<Winograd::Kept> winograd;

  // Whether it is packed by `in_turns`, for the depthwise routine.
  bool turns = false;
  // Any but float32 is for the product alone, and with groups needs whole words for each.
  Form form = Form::f32;

  bool is_depthwise() const { return turns || (groups > 1 && group_channels == 1); }
  // Whether its groups are too narrow for a product, and tile a vector.
  bool suits_turns(const Variant& simd) const {
    return groups > 1 && features == groups * group_channels && group_channels > 1 &&
           group_channels < simd.lanes && simd.lanes % group_channels == 0;
  }
  std::vector<float> in_turns(const Variant& simd, std::span<const float> weights) const;
  Packing packing() const;
};

// Depthwise and Winograd filters, and windows that are mostly padding, have routines of their own.
// Any other makes a product whose rows are the windows, read where they lie, after framing if need
// be. For a product, `z` may add a third axis, before the other two.
class Convolution {
 public:
  // What a run has besides its input.
  struct Terms {
    const float* weights;
    Epilogue epilogue;
    Offsets offsets;
  };

  // `is_plain` tells whether the epilogue will be.
  Convolution(const Cpu& cpu, const Window& window, const Filter& filter, Source source = {},
              const sdk::WindowAxis& z = {}, bool is_plain = true);

  const Filter& filter() const { return filter_; }
  int64_t workspace_floats(int threads) const;
  void run(const Cpu& cpu, Team& team, const float* in, const Terms& terms, float* workspace) const;

  // The same work line by line, on one thread: first the framing, if there is one, then the rest.
  bool has_lines() const { return !winograd_ && !tapwise_ && !repeats_channels() && !is_volume(); }
  const Framing* framing() const { return framed_ ? &frame_ : nullptr; }
  Lines lines(const Cpu& cpu) const;
  void convolve(const Cpu& cpu, const float* in, const Terms& terms, Range lines) const;

 private:
  bool is_volume() const { return frame_.depth > 1; }
  bool repeats_channels() const {
    return filter_.is_depthwise() && filter_.features > frame_.window.channels;
  }
  Product product(const Cpu& cpu, const float* in, const Terms& terms, int64_t index) const;
  void run_depthwise(const Cpu& cpu, Team& team, const float* in, const float* weights,
                     const Epilogue& epilogue, float* workspace) const;

  Filter filter_;
  Framing frame_;  // also has the sizes of an image that needs none
  bool framed_, tapwise_;
  std::vector<int64_t> runs_;
  int64_t run_length_;
  std::optional<Winograd> winograd_;
};

}  // namespace yoke::cpu
