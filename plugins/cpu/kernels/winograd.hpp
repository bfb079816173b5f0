// Convolution by Winograd's algorithm: as few as a quarter of the multiplications, for up to four
// times the weights.
#pragma once

#include <optional>

#include "cpu.hpp"
#include "simd/squares.hpp"
#include "team.hpp"

namespace yoke::cpu {

// A thread takes a band of squares of one group through the input transform, a product for each
// point and panel, and the output transform, mostly within its own cache.
class Winograd {
 public:
  // The filter is kept as the points of a scheme or, if it is 3x3, maybe as its taps. Those are
  // transformed in every run, a slice of channels at a time, which on a small image takes no longer
  // than fetching the points.
  struct Kept {
    std::optional<Scheme> points;
  };

  // How to keep a filter for images of about this size, if the algorithm may suit it.
  static std::optional<Kept> choose(const Cpu& cpu, const Window& likely, int64_t groups,
                                    int64_t features, bool may_vary);

  Winograd(const Cpu& cpu, const Window& window, int64_t groups, int64_t features, Kept kept);

  // Whether it beats the direct form and, if it keeps points, by enough to repay their memory.
  bool pays(const Cpu& cpu) const;
  // Whether it also beats the direct form in bfloat16.
  bool beats_bf16(const Cpu& cpu) const;

  int64_t workspace_floats(int threads) const { return threads * thread_floats(); }
  void run(const Cpu& cpu, Team& team, const float* in, const float* weights,
           const Epilogue& epilogue, float* workspace) const;

 private:
  // Bands of squares, each cut into strips of panels.
  struct Cut {
    int64_t bands, strips;
  };

  Cut cut_for(const Cpu& cpu, int threads) const;
  int64_t cycles(const Cpu& cpu) const;
  int64_t direct_cycles(const Cpu& cpu) const;
  // The rows of a panel, and the floats of a square's point for some channels.
  int64_t panel_rows() const { return (keeps_taps_ ? 9 : points_ * parts_) * channels_; }
  int64_t square_stride(const Cpu& cpu, int64_t channels) const {
    return parts_ > 1 ? parts_ * channels : round_up(channels, cpu.simd.lanes);
  }
  int64_t thread_floats() const { return points_ * (input_stride_ + sum_stride_ + filter_stride_); }
  // For these three, the input, the weights and the epilogue begin at one group's. `run_piece`
  // returns false, having written nothing, if the band's inputs are not finite or have a cliff.
  bool has_cliff(const Cpu& cpu, const float* in, Range band) const;
  bool run_piece(const Cpu& cpu, const float* in, const float* weights, Range band, Range columns,
                 const Epilogue& epilogue, float* workspace) const;
  void run_directly(const Cpu& cpu, const float* in, const float* weights, Range band,
                    int64_t column, const Epilogue& epilogue) const;

  Squares squares_;
  bool keeps_taps_;
  int64_t groups_, channels_, features_;  // the last two of one group
  int64_t points_, parts_, slice_, sum_width_;
  // From one point to the next in a thread's workspace.
  int64_t input_stride_, sum_stride_, filter_stride_ = 0;
};

}  // namespace yoke::cpu
