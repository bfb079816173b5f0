// Links the names of an ONNX graph to values, and has each node upgraded and inferred as it is
// added. A call of one of the model's functions is replaced by the function's nodes.
#include "formats/linker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "formats/onnx_functions.hpp"
#include "formats/onnx_names.hpp"
#include "ops/bodies.hpp"
#include "ops/builder.hpp"
#include "ops/op.hpp"

namespace yoke {
namespace {

// Inference enters a loop's body a few times over, and so an inner one's a few times that.
constexpr int kMaxLoopDepth = 8;

// Each part of a node, and each value of a call, has a copy of its name. Model::nodes has it whole.
std::string abridged(std::string name) {
  constexpr size_t kLongest = 1000;
  if (name.size() <= kLongest) return name;
  size_t length = kLongest;
  while (length > 0 && (name[length] & 0xc0) == 0x80) --length;  // not inside a UTF-8 character
  return name.substr(0, length) + "...";
}

}  // namespace

ValueId Linker::define(Value value) {
  if (!names_.emplace(value.name, graph_.values.size()).second) {
    throw ModelError(fmt::format("the value \"{}\" is defined twice", value.name));
  }
  if (call_ != nullptr) {
    value.name = call_->model.name + "/" + value.name;
  } else if (value.constant) {
    model_.weight_bytes += value.constant->bytes();
  }
  return graph_.add(std::move(value));
}

ValueId Linker::find(const std::string& name, const std::string& reader) const {
  for (const Names* scope : {&std::as_const(names_), &outer_names_}) {
    if (const auto found = scope->find(name); found != scope->end()) return found->second;
  }
  throw ModelError(fmt::format("{} needs \"{}\", which nothing defines", reader, name));
}

void Linker::add_nodes(const std::vector<OnnxNode>& nodes, size_t first,
                       const std::shared_ptr<const OnnxGraph>& body) {
  const std::span added = std::span(nodes).subspan(first);
  const size_t first_position = model_.nodes.size();
  for (size_t i = 0; i < added.size() && call_ == nullptr; ++i) {
    std::string name = added[i].shown_name();
    if (name.empty()) name = fmt::format("{}_{}", added[i].op, model_.nodes.size());
    model_.places.try_emplace(name, NodePlace{body, first + i});
    model_.nodes.push_back({std::move(name), added[i].op});
  }
  const auto model_of = [&](int i) -> Node {
    const OnnxNode& node = added[i];
    if (call_ == nullptr) {
      const int position = static_cast<int>(first_position) + i;
      return {.name = abridged(model_.nodes[position].name), .op = node.op, .origins = {position}};
    }
    const std::string own = node.name.empty() ? fmt::format("{}_{}", node.op, i) : node.name;
    return {.name = abridged(call_->model.name + "/" + own),
            .op = node.op,
            .origins = call_->model.origins};
  };
  std::vector<int> order = running_order(added);
  if (order.size() < added.size()) {
    std::ranges::sort(order);
    int missing = 0;
    while (missing < std::ssize(order) && order[missing] == missing) ++missing;
    throw ModelError(
        fmt::format("node \"{}\" depends on a cycle of nodes", model_of(missing).name));
  }
  for (const int i : order) {
    if (call_ == nullptr || added[i].references.empty()) {
      add_node(added[i], model_of(i));
    } else {
      add_node(bind_attributes(added[i], call_->function, call_->node), model_of(i));
    }
  }
}

void Linker::add_node(const OnnxNode& given, const Node& model) {
  Builder builder(graph_, model);
  if (!given.unreadable.empty()) {
    builder.fail(fmt::format("attribute \"{}\" is of an unsupported kind", given.unreadable));
  }
  if (!given.references.empty()) builder.fail("only a function's nodes may refer to attributes");
  if (const OnnxFunction* function = function_called(model_.proto, given))
    return inline_call({*function, given, model});

  Node node = model;
  node.attributes = given.attributes;
  const std::string reader = "node \"" + node.name + "\"";
  for (const std::string& name : given.inputs)
    node.inputs.push_back(name.empty() ? kOmitted : find(name, reader));
  const std::vector<std::string> captures = captures_of(given);
  for (const std::string& name : captures) {
    const ValueId id = find(name, "a body of " + reader);
    if (id == kOmitted) continue;  // a function's parameter that the call leaves out
    node.inputs.push_back(id);
    ++node.captures;
  }
  for (const auto& entry : given.graphs) {
    if (!takes_body(node.op, entry.first))
      builder.fail(fmt::format("attribute \"{}\" cannot be a graph", entry.first));
    node.bodies[entry.first] =
        inside_body(entry.first, node, [&] { return link_body(entry.second, node, captures); });
  }
  for (const std::string& name : given.outputs)
    node.outputs.push_back(name.empty() ? kOmitted : define({name}));
  for (const auto& [key, tensor] : given.tensors) {
    if (!tensor.value.constant && node.op != "Optional")
      builder.fail(fmt::format("attribute \"{}\" cannot be a type", key));
    if (tensor.value.constant && call_ == nullptr)
      model_.weight_bytes += tensor.value.constant->bytes();
    node.attributes[key] = TensorAttribute{graph_.add(tensor.value)};
  }

  if (const auto& upgrade = op_of(node).upgrade) {
    const std::vector<ValueId> outputs = node.outputs;
    upgrade(builder, std::move(node), opset_of(given.domain));
    // A node that is replaced has not had its outputs counted.
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != kOmitted && graph_.values[outputs[i]].type == DataType::undefined)
        builder.fail(fmt::format("it has no output {} to give as \"{}\"", i, given.outputs[i]));
    }
  } else {
    builder.add(std::move(node));
  }
}

