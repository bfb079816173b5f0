// Makes a graph of 16-bit floats one of float32, so that every rewrite and every fused kernel
// serves both. A value may then exist in two forms, each made when a node first needs it.
#include "passes/widen.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/derived.hpp"
#include "ops/op.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

bool is_narrow(const Value& value) {
  return value.type == DataType::float16 || value.type == DataType::bfloat16;
}

bool is_op(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

// Its result is a part of its first input, and often a small one.
bool selects(const Node& node) {
  return is_op(node, {"Gather", "GatherElements", "GatherND", "Slice"});
}

bool moves(const Node& node) {
  return selects(node) || keeps_bytes(node) ||
         is_op(node, {"Concat", "Expand", "Pad", "ScatterElements", "ScatterND", "Split",
                      "Transpose", "Where"});
}

// Its result jumps where an input crosses a bound, so it must see that input rounded. This is also
// how IsInf still sees an overflow.
bool decides(const Node& node) {
  return is_op(node, {"Cast", "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "IsInf",
                      "Less", "LessOrEqual", "Mod", "NonZero", "Round", "Sign", "Unique"});
}

// What the user allows, and the type itself.
Precision allowing(Precision allowed, DataType type) {
  const Precision own = type == DataType::float16 ? Precision::fp16 : Precision::bf16;
  return allowed == Precision::exact || allowed == own ? own : Precision::half;
}

// For each value, whether it reaches one of the `ends` by being moved alone.
std::vector<bool> leading_to(const Graph& graph, const std::vector<ValueId>& ends) {
  std::vector<bool> leads(graph.values.size());
  for (const ValueId id : ends) leads[id] = true;
  const auto does_lead = [&](ValueId id) { return id != kOmitted && leads[id]; };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, does_lead) || !moves(*node)) continue;
    for (const ValueId id : node->inputs) {
      if (id != kOmitted) leads[id] = true;
    }
  }
  return leads;
}

std::vector<bool> leading_out(const Graph& graph) {
  std::vector<ValueId> ends(graph.outputs.size());
  std::ranges::transform(graph.outputs, ends.begin(), &Port::value);
  return leading_to(graph, ends);
}

// Converters put a Cast to float32 before an operator that lacks the narrow type. A cast between
// floats decides nothing more.
std::vector<bool> leading_to_decisions(const Graph& graph) {
  std::vector<ValueId> ends;
  for (const Node& node : graph.nodes) {
    if (decides(node) && (node.op != "Cast" || !is_floating(graph.out(node).type)))
      std::ranges::copy(node.inputs, std::back_inserter(ends));
  }
  return leading_to(graph, ends);
}

