// Follows the batch through a graph. Each value is the same for every batch, or has an axis on
// which each row's part is what that row would give alone, or else is mixed. What no rule covers is
// mixed.
#include "passes/rows.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ops/op.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

// The axis stands for [outer, batch, inner], as after heads have been merged into the batch.
struct Rows {
  int axis;
  Dim inner;
  bool operator==(const Rows&) const = default;
};

// Indices made from Range, as PyTorch writes `mask[rows, columns]`. Alone, a row's are from 0 to
// under `limit`. In a batch, those of row r are larger by r * step.
struct Indices {
  Dim step, limit;
  bool is_first_coordinate = false;  // it holds for the first position of the last axis only
};

struct Fact {
  std::optional<Rows> rows;
  std::optional<Indices> indices;
  const Node* mixer = nullptr;  // the first node that may have mixed it

  bool numbers_rows() const { return indices && indices->step != 0; }
};

std::optional<Indices> fixed_indices(const Value& value) {
  constexpr size_t kMostBytes = 1 << 20;
  if (value.type != DataType::int64) return {};
  const bool is_read = value.constant && value.constant->bytes() <= kMostBytes;
  const auto all = static_values(is_read ? value.read_elements() : value.elements.value_or(Dims()));
  if (!all || all->empty() || std::ranges::min(*all) < 0) return {};
  if (std::ranges::max(*all) > kMaxSymbol) return {};
  return Indices{0, std::ranges::max(*all) + 1};
}

