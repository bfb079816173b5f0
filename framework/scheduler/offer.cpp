// Asks a device which nodes it takes, whole or as all of their parts.
#include "scheduler/offer.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace yoke {
namespace {

// It tells the node from all others.
ValueId any_output(const Node& node) { return std::ranges::max(node.outputs); }

// One answer for each node of the graph; those that are not `mine` count as accepted.
std::vector<Answer> query(const Device& device, const Graph& graph, const Sizing& sizing,
                          const std::function<bool(const Node&)>& mine) {
  std::vector<size_t> asked;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (mine(graph.nodes[i])) asked.push_back(i);
  }
  std::vector<Answer> given = device.query(graph, asked, sizing);
  std::vector<Answer> answers(graph.nodes.size());
  for (size_t i = 0; i < asked.size(); ++i) answers[asked[i]] = std::move(given[i]);
  return answers;
}

// Gives the answers to what is left.
std::vector<Answer> decompose_refused(Graph& graph, const Device& device, const Sizing& sizing,
                                      const std::function<bool(const Node&)>& mine) {
  for (;;) {
    std::vector<Answer> answers = query(device, graph, sizing, mine);
    std::set<ValueId> refused;
    for (size_t i = 0; i < answers.size(); ++i) {
      if (!answers[i].refusal.empty()) refused.insert(any_output(graph.nodes[i]));
    }
    if (!decompose(graph, [&](const Node& node) { return refused.contains(any_output(node)); }))
      return answers;
  }
}

void offer_parts(const Device& device, const Graph& graph, const Sizing& sizing, Offer& offer) {
  Graph& parts = offer.parts = {.values = graph.values, .symbol_count = graph.symbol_count};
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!offer.in_parts[i]) continue;
    parts.nodes.emplace_back(graph.nodes[i]).origins = {static_cast<int>(i)};
    for (const ValueId id : graph.nodes[i].outputs) {
      if (id != kOmitted) parts.outputs.push_back({"", id});
    }
  }
  offer.part_answers = decompose_refused(parts, device, sizing, [](const Node&) { return true; });
  for (size_t i = 0; i < parts.nodes.size(); ++i) {
    const int whole = parts.nodes[i].origins.front();
    const std::string& refusal = offer.part_answers[i].refusal;
    if (refusal.empty() || !offer.in_parts[whole]) continue;
    offer.in_parts[whole] = false;
    if (parts.nodes[i].op != graph.nodes[whole].op) {
      offer.answers[whole].refusal +=
          refusal.find(parts.nodes[i].op) != std::string::npos
              ? ", and for its parts " + refusal
              : fmt::format(", and for its part {}: {}", parts.nodes[i].op, refusal);
    }
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (offer.in_parts[i]) offer.answers[i] = {};
  }
  for (size_t i = 0; i < parts.nodes.size(); ++i) {
    const int whole = parts.nodes[i].origins.front();
    if (!offer.in_parts[whole]) continue;
    const Answer& part = offer.part_answers[i];
    if (part.computes_in != DataType::undefined)
      offer.answers[whole].computes_in = part.computes_in;
    if (!part.remark.empty()) offer.answers[whole].remark = part.remark;
  }
}

}  // namespace

Offer ask(const Device& device, const Graph& graph, const Sizing& sizing,
          const std::function<std::string(const Node&)>& objection) {
  Offer offer{query(device, graph, sizing, [&](const Node& n) { return objection(n).empty(); }),
              std::vector<bool>(graph.nodes.size())};
  offer.sizes = sizing.likely;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    std::string& refusal = offer.answers[i].refusal;
    offer.in_parts[i] = !refusal.empty() && has_parts(graph, graph.nodes[i]);
    if (refusal.empty()) refusal = objection(graph.nodes[i]);
  }
  if (std::ranges::count(offer.in_parts, true) > 0) offer_parts(device, graph, sizing, offer);
  return offer;
}

void take_apart(Graph& graph, const Device& device, const Sizing& sizing,
                const std::function<bool(const Node&)>& mine) {
  decompose_refused(graph, device, sizing, mine);
}

}  // namespace yoke
