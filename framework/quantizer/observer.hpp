// Gathers the statistics of one value, in memory that does not grow with the samples.
#pragma once

#include <array>
#include <cmath>
#include <yoke/calibration.hpp>

namespace yoke {

// Counts floats by their leading 16 bits. So a bin is under 0.8% wide at any magnitude, a mask's
// huge values cost the others no precision, and the order of the samples does not matter.
class Histogram {
 public:
  struct Bin {
    float low, high;
    uint64_t count;
  };

  void add(std::span<const float> elements);
  std::vector<Bin> bins() const;  // of finite elements, ascending, and none of them empty

 private:
  using Octave = std::array<uint64_t, 128>;
  std::vector<std::unique_ptr<Octave>> octaves_;  // by sign and exponent, made when first met
};

class Observer {
 public:
  // With an `axis`, it also observes each channel along that.
  Observer(const CalibrationOptions& options, std::optional<int> axis)
      : method_(options.method), percentile_(options.percentile), axis_(axis) {}

  void add(const Tensor& tensor);
  Statistics statistics() const;

 private:
  void add_channels(const Tensor& tensor);

  RangeMethod method_;
  double percentile_;
  std::optional<int> axis_;
  float min_ = INFINITY, max_ = -INFINITY;
  bool finite_ = true;
  Histogram histogram_;
  std::vector<double> sums_;
  std::vector<float> peaks_;
  uint64_t count_ = 0;  // of each channel's elements
};

}  // namespace yoke
