// Carries what is known of values through a graph.
#include "ops/propagation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <queue>
#include <utility>

#include "ops/builder.hpp"

namespace yoke {
namespace {

// More elements than this are not worth a symbol each.
constexpr int64_t kMaxRevealedElements = 1024;

// Appends the node, or its parts, inferred again. Gives the outputs that have changed.
std::vector<ValueId> infer_again(Graph& graph, const Node& node) {
  std::vector<std::pair<ValueId, Value>> before;
  for (const ValueId id : node.outputs) {
    if (id != kOmitted) before.emplace_back(id, graph.values[id]);
  }
  Builder(graph, node).add(node);
  std::vector<ValueId> changed;
  for (const auto& [id, old] : before) {
    const Value& now = graph.values[id];
    if (now.shape != old.shape || now.elements != old.elements || !now.has_type_of(old)) {
      changed.push_back(id);
    }
  }
  return changed;
}

// Returns whether symbols can meet the need.
bool give_symbols(Graph& graph, const Blocker& blocker) {
  Value& value = graph.values[blocker.value];
  if (!value.shape) return false;
  if (blocker.need == Blocker::Need::shape) {
    for (size_t axis = 0; axis < value.shape->size(); ++axis) {
      Dim& size = (*value.shape)[axis];
      if (!size.is_unknown()) continue;
      size = graph.add_symbol(blocker.value, false, axis, fmt::format("n{}", graph.symbol_count));
    }
    return true;
  }
  if (blocker.need != Blocker::Need::elements) return false;
  const int64_t count = product(value.dims()).value();
  if (count > kMaxRevealedElements) return false;
  value.elements.emplace();
  for (int64_t i = 0; i < count; ++i) {
    value.elements->push_back(
        graph.add_symbol(blocker.value, true, i, fmt::format("e{}", graph.symbol_count)));
  }
  return true;
}

// Takes each node when all that it reads has been made, in the graph's own order where it can.
class Worklist {
 public:
  explicit Worklist(Graph& graph) : graph_(graph) {
    std::deque<Node> nodes = std::exchange(graph.nodes, {});
    for (size_t i = 0; i < nodes.size(); ++i) enlist(std::move(nodes[i]), i);
  }

  std::vector<Wave> run() {
    std::vector<Wave> waves;
    do {
      while (!ready_.empty()) {
        const size_t index = ready_.top().second;
        ready_.pop();
        take(index);
      }
      waves.push_back({done_.size(), graph_.guards.size()});
    } while (unblock());
    append_the_rest();
    graph_.nodes = std::move(done_);
    return waves;
  }

 private:
  struct Entry {
    Node node;
    size_t order;     // the place of the node that it is, or is a part of
    int inferred_at;  // on `clock_`
    int waiting = 0;
    bool is_taken = false;
  };
  struct State {
    bool is_pending = false;
    int changed_at = 0;
    std::vector<size_t> readers;  // those that wait for it
  };

  State& state(ValueId value) {
    states_.resize(graph_.values.size());
    return states_[value];
  }

  void enlist(Node node, size_t order) {
    const size_t index = entries_.size();
    Entry& entry = entries_.emplace_back(Entry{std::move(node), order, clock_});
    for (const ValueId id : entry.node.inputs) {
      if (id == kOmitted || !state(id).is_pending) continue;
      state(id).readers.push_back(index);
      ++entry.waiting;
    }
    for (const ValueId id : entry.node.outputs) {
      if (id != kOmitted) state(id).is_pending = true;
    }
    if (entry.waiting == 0) ready_.emplace(order, index);
  }

  bool is_stale(const Entry& entry) {
    return std::any_of(entry.node.inputs.begin(), entry.node.inputs.end(), [&](ValueId id) {
      return id != kOmitted && state(id).changed_at > entry.inferred_at;
    });
  }

