// If, Loop, Scan and SequenceMap, whose shapes are inferred by entering their bodies.
#include <fmt/core.h>

#include <algorithm>

#include "ops/bodies.hpp"
#include "ops/builder.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "ops/propagation.hpp"

namespace yoke {
namespace {

[[noreturn]] void fail(const Node& node, const std::string& rule) {
  throw ModelError(broken_rule(node.name, node.op, {}, rule));
}

const Graph& body_of(const Node& node, const std::string& name) {
  const auto found = node.bodies.find(name);
  if (found == node.bodies.end()) fail(node, "attribute \"" + name + "\" is missing");
  return *found->second;
}

size_t own_inputs(const Node& node) { return node.inputs.size() - node.captures; }

// Inferring a node may enter its body several times, and an inner body several times for each of
// those, which grows exponentially with depth. So while any Descent lives, what a body gave for the
// same inputs is recalled, and the other entries are counted.
class Descent {
 public:
  Descent() { ++depth_; }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() {
    if (--depth_ == 0) visits_.clear();
  }

  // No ModelError, which an enclosing If would put off until its branch is taken.
  static void enter(const Node& node, const std::string& name) {
    constexpr int kMaxEntries = 4096;
    if (++visits_[node.bodies.at(name)].entries <= kMaxEntries) return;
    const std::string rule = fmt::format(
        "the shapes in {} do not settle within the limit of {} rounds", name, kMaxEntries);
    throw Error(broken_rule(node.name, node.op, {}, rule));
  }

  struct Outcome {
    std::vector<Value> inputs, outputs;  // in the body's own symbols
  };
  static std::vector<Outcome>& outcomes(const Node& node, const std::string& name) {
    return visits_[node.bodies.at(name)].outcomes;
  }

