// Resolves the user's pins and `exact` on the user's own nodes, before any pass.
#include "scheduler/pins.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <unordered_map>
#include <yoke/log.hpp>

#include "formats/options.hpp"
#include "tensor/spelling.hpp"

namespace yoke {
namespace {

enum class Level { none, op, glob, name };

struct Match {
  Level level;
  std::vector<size_t> nodes;
};

// Finds the nodes that the entries of one option mean.
class Matcher {
 public:
  Matcher(const std::vector<NodeInfo>& nodes, const Options& options, std::string_view key)
      : nodes_(nodes), options_(options), key_(key) {
    for (size_t i = 0; i < nodes.size(); ++i) names_[nodes[i].name].push_back(i);
  }

  // A pattern that is a node's name means that node alone, whatever characters it holds.
  Match operator()(const std::string& pattern) const {
    if (const auto named = names_.find(pattern); named != names_.end()) {
      return {Level::name, named->second};
    }
    const bool by_op = pattern.starts_with("op:");
    Match found{by_op ? Level::op : Level::glob};
    const auto spelled = [&](const NodeInfo& node) { return by_op ? "op:" + node.op : node.name; };
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (fnmatch(pattern.c_str(), spelled(nodes_[i]).c_str(), 0) == 0) found.nodes.push_back(i);
    }
    if (!found.nodes.empty()) return found;
    std::vector<std::string> known(nodes_.size());
    std::transform(nodes_.begin(), nodes_.end(), known.begin(), spelled);
    throw ConfigError(fmt::format("{}{}: \"{}\" matches no node of the model.{}",
                                  line_of(options_, key_, pattern), key_, pattern,
                                  did_you_mean(pattern, known)));
  }

 private:
  const std::vector<NodeInfo>& nodes_;
  const Options& options_;
  std::string_view key_;
  std::unordered_map<std::string_view, std::vector<size_t>> names_;
};

// A pin on a node with bodies holds for whatever inside them has no pin of its own.
void set_devices(Graph& graph, const std::vector<int>& devices, int inherited) {
  for (Node& node : graph.nodes) {
    const int own = devices[node.origins.front()];
    node.device = own == kNoDevice ? inherited : own;
    change_bodies(node, [&](Graph& body) { set_devices(body, devices, node.device); });
  }
}

// A node that is spared takes its bodies along.
void set_precision(Graph& graph, Precision precision, const std::vector<bool>& is_spared) {
  for (Node& node : graph.nodes) {
    if (is_spared[node.origins.front()]) continue;
    node.precision = precision;
    change_bodies(node, [&](Graph& body) { set_precision(body, precision, is_spared); });
  }
}

}  // namespace

std::vector<std::string> apply_pins(Graph& graph, const std::vector<NodeInfo>& nodes,
                                    const Options& options, Machine& machine) {
  const std::vector<Pin>& pins = options.placement;
  struct Hold {
    Level level = Level::none;
    int device = kNoDevice;
    const Pin* pin = nullptr;
    const Pin* rival = nullptr;  // of the same level; a pin of a higher one settles the matter
  };
  std::vector<std::string> holders(nodes.size());
  if (pins.empty()) return holders;
  const Matcher match(nodes, options, "placement");
  std::vector<Hold> holds(nodes.size());
  for (const Pin& pin : pins) {
    const std::string line = line_of(options, "placement", pin.nodes);
    const Match found = match(pin.nodes);
    const std::optional<int> device =
        at_line(line, [&] { return machine.named(pin.device, "placement"); });
    if (!device) {
      log(LogLevel::info, fmt::format("placement: \"{}\" has no effect without the optional \"{}\"",
                                      pin.nodes, pin.device));
      continue;
    }
    for (const size_t i : found.nodes) {
      if (found.level > holds[i].level) holds[i] = {found.level, *device, &pin};
      if (found.level == holds[i].level && *device != holds[i].device) holds[i].rival = &pin;
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Hold& hold = holds[i];
    if (hold.rival != nullptr) {
      throw ConfigError(
          fmt::format(R"({}placement: "{}" puts node "{}" on {}, and "{}" puts it on {})",
                      line_of(options, "placement", hold.rival->nodes), hold.pin->nodes,
                      nodes[i].name, hold.pin->device, hold.rival->nodes, hold.rival->device));
    }
    if (hold.pin == nullptr) continue;
    holders[i] = hold.pin->nodes;
    machine.open(hold.device);
    machine[hold.device].is_pinned = true;
  }
  std::vector<int> devices(nodes.size());
  std::transform(holds.begin(), holds.end(), devices.begin(),
                 [](const Hold& h) { return h.device; });
  set_devices(graph, devices, kNoDevice);
  return holders;
}

std::vector<bool> exact_nodes(const std::vector<NodeInfo>& nodes, const Options& options) {
  std::vector<bool> is_named(nodes.size());
  if (options.exact.empty()) return is_named;
  const Matcher match(nodes, options, "exact");
  for (const std::string& pattern : options.exact) {
    for (const size_t i : match(pattern).nodes) is_named[i] = true;
  }
  return is_named;
}

void apply_precision(Graph& graph, const std::vector<NodeInfo>& nodes, const Options& options) {
  const std::vector<bool> is_spared = exact_nodes(nodes, options);
  if (options.precision != Precision::exact) set_precision(graph, options.precision, is_spared);
}

}  // namespace yoke
