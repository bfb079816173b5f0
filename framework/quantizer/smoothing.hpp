// Damps the few large channels of a product's input, which would take the codes from all others.
// The weights that they meet grow by as much. This is the idea of SmoothQuant (Xiao et al., 2022).
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

namespace yoke {

// A channel's peak becomes the geometric mean of itself and the usual peak, if that is less.
class Smoothing {
 public:
  // None unless it makes the grid at least twice as fine, since it costs a multiplication.
  static std::optional<Smoothing> of(std::span<const float> peaks) {
    if (peaks.empty()) return std::nullopt;
    const double usual = std::accumulate(peaks.begin(), peaks.end(), 0.0) / peaks.size();
    if (!(std::ranges::max(peaks) > 4 * usual)) return std::nullopt;
    Smoothing smoothing;
    smoothing.usual_ = usual;
    smoothing.factors.resize(peaks.size());
    std::ranges::transform(peaks, smoothing.factors.begin(),
                           [&](float peak) { return smoothing.factor(peak); });
    return smoothing;
  }

  // Of the damped input, given one of the input itself.
  double bound(double end) const { return end * factor(std::abs(end)); }

  std::vector<float> factors;  // by channel

 private:
  double factor(double peak) const { return peak > usual_ ? std::sqrt(usual_ / peak) : 1; }

  double usual_ = 0;
};

}  // namespace yoke