class Follower {
 public:
  Follower(Graph& graph, const Dim& batch)
      : graph_(graph), batch_(batch), facts_(graph.values.size()), alone_(symbols_alone()) {
    for (const Port& input : graph.inputs) facts_[input.value].rows = Rows{0, 1};
    for (const Node& node : graph.nodes) {
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kOmitted) facts_[node.outputs[i]] = follow(node, i);
      }
    }
  }

  std::optional<std::string> doubt(const Port& output) const {
    const Fact& fact = facts_[output.value];
    const Value& value = graph_.values[output.value];
    if (fact.mixer != nullptr) {
      return fmt::format("node \"{}\" may make a row depend on the rest of its batch",
                         fact.mixer->name);
    }
    if (fact.numbers_rows())
      return fmt::format("output \"{}\" depends on a row's place in its batch", output.name);
    if (fact.rows && fact.rows->axis == 0 && value.dims()[0] == batch_) return {};
    return fmt::format("output \"{}\" is {}, whose first axis is not {}", output.name,
                       value.describe(), batch_.text());
  }

 private:
  Dims symbols_alone() const {
    Dims symbols(graph_.symbol_count, Dim::unknown());
    for (const Port& input : graph_.inputs) {
      for (const Dim& size : graph_.values[input.value].dims()) {
        if (const auto index = size.symbol_index()) symbols.at(*index) = size == batch_ ? 1 : size;
      }
    }
    return symbols;
  }

  bool varies(const Dims& dims) const {
    return std::ranges::count(symbols_in(dims), batch_.symbol_index().value()) > 0;
  }

  const Fact& fact(const Node& node, size_t input) const { return facts_[node.input(input)]; }

  // Whether the input is computed from shapes, and holds the size of the batch.
  bool is_size(const Node& node, size_t input) const {
    const auto& elements = graph_.in(node, input).elements;
    return elements && varies(*elements);
  }

  std::optional<Dim> scalar(const Node& node, size_t input) const {
    const Value& value = graph_.in(node, input);
    if (!value.elements || value.elements->size() != 1) return {};
    return value.elements->front();
  }

  // The only axis that grows with the batch, if it grows in proportion; `inner` is all of it.
  std::optional<Rows> growing_axis(const Value& value) {
    if (!value.is_tensor() || !value.has_known_shape()) return {};
    std::optional<Rows> found;
    for (int axis = 0; axis < value.rank(); ++axis) {
      const Dim& size = value.dims()[axis];
      if (!varies({size})) continue;
      if (found || size != batch_ * alone_(size)) return {};
      found = Rows{axis, alone_(size)};
    }
    return found;
  }

  Fact follow(const Node& node, size_t output) {
    if (graph_.out(node, output).elements) return {};
    bool has_batch = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kOmitted) continue;
      if (fact(node, i).mixer != nullptr) return {.mixer = fact(node, i).mixer};
      has_batch = has_batch || fact(node, i).rows || is_size(node, i);
    }
    if (op_of(node).is_random || !node.bodies.empty()) return {.mixer = &node};
    Fact result{.indices = indices_of(node)};
    if (!has_batch) return result;
    try {
      if (!node.blocker && takes_operands(node, result)) result.rows = rows_of(node, output);
    } catch (const Blocker&) {
      result.rows.reset();
    }
    return result.rows ? result : Fact{.mixer = &node};
  }

  // The batch's size may only set a shape, and a row's number only lead to that row.
  bool takes_operands(const Node& node, const Fact& result) const {
    static const std::map<std::string_view, size_t> shape_operands{
        {"Expand", 1}, {"Range", 1}, {"Reshape", 1}, {"Resize", 3}, {"Slice", 2}};
    const auto shape = shape_operands.find(node.op);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kOmitted) continue;
      if (is_size(node, i) && (shape == shape_operands.end() || shape->second != i)) return false;
      if (fact(node, i).numbers_rows() && !result.numbers_rows() && !reads_own_row(node))
        return false;
    }
    return true;
  }

  std::optional<Indices> indices_of(const Node& node) const {
    if (std::ranges::count(node.inputs, kOmitted) > 0 || node.output() == kOmitted ||
        graph_.out(node).type != DataType::int64) {
      return {};
    }
    const auto whole = [&](size_t input) {
      if (auto fixed = fixed_indices(graph_.in(node, input))) return fixed;
      const auto& indices = fact(node, input).indices;
      return indices && !indices->is_first_coordinate ? indices : std::nullopt;
    };
    if (node.op == "Range" && scalar(node, 0) == Dim(0) && scalar(node, 2) == Dim(1)) {
      const std::optional<Dim> limit = scalar(node, 1);
      if (limit == batch_) return Indices{1, 1};
      if (limit && !is_size(node, 1)) return Indices{0, *limit};
    }
    if (keeps_bytes(node) || node.op == "Expand" || node.op == "Cast") return whole(0);
    if (node.op == "Add" && whole(0) && whole(1))
      return Indices{whole(0)->step + whole(1)->step, whole(0)->limit + whole(1)->limit - 1};
    for (size_t i = 0; node.op == "Mul" && i < 2; ++i) {
      const std::optional<Dim> factor = scalar(node, 1 - i);
      if (whole(i) && factor && Dim(0).at_most(*factor))
        return Indices{whole(i)->step * *factor, (whole(i)->limit - 1) * *factor + 1};
    }
    if (node.op == "Concat" && whole(0) && joins_coordinates(node))
      return Indices{whole(0)->step, whole(0)->limit, true};
    return {};
  }

  bool joins_coordinates(const Node& node) const {
    const Value& first = graph_.in(node, 0);
    const int64_t axis = node.integer("axis");
    return first.shape && (axis == -1 || axis == first.rank() - 1) && first.dims().back() == 1 &&
           std::none_of(node.inputs.begin() + 1, node.inputs.end(),
                        [&](ValueId id) { return facts_[id].numbers_rows(); });
  }

  // Whether the node gathers along the batch, with indices that stay within their own row.
  bool reads_own_row(const Node& node) const {
    const bool is_nd = node.op == "GatherND";
    if ((!is_nd && node.op != "Gather") || node.integer(is_nd ? "batch_dims" : "axis") != 0)
      return false;
    const Fact &data = fact(node, 0), &at = fact(node, 1);
    return data.rows && at.rows && at.indices && !data.numbers_rows() &&
           at.indices->is_first_coordinate == is_nd && data.rows == Rows{0, at.indices->step} &&
           graph_.in(node, 0).dims()[0] == batch_ * data.rows->inner &&
           at.indices->limit.at_most(data.rows->inner);
  }

  std::optional<Rows> rows_of(const Node& node, size_t output) {
    const Value& result = graph_.out(node, output);
    std::optional<Rows> grown = growing_axis(result);
    if (!grown) return {};
    if (node.op == "Range") return indices_of(node) ? grown : std::nullopt;
    if (keeps_bytes(node)) return reshaped(node, *grown);

    std::optional<Dim> inner;
    for (size_t i = reads_own_row(node) ? 1 : 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kOmitted) continue;
      const Value& value = graph_.in(node, i);
      if (!value.has_known_shape()) return {};
      const std::optional<Rows>& rows = fact(node, i).rows;
      for (int axis = 0; axis < value.rank(); ++axis) {
        const bool lands = kept_axis(graph_, node, i, axis, output) == grown->axis;
        const Dim& size = value.dims()[axis];
        if (rows && rows->axis == axis) {
          if (!lands || size != result.dims()[grown->axis] || (inner && inner != rows->inner))
            return {};
          inner = rows->inner;
        } else if (lands && !(size == 1 && broadcasts(node))) {
          return {};
        }
      }
    }
    if (inner) return Rows{grown->axis, *inner};
    return node.op == "Expand" ? grown : std::nullopt;  // which gives every row the same
  }

  // As much must lie in front of the batch as before or, which is the same, behind it.
  std::optional<Rows> reshaped(const Node& node, const Rows& grown) const {
    const std::optional<Rows>& rows = fact(node, 0).rows;
    if (!rows) return {};
    const auto before = [](const Value& value, int axis) {
      return product({value.dims().begin(), value.dims().begin() + axis});
    };
    const Value& from = graph_.in(node, 0);
    if (from.dims()[rows->axis] == batch_ * rows->inner &&
        before(from, rows->axis) == before(graph_.out(node), grown.axis)) {
      return grown;
    }
    const auto after = [](const Value& value, int axis) {
      return product({value.dims().begin() + axis + 1, value.dims().end()});
    };
    const Dim stride = rows->inner * after(from, rows->axis);
    const Dim rest = after(graph_.out(node), grown.axis);
    if (grown.inner * rest == stride) return grown;
    if (rest == stride) return Rows{grown.axis, 1};
    return {};
  }

  Graph& graph_;
  Dim batch_;
  std::vector<Fact> facts_;
  Substitution<Dim> alone_;  // gives a size for a batch of one
};