 private:
  struct Visits {
    int entries;
    std::vector<Outcome> outcomes;
  };
  static inline thread_local int depth_ = 0;
  static inline thread_local std::map<std::shared_ptr<const Graph>, Visits> visits_;
};

// Sets only the body's inputs. `arguments` are its own; the captured values follow them.
Fitted with_inputs(const Graph& outer, const Node& node, const std::string& name,
                   std::vector<Value> arguments) {
  Fitted fitted{body_of(node, name)};
  Graph& body = fitted.graph;
  if (body.inputs.size() != arguments.size() + node.captures) {
    fail(node, fmt::format("{} must have {} inputs", name, arguments.size()));
  }
  for (size_t i = own_inputs(node); i < node.inputs.size(); ++i)
    arguments.push_back(outer.in(node, i));

  std::map<Dim, Dim> inner;
  const auto bring_in = [&](ValueId id, std::optional<Dims>& dims, bool is_element) {
    for (size_t i = 0; dims && i < dims->size(); ++i) {
      Dim& dim = (*dims)[i];
      if (dim.is_static()) continue;
      if (dim.is_unknown() || !inner.contains(dim)) {
        fitted.meanings.push_back(dim);
        inner[dim] = body.add_symbol(id, is_element, i, dim.text());
      }
      dim = inner[dim];
    }
  };
  std::vector<ValueId> ids;
  for (size_t i = 0; i < arguments.size(); ++i) {
    Value& input = body.values[ids.emplace_back(body.inputs[i].value)];
    if (arguments[i].type != input.type) {
      fail(node, fmt::format("input \"{}\" of {} is {}, but is given {}", input.name, name,
                             input.describe(), arguments[i].describe()));
    }
    arguments[i].name = input.name;
    arguments[i].container = input.container;  // a value may be given where an optional is declared
    input = std::move(arguments[i]);
    if (input.is_tensor()) {
      bring_in(ids[i], input.shape, false);
    } else {
      input.constant.reset();
      input.elements.reset();
    }
  }
  // Sizes first, so that an element that equals one shares its symbol, which cannot be negative.
  for (const ValueId id : ids) {
    Value& input = body.values[id];
    bring_in(id, input.elements, true);
    if (input.is_tensor() || !input.shape) continue;
    for (Dim& size : *input.shape) {
      if (!size.is_static())
        size = !size.is_unknown() && inner.contains(size) ? inner[size] : Dim::unknown();
    }
  }
  return fitted;
}

void infer_nodes(Graph& body, const Node& node, const std::string& name) {
  Descent::enter(node, name);
  std::vector<ValueId> inputs(body.inputs.size());
  std::ranges::transform(body.inputs, inputs.begin(), &Port::value);
  inside_body(name, node, [&] { propagate(body, inputs); });
}

std::vector<Value> values_at(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<Value> values(ports.size());
  std::ranges::transform(ports, values.begin(),
                         [&](const Port& port) { return graph.values[port.value]; });
  return values;
}

bool is_alike(const Value& a, const Value& b) {
  return a.has_type_of(b) && a.shape == b.shape && a.elements == b.elements &&
         a.constant == b.constant;
}

std::vector<Value> outputs_of(Graph& body, const Node& node, const std::string& name) {
  std::vector<Value> inputs = values_at(body, body.inputs);
  for (const Descent::Outcome& known : Descent::outcomes(node, name)) {
    if (std::ranges::equal(known.inputs, inputs, is_alike)) return known.outputs;
  }
  infer_nodes(body, node, name);
  inside_body(name, node, [&] { reveal(body); });
  std::vector<Value> outputs = values_at(body, body.outputs);
  for (Value& output : outputs) output = output.form();
  Descent::outcomes(node, name).push_back({std::move(inputs), outputs});
  return outputs;
}

// The body's outputs in the enclosing graph's terms.
std::vector<Value> results_of(const Graph& outer, const Node& node, const std::string& name,
                              std::vector<Value> arguments) {
  Fitted fitted = with_inputs(outer, node, name, std::move(arguments));
  Substitution<Dim> take_out([&](int symbol) {
    return symbol >= 0 && symbol < std::ssize(fitted.meanings) ? fitted.meanings[symbol]
                                                               : Dim::unknown();
  });
  std::vector<Value> results = outputs_of(fitted.graph, node, name);
  for (Value& result : results) {
    if (result.shape) result.shape = take_out(*result.shape);
  }
  return results;
}

// An optional is its content whenever it has one, so either may stand for the other.
Value joined(const Node& node, Value a, const Value& b, std::string_view what) {
  using enum Container;
  const auto content = [](Container c) {
    return c == optional ? tensor : c == optional_sequence ? sequence : c;
  };
  if (a.type != b.type || content(a.container) != content(b.container)) {
    fail(node,
         fmt::format("{} must have one type, but is {} and {}", what, a.describe(), b.describe()));
  }
  a.container = std::max(a.container, b.container);
  a.shape = join(a.shape, b.shape);
  return a;
}

// Widens the `count` carried arguments from `first` on, until the body gives back what it takes.
// Each round loses a size or a rank, so it ends.
std::vector<Value> widen(const Graph& outer, const Node& node, std::vector<Value>& arguments,
                         size_t first, size_t first_result, size_t count) {
  for (;;) {
    std::vector<Value> results = results_of(outer, node, "body", arguments);
    if (results.size() < first_result + count) fail(node, "the body has too few outputs");
    bool widened = false;
    for (size_t i = 0; i < count; ++i) {
      Value& carried = arguments[first + i];
      const auto shape =
          joined(node, carried, results[first_result + i], fmt::format("carried value {}", i))
              .shape;
      widened |= shape != carried.shape;
      results[first_result + i].shape = carried.shape = shape;
    }
    if (!widened) return results;
  }
}

struct Iteration {
  std::vector<Value> arguments, results;
};

Iteration iterate_loop(const Graph& outer, const Node& node) {
  const Graph& body = body_of(node, "body");
  if (body.inputs.size() < 2 + node.captures)
    fail(node, "the body needs a counter and a condition");
  Iteration iteration;
  for (const size_t i : {0, 1}) {
    // Each is a scalar, or a vector of one element if the body declares it so.
    const auto& declared = body.values[body.inputs[i].value].shape;
    iteration.arguments.push_back(
        {.type = i == 0 ? DataType::int64 : DataType::boolean, .shape = declared.value_or(Dims{})});
  }
  for (size_t i = 2; i < own_inputs(node); ++i) {
    if (node.inputs[i] == kOmitted) fail(node, fmt::format("input {} is missing", i));
    iteration.arguments.push_back(outer.in(node, i).form());
  }
  iteration.results = widen(outer, node, iteration.arguments, 2, 1, iteration.arguments.size() - 2);
  return iteration;
}

// Entry `i` of a list of axes that may be omitted, counted from the front.
size_t listed_axis(const Node& node, std::string_view key, size_t i, int rank) {
  const Ints& axes = node.get<Ints>(key);
  const int64_t axis = i < axes.size() ? axes[i] : 0;
  if (axis < -rank || axis >= rank) fail(node, fmt::format("an axis of {} is out of range", key));
  return axis < 0 ? axis + rank : axis;
}

Iteration iterate_scan(const Graph& outer, const Node& node) {
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > static_cast<int64_t>(own_inputs(node))) {
    fail(node, "num_scan_inputs must count the last of the inputs");
  }
  const size_t states = own_inputs(node) - scanned;
  Iteration iteration;
  for (size_t i = 0; i < own_inputs(node); ++i) {
    Value& argument = iteration.arguments.emplace_back(outer.in(node, i).form());
    if (!argument.is_tensor()) fail(node, "expected tensors");
    if (i < states || !argument.shape) continue;
    argument.shape->erase(argument.shape->begin() +
                          listed_axis(node, "scan_input_axes", i - states, argument.rank()));
  }
  iteration.results = widen(outer, node, iteration.arguments, 0, 0, states);
  return iteration;
}

std::vector<Value> mapped_arguments(const Graph& outer, const Node& node) {
  std::vector<Value> arguments;
  for (size_t i = 0; i < own_inputs(node); ++i) arguments.push_back(outer.in(node, i).form());
  return arguments;
}

void give_results(Inference& op, const std::vector<Value>& results) {
  op.check(results.size() >= op.node.outputs.size(), "it has more outputs than its body");
  for (size_t i = 0; i < op.node.outputs.size(); ++i) op.set_form(results[i], i);
}

void expect_tensor(const Inference& op, const Value& value, std::string_view what) {
  op.check(value.is_tensor(), fmt::format("{} must be a tensor", what));
}

// A branch need not fit shapes with which it is never taken. If only one fits, it alone gives the
// results, and the other's error waits in an attribute for a run that does take it.
void infer_if(Inference& op) {
  expect_tensor(op, op.value(0), "the condition");
  op.expect(0, Types::bools);
  std::vector<std::vector<Value>> branches;
  for (const std::string name : {"then_branch", "else_branch"}) {
    const Graph& body = body_of(op.node, name);
    op.check(body.inputs.size() == op.node.captures, name + " must have no inputs");
    op.node.attributes.erase(name + "_error");
    try {
      branches.push_back(results_of(op.graph, op.node, name, {}));
    } catch (const ModelError& error) {
      if (name == "else_branch" && branches.empty()) throw;
      op.node.attributes[name + "_error"] = std::string(error.what());
    }
  }
  std::vector<Value> results = branches.front();
  const std::vector<Value>& others = branches.back();
  op.check(results.size() == others.size(), "both branches must have as many outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = joined(op.node, results[i], others[i], fmt::format("output {}", i));
  }
  give_results(op, results);
}

// A condition that is known before the run leaves only its branch; the other need not even fit.
void take_known_branch(Builder& b, const Node& node) {
  const Value& condition = b[node.inputs[0]];
  if (condition.type != DataType::boolean || own_inputs(node) != 1)
    b.fail("the one input must be a bool");
  const Ints flags = fixed_ints(b.graph, node.inputs[0]);
  if (flags.size() != 1) b.fail("the condition must have one element");
  const std::string name = flags[0] != 0 ? "then_branch" : "else_branch";
  const std::vector<ValueId> results = inside_body(name, node, [&] {
    return b.splice(body_of(node, name), {node.inputs.begin() + 1, node.inputs.end()});
  });
  if (results.size() < node.outputs.size()) b.fail("it has more outputs than its body");
  for (size_t i = 0; i < node.outputs.size(); ++i) b.give(node.outputs[i], results[i]);
  b.graph.retire(node, Fate::folded);
}

void infer_loop(Inference& op) {
  auto [arguments, results] = iterate_loop(op.graph, op.node);
  for (size_t i = 0; i < std::min<size_t>(2, own_inputs(op.node)); ++i) {
    op.check(!op.has(i) || op.value(i).has_type_of(arguments[i]),
             "the trip count must be an int64, and the condition a bool");
  }
  op.check(results[0].has_type_of(arguments[1]), "the body's first output must be a bool");
  results.erase(results.begin());
  for (size_t i = arguments.size() - 2; i < results.size(); ++i) {
    expect_tensor(op, results[i], "a scan output");
    if (results[i].shape) results[i].shape->insert(results[i].shape->begin(), Dim::unknown());
  }
  give_results(op, results);
}

void infer_scan(Inference& op) {
  auto [arguments, results] = iterate_scan(op.graph, op.node);
  const size_t states = arguments.size() - op.node.integer("num_scan_inputs");
  const Value& first = op.value(states);
  const Dim length = first.shape
                         ? first.dims()[listed_axis(op.node, "scan_input_axes", 0, first.rank())]
                         : Dim::unknown();
  for (size_t i = states; i < results.size(); ++i) {
    expect_tensor(op, results[i], "a scan output");
    if (!results[i].shape) continue;
    const size_t axis = listed_axis(op.node, "scan_output_axes", i - states, results[i].rank() + 1);
    results[i].shape->insert(results[i].shape->begin() + axis, length);
  }
  give_results(op, results);
}

// In opset 8, everything has a batch axis in front: that is a Scan of today's inside one over the
// batch.
void upgrade_scan(Builder& b, Node node, int opset) {
  if (opset >= 9) return b.add(std::move(node));
  if (node.inputs.empty() || node.inputs[0] != kOmitted) b.fail("sequence_lens is not supported");
  node.inputs.erase(node.inputs.begin());
  if (auto directions = b.take<Ints>(node, "directions"))
    node.attributes["scan_input_directions"] = *directions;
  complete(node, op_of(node));

  Graph item;
  Node inner = node;
  for (ValueId& id : inner.inputs) {
    id = item.add({.name = b[id].name, .type = b[id].type, .container = b[id].container});
    item.inputs.push_back({item.values[id].name, id});
  }
  for (ValueId& id : inner.outputs) item.outputs.push_back({"", id = item.add({})});
  Builder(item, inner).add(inner);
  node.attributes = {{"num_scan_inputs", static_cast<int64_t>(own_inputs(node))}};
  node.bodies["body"] = std::make_shared<const Graph>(std::move(item));
  b.add(std::move(node));
}

void infer_sequence_map(Inference& op) {
  op.check(own_inputs(op.node) > 0 && op.value(0).container == Container::sequence,
           "input 0 must be a sequence");
  std::vector<Value> results =
      results_of(op.graph, op.node, "body", mapped_arguments(op.graph, op.node));
  for (Value& result : results) {
    expect_tensor(op, result, "each output of the body");
    result.container = Container::sequence;
  }
  give_results(op, results);
}

}  // namespace

