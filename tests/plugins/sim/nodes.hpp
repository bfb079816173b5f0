// Which nodes a simulated device takes, and how long they take it.
#pragma once

#include "settings.hpp"

namespace yoke::sim {

// Refusals and groups. The times stay 0: the host has to find them out.
std::vector<sdk::Answer> judge(const Settings& settings, const sdk::Graph& graph);

// For each node, the longer of its arithmetic and its traffic; 0 if it is fused or a view.
std::vector<double> microseconds(const Settings& settings, const sdk::Graph& graph,
                                 const int64_t* symbols);

// How long that many bytes or operations take at a rate in billions a second.
inline double microseconds_at(double rate, double amount) {
  return rate > 0 ? amount / rate / 1e3 : 0;
}

bool fits(const std::string& glob, const std::string& text);

// The type of a product's factors, if that is narrower than float32; else 0.
yoke_type computes_in(const Settings& settings, const sdk::Graph& graph, const sdk::Node& node);

}  // namespace yoke::sim