class Widener {
 public:
  explicit Widener(Graph& graph)
      : graph_(graph),
        leads_out_(leading_out(graph)),
        is_decisive_(leading_to_decisions(graph)),
        forms_(graph.values.size()) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) take(std::move(node));
    for (const Port& output : graph_.outputs) need_narrow(output.value);
    remove_unused(graph_);
  }

 private:
  // Of a value of the given graph, which itself is the narrow form.
  struct Forms {
    ValueId wide = kOmitted;
    const Node* maker = nullptr;  // of the wide form, if that comes first
    bool is_rounded = false;      // whether the narrow form has been made of it
  };

  bool is_narrow_id(ValueId id) const { return id != kOmitted && is_narrow(graph_.values[id]); }
  bool is_stored_narrow(ValueId id) const { return is_narrow_id(id) && !forms_[id].maker; }

  void take(Node node) {
    if (selects(node) && tables_.contains(node.inputs[0])) return select_first(node);
    const auto is_one = [&](ValueId id) { return is_narrow_id(id); };
    if (std::ranges::none_of(node.inputs, is_one) && std::ranges::none_of(node.outputs, is_one)) {
      graph_.nodes.push_back(std::move(node));
      return;
    }
    allow_own_type(node);
    if (node.op == "Cast" && is_narrow_id(node.inputs[0])) {
      const Value& from = graph_.in(node, 0);
      const DataType to = graph_.out(node).type;
      if (to == DataType::float32 && from.constant) return widen_weights(node);
      if (to == DataType::float32 ? !is_decisive_[node.output()] : to == from.type) {
        node.op = "Identity";
        node.attributes.clear();
        if (to == DataType::float32) return widen(std::move(node));
      }
    }
    if (!stays_narrow(node)) return widen(std::move(node));
    for (const ValueId id : node.inputs) need_narrow(id);
    graph_.nodes.push_back(std::move(node));
  }

  // Not where the type is only that of a parameter, such as a float32 normalisation's weights.
  void allow_own_type(Node& node) const {
    const auto first_float = [&](const std::vector<ValueId>& ids) -> const Value* {
      const bool has_one =
          !ids.empty() && ids[0] != kOmitted && is_floating(graph_.values[ids[0]].type);
      return has_one ? &graph_.values[ids[0]] : nullptr;
    };
    const auto is_wider = [&](const Value* x) { return x != nullptr && size_of(x->type) > 2; };
    const Value *in = first_float(node.inputs), *out = first_float(node.outputs);
    if (node.op != "Cast" && (is_wider(in) || is_wider(out))) return;
    for (const Value* value : {in, out}) {
      if (value != nullptr && is_narrow(*value))
        node.precision = allowing(node.precision, value->type);
    }
  }

  bool stays_narrow(const Node& node) const {
    if (node.op == "DequantizeLinear") return false;
    // Nothing in a stage can read a value whose size its own node decides.
    const auto is_late = [&](ValueId id) {
      return is_narrow_id(id) && !graph_.values[id].has_known_shape();
    };
    if (op_of(node).keeps_types || decides(node) || std::ranges::any_of(node.outputs, is_late))
      return true;
    if (selects(node) && is_stored_narrow(node.inputs[0])) return true;
    // Such as a cache that the node extends, which a device can then do in place.
    const auto leads_out = [&](ValueId id) { return id != kOmitted && leads_out_[id]; };
    return moves(node) && std::ranges::any_of(node.outputs, leads_out) &&
           std::ranges::any_of(node.inputs, [&](ValueId id) { return is_stored_narrow(id); });
  }

  void widen(Node node) {
    for (ValueId& id : node.inputs) id = is_narrow_id(id) ? wide_form(id, node) : id;
    Node& made = graph_.nodes.emplace_back(std::move(node));
    for (ValueId& id : made.outputs) {
      if (!is_narrow_id(id)) continue;
      Forms& forms = forms_[id];
      forms = {add_wide_twin(id), &made};
      id = forms.wide;
    }
    if (made.op == "DequantizeLinear" && made.integer("output_dtype") != 0)
      made.attributes["output_dtype"] = static_cast<int64_t>(DataType::float32);
  }

  // The model's own Cast of a weight to float32.
  void widen_weights(const Node& cast) {
    graph_.values[cast.output()].constant = graph_.values[wide_form(cast.inputs[0], cast)].constant;
    tables_[cast.output()] = cast.inputs[0];
    graph_.retire(cast, Fate::folded);
  }

  void select_first(const Node& node) {
    Builder b(graph_, node);
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = tables_.at(inputs[0]);
    const ValueId part = b.emit(node.op, std::move(inputs), node.attributes);
    b.give(node.output(), b.cast(part, DataType::float32));
  }

  ValueId add_wide_twin(ValueId id) {
    const Value& narrow = graph_.values[id];
    return graph_.add({narrow.name + "#wide", DataType::float32, narrow.shape});
  }

  void add_cast(ValueId from, ValueId to, const Node& model) {
    const auto type = static_cast<int64_t>(graph_.values[to].type);
    Builder(graph_, model)
        .add({.op = "Cast", .inputs = {from}, .outputs = {to}, .attributes = {{"to", type}}});
  }

  ValueId wide_form(ValueId id, const Node& reader) {
    ValueId& wide = forms_[id].wide;
    if (wide != kOmitted) return wide;
    if (graph_.values[id].constant) return wide = graph_.add(widened(graph_.values[id]));
    wide = add_wide_twin(id);
    add_cast(id, wide, reader);
    return wide;
  }

  void need_narrow(ValueId id) {
    if (!is_narrow_id(id) || forms_[id].maker == nullptr) return;
    if (!std::exchange(forms_[id].is_rounded, true))
      add_cast(forms_[id].wide, id, *forms_[id].maker);
  }

  Graph& graph_;
  const std::vector<bool> leads_out_, is_decisive_;
  std::vector<Forms> forms_;
  std::unordered_map<ValueId, ValueId> tables_;  // the narrow weight behind each cast one
};

}  // namespace

void widen_floats(Graph& graph) {
  if (std::ranges::none_of(graph.values, is_narrow)) return;
  Widener(graph).run();
  rewrite(graph, {leave_transpose_to_packing});
}

}  // namespace yoke