bool takes_body(std::string_view op, std::string_view name) {
  if (op == "If") return name == "then_branch" || name == "else_branch";
  if (op == "ai.onnx.preview.FlexAttention") return name == "score_mod" || name == "prob_mod";
  return name == "body" && (op == "Loop" || op == "Scan" || op == "SequenceMap");
}

Fitted fit_body(const Graph& graph, const Node& node, const std::string& name) {
  const Descent descent;
  std::vector<Value> arguments;
  if (node.op == "Loop") {
    arguments = iterate_loop(graph, node).arguments;
  } else if (node.op == "Scan") {
    arguments = iterate_scan(graph, node).arguments;
  } else if (node.op != "If") {
    arguments = mapped_arguments(graph, node);
  }
  Fitted fitted = with_inputs(graph, node, name, std::move(arguments));
  infer_nodes(fitted.graph, node, name);
  return fitted;
}

std::vector<Op> control_flow_ops() {
  const Arity some{1, kMany};
  const Arity any{0, kMany, true};
  std::vector<Op> ops{
      {.name = "If",
       .inputs = some,
       .outputs = any,
       .attributes = {{"then_branch_error", std::string(), Presence::optional},
                      {"else_branch_error", std::string(), Presence::optional}},
       .infer = infer_if,
       .decompose = take_known_branch},
      {.name = "Loop", .inputs = any, .outputs = any, .infer = infer_loop},
      {.name = "Scan",
       .since = 9,
       .inputs = some,
       .outputs = any,
       .attributes = {{"num_scan_inputs", int64_t{}, Presence::required},
                      {"scan_input_axes", Ints{}},
                      {"scan_input_directions", Ints{}},
                      {"scan_output_axes", Ints{}},
                      {"scan_output_directions", Ints{}}},
       .infer = infer_scan,
       .upgrade = upgrade_scan},
      {.name = "SequenceMap",
       .since = 17,
       .inputs = some,
       .outputs = any,
       .infer = infer_sequence_map},
  };
  for (Op& op : ops) {
    op.runs = Runs::on_host;
    op.infer = [infer = std::move(op.infer)](Inference& inference) {
      const Descent descent;
      infer(inference);
    };
  }
  return ops;
}

}  // namespace yoke