  void take(size_t index) {
    Entry& entry = entries_[index];
    if (is_stale(entry)) {
      ++clock_;
      for (const ValueId id : infer_again(graph_, entry.node)) state(id).changed_at = clock_;
      for (Node& node : std::exchange(graph_.nodes, {})) enlist(std::move(node), entry.order);
      entry.node = {};
    } else if (entry.node.blocker) {
      return blocked_.push_back(index);
    } else {
      for (const ValueId id : entry.node.outputs) {
        if (id == kOmitted) continue;
        state(id).is_pending = false;
        for (const size_t reader : std::exchange(state(id).readers, {})) {
          if (--entries_[reader].waiting == 0) ready_.emplace(entries_[reader].order, reader);
        }
      }
      done_.push_back(std::move(entry.node));
    }
    entry.is_taken = true;
  }

  void meet(const Blocker& blocker) {
    if (state(blocker.value).changed_at < clock_ && give_symbols(graph_, blocker))
      state(blocker.value).changed_at = clock_;
  }

  bool unblock() {
    ++clock_;
    for (const size_t index : blocked_) {
      const Node& node = entries_[index].node;
      meet(node.blocker.value());
      // It would wait for the other inputs' shapes next, and be inferred once more for each.
      for (const ValueId id : node.inputs) {
        if (id != kOmitted && graph_.values[id].is_tensor() && !graph_.values[id].has_known_shape())
          meet({id, Blocker::Need::shape});
      }
    }
    std::erase_if(blocked_, [&](size_t index) {
      if (!is_stale(entries_[index])) return false;
      ready_.emplace(entries_[index].order, index);
      return true;
    });
    return !ready_.empty();
  }

  void append_the_rest() {
    std::vector<Entry*> rest;
    for (Entry& entry : entries_) {
      if (!entry.is_taken) rest.push_back(&entry);
    }
    // A node's parts share its order. The first of two that are stale and chained is enlisted anew
    // after the second, so only their values tell which comes first.
    std::stable_sort(rest.begin(), rest.end(),
                     [](Entry* a, Entry* b) { return a->order < b->order; });
    while (!rest.empty()) {
      std::erase_if(rest, [&](Entry* entry) {
        const auto is_pending = [&](ValueId id) { return id != kOmitted && state(id).is_pending; };
        if (std::any_of(entry->node.inputs.begin(), entry->node.inputs.end(), is_pending))
          return false;
        for (const ValueId id : entry->node.outputs) {
          if (id != kOmitted) state(id).is_pending = false;
        }
        done_.push_back(std::move(entry->node));
        return true;
      });
    }
  }

  Graph& graph_;
  int clock_ = 0;
  std::deque<Entry> entries_;
  std::deque<State> states_;
  std::priority_queue<std::pair<size_t, size_t>, std::vector<std::pair<size_t, size_t>>,
                      std::greater<>>
      ready_;  // order and entry
  std::vector<size_t> blocked_;
  std::deque<Node> done_;
};

// Takes the nodes once each, in order.
class Sweep {
 public:
  Sweep(Graph& graph, const Resolver& resolve) : graph_(graph), resolve_(resolve) {}

  void note(const std::vector<ValueId>& changed) {
    ++clock_;
    changed_at_.resize(graph_.values.size());
    for (const ValueId id : changed) changed_at_[id] = clock_;
  }

  void take(Node& node, int inferred_at) {
    const auto is_stale = [&](ValueId id) {
      return id != kOmitted && changed_at_[id] > inferred_at;
    };
    if (std::ranges::any_of(node.inputs, is_stale)) {
      const size_t first = graph_.nodes.size();
      note(infer_again(graph_, node));
      if (!resolve_) return;
      std::vector<Node> parts(std::make_move_iterator(graph_.nodes.begin() + first),
                              std::make_move_iterator(graph_.nodes.end()));
      graph_.nodes.resize(first);
      for (const int now = clock_; Node & part : parts) take(part, now);
    } else if (const auto changed = resolve_ ? resolve_(node) : std::nullopt) {
      note(*changed);
    } else {
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  Graph& graph_;
  const Resolver& resolve_;
  int clock_ = 0;
  std::vector<int> changed_at_;
};

}  // namespace

void propagate(Graph& graph, const std::vector<ValueId>& changed, const Resolver& resolve) {
  if (changed.empty() && !resolve) return;
  Sweep sweep(graph, resolve);
  sweep.note(changed);
  for (Node& node : std::exchange(graph.nodes, {})) sweep.take(node, 0);
}

std::vector<Wave> reveal(Graph& graph) { return Worklist(graph).run(); }

}  // namespace yoke