std::optional<std::string> doubt_inputs(const Graph& graph) {
  if (graph.inputs.empty()) return "the model has no inputs";
  const Value& first = graph.values[graph.inputs.front().value];
  for (const Port& port : graph.inputs) {
    const Value& input = graph.values[port.value];
    const auto because = [&](std::string_view why) {
      return fmt::format("input \"{}\" is {}, {}", port.name, input.describe(), why);
    };
    if (!input.is_tensor() || !input.shape || input.rank() == 0 || input.dims()[0].is_static())
      return because("which has no first axis that varies");
    if (input.dims()[0] != first.dims()[0])
      return because(fmt::format("whose first axis is not named as that of \"{}\"", first.name));
    if (std::ranges::count(input.dims(), input.dims()[0]) > 1)
      return because("which has the batch twice");
  }
  return {};
}

}  // namespace

std::optional<std::string> why_rows_may_mix(Graph graph) {
  if (auto why = doubt_inputs(graph)) return why;
  const auto is_composite = [](const Node& node) {
    return op_of(node).decompose && op_of(node).runs == Runs::on_device && !node.blocker;
  };
  do {
    remove_unused(graph);
  } while (decompose(graph, is_composite));

  const Follower follower(graph, graph.values[graph.inputs.front().value].dims()[0]);
  for (const Port& output : graph.outputs) {
    if (auto why = follower.doubt(output)) return why;
  }
  return {};
}

}  // namespace yoke
