// Rounding errors are nearly independent, so their squares add up, and a stretch of nodes does
// about the harm of its members. The most harmful stretch is halved again and again, which finds
// each culprit among n nodes in 2 log n probes.
#include "tuner/harm.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace yoke {
namespace {

struct Stretch {
  size_t begin, end;
  double harm;

  size_t size() const { return end - begin; }
};

}  // namespace

size_t most_probes(size_t nodes) {
  constexpr size_t kForEachDoubling = 8;
  return kForEachDoubling * std::bit_width(nodes);
}

std::vector<size_t> rank_by_harm(std::span<const double> times, double bearable,
                                 const HarmProbe& probe) {
  constexpr size_t kOneByOne = 16, kFirstStretches = 8;
  const size_t count = times.size();
  std::vector<Stretch> stretches;
  size_t probes = 0;
  const auto measure = [&](size_t begin, size_t end) {
    stretches.push_back({begin, end, probe(begin, end)});
    ++probes;
  };
  const size_t first = count <= kOneByOne ? count : kFirstStretches;
  for (size_t i = 0; i < first; ++i) measure(i * count / first, (i + 1) * count / first);

  const auto untraced = [](const Stretch& s) { return s.size() > 1 ? s.harm : 0; };
  while (probes + 2 <= most_probes(count)) {
    double left = 0;
    for (const Stretch& stretch : stretches) left += untraced(stretch);
    if (left <= bearable) break;
    const auto worst = std::ranges::max_element(stretches, {}, untraced);
    const Stretch whole = *worst;
    stretches.erase(worst);
    measure(whole.begin, std::midpoint(whole.begin, whole.end));
    measure(std::midpoint(whole.begin, whole.end), whole.end);
  }

  // The mean time keeps a node from coming first merely because it is tiny.
  const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(count);
  std::vector<double> worth(count);
  for (const Stretch& stretch : stretches) {
    for (size_t i = stretch.begin; i < stretch.end; ++i)
      worth[i] = stretch.harm / static_cast<double>(stretch.size()) / (1 + times[i] / mean);
  }
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return worth[i]; });
  return order;
}

}  // namespace yoke
