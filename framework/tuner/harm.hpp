// Ranks nodes by the error that a narrower type causes in them, in few measurements.
#pragma once

#include <functional>
#include <span>
#include <vector>

namespace yoke {

// The squared error with only the nodes from `begin` to `end` narrowed.
using HarmProbe = std::function<double(size_t begin, size_t end)>;

size_t most_probes(size_t nodes);

// The nodes' indices, first those that are most worth keeping exact: they do much harm for the
// `times` that narrowing would shorten. It looks no closer once the harm that it has not traced to
// single nodes is `bearable`.
std::vector<size_t> rank_by_harm(std::span<const double> times, double bearable,
                                 const HarmProbe& probe);

}  // namespace yoke