int Linker::opset_of(const std::string& domain) const {
  const bool is_own = call_ != nullptr && call_->function.opsets.contains(domain);
  const Opsets& opsets = is_own ? call_->function.opsets : model_.proto.opsets;
  const auto found = opsets.find(domain);
  return found == opsets.end() ? 1 : static_cast<int>(found->second);
}

// The function's nodes join this graph, with names of their own.
void Linker::inline_call(const Call& call) {
  const OnnxNode& signature = call.function.signature;
  const std::vector<std::string>& arguments = call.node.inputs;
  const std::vector<std::string>& results = call.node.outputs;
  Builder builder(graph_, call.model);
  if (arguments.size() > signature.inputs.size() || results.size() > signature.outputs.size()) {
    builder.fail(fmt::format("the function has {} inputs and {} outputs", signature.inputs.size(),
                             signature.outputs.size()));
  }
  const std::string reader = "node \"" + call.model.name + "\"";
  Names names;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const bool is_given = i < arguments.size() && !arguments[i].empty();
    names[signature.inputs[i]] = is_given ? find(arguments[i], reader) : kOmitted;
  }
  Linker inner(model_, graph_, names, &call, loop_depth_);
  inner.add_nodes(call.function.nodes);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    const ValueId value = inner.find(signature.outputs[i], reader);
    if (value == kOmitted) builder.fail(fmt::format("output {} is an input that it omits", i));
    const ValueId result = define({results[i]});
    Value& known = graph_.values[result];
    if (graph_.values[value].constant) {  // some operators need one before any pass has run
      const std::string name = known.name;
      (known = graph_.values[value]).name = name;
    } else {
      builder.add({.op = "Identity", .inputs = {value}, .outputs = {result}});
    }
  }
}

// A body is linked knowing only its inputs' types, so that all it holds is true for every call. An
// input that states none has the type of the node's input at the same place.
std::shared_ptr<const Graph> Linker::link_body(const std::shared_ptr<const OnnxGraph>& given,
                                               const Node& node,
                                               const std::vector<std::string>& captures) const {
  const int loop_depth = loop_depth_ + (node.op == "Loop" || node.op == "Scan" ? 1 : 0);
  if (loop_depth > kMaxLoopDepth) throw ModelError("loops are nested past the limit of 8");
  auto body = std::make_shared<Graph>();
  Names names;
  Linker linker(model_, *body, names, call_, loop_depth);
  std::set<std::string> constants;
  for (const OnnxTensor& initializer : given->initializers) {
    linker.define(initializer.value);
    constants.insert(initializer.value.name);
  }
  for (const ValueInfo& port : given->inputs) {
    if (constants.contains(port.name)) continue;  // old IR versions list every initializer
    const size_t i = body->inputs.size();
    Value input{.name = port.name,
                .type = port.type,
                .container = port.container,
                .key_type = port.key_type};
    if (node.op == "Loop" && i < 2) {
      input.type = i == 0 ? DataType::int64 : DataType::boolean;
      input.shape = Dims(port.shape && port.shape->size() == 1 ? 1 : 0, 1);
    } else if (port.type == DataType::undefined) {
      if (node.input(i) == kOmitted)
        throw ModelError(fmt::format("input \"{}\" has no type", port.name));
      input.type = graph_.in(node, i).type;
      if (node.op == "Loop") input.container = graph_.in(node, i).container;
    }
    body->inputs.push_back({port.name, linker.define(std::move(input))});
  }
  for (const std::string& name : captures) {
    const ValueId outer = linker.outer_names_[name] = find(name, "");
    if (outer == kOmitted) continue;
    Value input = graph_.values[outer].form();
    input.name = name;
    input.shape.reset();

    const ValueId id = body->add(std::move(input));
    linker.outer_names_[name] = id;
    body->inputs.push_back({name, id});
  }
  linker.add_nodes(given->nodes, 0, given);
  for (const ValueInfo& port : given->outputs) {
    body->outputs.push_back({port.name, linker.find(port.name, "the body")});
    if (body->outputs.back().value == kOmitted)
      throw ModelError(fmt::format("output \"{}\" is an input that the call omits", port.name));
  }
  return body;
}

}  // namespace yoke
