// Gathers the statistics of one value, and chooses its range from them.
#include "quantizer/observer.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <numeric>

namespace yoke {
namespace {

constexpr uint32_t kOctaves = 512, kSignOctave = 256, kNonFiniteOctave = 255;
constexpr uint32_t kOctaveShift = 23, kBinShift = 16;

using Bins = std::vector<Histogram::Bin>;

struct Range {
  float low, high;
};

// The first bin that does not fit in the `spare` elements.
template <class Iterator>
Histogram::Bin first_kept(Iterator bin, double spare) {
  for (; static_cast<double>(bin->count) <= spare; ++bin) spare -= static_cast<double>(bin->count);
  return *bin;
}

Range by_percentile(const Bins& bins, double percentile) {
  double total = 0;
  for (const Histogram::Bin& bin : bins) total += static_cast<double>(bin.count);
  const double spare = total * (100 - percentile) / 100;
  const Range kept{first_kept(bins.begin(), spare).low, first_kept(bins.rbegin(), spare).high};
  // Of a sparse value, such as a one-hot row, the rare elements are all that counts.
  if (std::max(-kept.low, kept.high) < FLT_MIN) return {bins.front().low, bins.back().high};
  return kept;
}

}  // namespace

void Histogram::add(std::span<const float> elements) {
  octaves_.resize(kOctaves);
  for (const float x : elements) {
    const auto bits = std::bit_cast<uint32_t>(x);
    std::unique_ptr<Octave>& octave = octaves_[bits >> kOctaveShift];
    if (!octave) octave = std::make_unique<Octave>();
    ++(*octave)[(bits >> kBinShift) % octave->size()];
  }
}

Bins Histogram::bins() const {
  Bins bins;
  for (uint32_t o = 0; o < octaves_.size(); ++o) {
    if (!octaves_[o] || o % kSignOctave == kNonFiniteOctave) continue;
    for (uint32_t b = 0; b < octaves_[o]->size(); ++b) {
      const uint64_t count = (*octaves_[o])[b];
      const uint32_t bits = o << kOctaveShift | b << kBinShift;
      const auto near = std::bit_cast<float>(bits);
      const auto far = std::bit_cast<float>(bits | ((1U << kBinShift) - 1));
      if (count > 0) bins.push_back({std::min(near, far), std::max(near, far), count});
    }
  }
  std::ranges::sort(bins, {}, &Bin::low);
  return bins;
}

void Observer::add(const Tensor& tensor) {
  float low = min_, high = max_;
  for (const float x : tensor.values<float>()) {
    if (std::isfinite(x)) {
      low = std::min(low, x);
      high = std::max(high, x);
    } else {
      finite_ = false;
    }
  }
  min_ = low;
  max_ = high;
  if (method_ == RangeMethod::percentile) histogram_.add(tensor.values<float>());
  if (axis_ && finite_ && tensor.size() > 0) add_channels(tensor);
}

void Observer::add_channels(const Tensor& tensor) {
  const Sizes& shape = tensor.shape();
  const int64_t axis = *axis_ < 0 ? *axis_ + std::ssize(shape) : *axis_;
  const size_t channels = shape.at(axis);
  const size_t run =
      std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
  sums_.resize(channels);
  peaks_.resize(channels);
  count_ += tensor.size() / channels;
  const std::span<const float> elements = tensor.values<float>();
  for (size_t i = 0, c = 0; i < elements.size(); i += run, c = c + 1 == channels ? 0 : c + 1) {
    double sum = 0;
    float peak = peaks_[c];
    for (const float x : elements.subspan(i, run)) {
      sum += x;
      peak = std::max(peak, std::abs(x));
    }
    sums_[c] += sum;
    peaks_[c] = peak;
  }
}

Statistics Observer::statistics() const {
  if (min_ > max_) return {.finite = finite_};
  Range range{min_, max_};
  if (method_ == RangeMethod::percentile) range = by_percentile(histogram_.bins(), percentile_);
  Statistics result{min_, max_, std::clamp(range.low, min_, max_),
                    std::clamp(range.high, min_, max_), finite_};
  if (!axis_ || !finite_) return result;
  result.axis = *axis_;
  result.peaks = peaks_;
  result.means.resize(sums_.size());
  std::ranges::transform(sums_, result.means.begin(),
                         [&](double sum) { return sum / static_cast<double>(count_); });
  return result;
}

}  // namespace yoke
