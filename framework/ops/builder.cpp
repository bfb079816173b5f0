// Appends checked nodes to a graph, in place of one node that is upgraded, decomposed or fused.
#include "ops/builder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/op.hpp"

namespace yoke {

void Builder::add(Node node) {
  node.name = model_.name;
  node.origins = model_.origins;
  node.device = model_.device;
  node.precision = model_.precision;
  const Op& op = op_of(node);
  complete(node, op);
  if (op.runs == Runs::on_host && op.decompose && add_parts(node)) return;
  infer(graph, node);
  if (op.runs == Runs::as_parts && !node.blocker && add_parts(node)) return;
  graph.nodes.push_back(std::move(node));
}

// If the decomposition has to wait, all that it added is taken back.
bool Builder::add_parts(Node& node) {
  const size_t node_count = graph.nodes.size();
  const size_t value_count = graph.values.size();
  std::map<ValueId, Value> outputs;
  for (const ValueId id : node.outputs) {
    if (id == kOmitted) continue;
    graph.values[id].shape.reset();
    graph.values[id].elements.reset();
    outputs[id] = graph.values[id];
  }
  try {
    Builder parts(graph, node);
    op_of(node).decompose(parts, node);
    return true;
  } catch (const Blocker& blocker) {
    node.blocker = blocker;
    if (blocker.value >= static_cast<ValueId>(value_count)) {
      // A part has no shape, which the shape of an input may yet give it.
      const auto open = std::ranges::find_if(node.inputs, [&](ValueId id) {
        return id != kOmitted && !graph.values[id].has_known_shape();
      });
      if (open == node.inputs.end()) fail("its parts' shapes are not known");
      node.blocker = Blocker{*open, Blocker::Need::shape};
    }
  } catch (const ArithmeticError& error) {
    fail(error.what());
  }
  graph.nodes.resize(node_count);
  graph.values.resize(value_count);
  for (auto& [id, value] : outputs) graph.values[id] = std::move(value);
  return false;
}

ValueId Builder::emit(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  return emit_many(1, std::move(op), std::move(inputs), std::move(attributes))[0];
}

std::vector<ValueId> Builder::emit_many(size_t outputs, std::string op, std::vector<ValueId> inputs,
                                        Attributes attributes) {
  std::vector<ValueId> results(outputs);
  for (ValueId& result : results) result = graph.add({fresh_name()});
  add({.op = std::move(op),
       .inputs = std::move(inputs),
       .outputs = results,
       .attributes = std::move(attributes)});
  return results;
}

std::vector<ValueId> Builder::splice(const Graph& body, const std::vector<ValueId>& inputs) {
  if (inputs.size() != body.inputs.size()) {
    fail(fmt::format("its body must have {} inputs", inputs.size() - model_.captures));
  }
  std::map<ValueId, ValueId> moved{{kOmitted, kOmitted}};
  for (size_t i = 0; i < inputs.size(); ++i) moved[body.inputs[i].value] = inputs[i];
  const auto move = [&](ValueId& id) {
    if (!moved.contains(id)) moved[id] = graph.add(body.values[id]);
    id = moved[id];
  };
  for (Node node : body.nodes) {
    std::for_each(node.inputs.begin(), node.inputs.end(), move);
    std::for_each(node.outputs.begin(), node.outputs.end(), move);
    for (auto& entry : node.attributes) {
      if (auto* tensor = std::get_if<TensorAttribute>(&entry.second)) move(tensor->value);
    }
    if (node.origins.empty()) node.origins = model_.origins;
    if (node.device == kNoDevice) node.device = model_.device;
    if (node.origins == model_.origins) node.precision = model_.precision;
    Builder(graph, node).add(node);
  }
  graph.fates.insert(body.fates.begin(), body.fates.end());
  std::vector<ValueId> outputs;
  for (const Port& output : body.outputs) move(outputs.emplace_back(output.value));
  return outputs;
}

void Builder::give(ValueId output, ValueId value) {
  if (output == kOmitted) return;
  // The last new value is renamed, unless the parts will use it again; Identity is removed later.
  const bool renames = model_.outputs.size() == 1 && value >= first_new_value_ &&
                       !graph.nodes.empty() && graph.nodes.back().outputs == std::vector{value};
  if (!renames) value = emit("Identity", {value});
  graph.nodes.back().outputs[0] = output;
  Value& kept = graph.values[output];
  if (!kept.shape) {
    std::string name = std::move(kept.name);
    kept = graph.values[value];
    kept.name = std::move(name);
  }
}

ValueId Builder::constant(Tensor tensor) {
  return graph.add(Value::of(fresh_name(), std::move(tensor)));
}

ValueId Builder::scalar(double number, DataType type) {
  if (type == DataType::float32) {
    return constant(Tensor({}, std::vector{static_cast<float>(number)}));
  }
  return cast(constant(Tensor({}, std::vector{number})), type);
}

ValueId Builder::ints(const Dims& elements) {
  const auto count = static_cast<int64_t>(elements.size());
  if (const auto values = static_values(elements)) return constant(Tensor({count}, *values));
  return graph.add({fresh_name(), DataType::int64, Dims{count}, nullptr, elements});
}

ValueId Builder::cast(ValueId value, DataType type) {
  if ((*this)[value].type == type) return value;
  return emit("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

ValueId Builder::reshape(ValueId value, const Dims& shape) {
  return emit("Reshape", {value, ints(shape)}, {{"allowzero", int64_t{1}}});
}

ValueId Builder::transpose(ValueId value, Ints perm) {
  return emit("Transpose", {value}, {{"perm", std::move(perm)}});
}

void Builder::move_to_input(Node& node, const std::string& key, size_t input) {
  const auto values = take<Ints>(node, key);
  if (!values) return;
  if (node.inputs.size() <= input) node.inputs.resize(input + 1, kOmitted);
  node.inputs[input] = ints(*values);
}

ValueId Builder::required_input(const Node& node, size_t input) const {
  if (node.input(input) == kOmitted) fail(fmt::format("input {} is missing", input));
  return node.inputs[input];
}

void Builder::fail(std::string_view rule) const {
  throw ModelError(broken_rule(model_.name, model_.op, {}, rule));
}

std::string Builder::fresh_name() const {
  return fmt::format("{}#{}", model_.name, graph.values.size());
}

}  // namespace yoke
