// Turns an ONNX model into a checked graph of the newest opset.
#include "formats/onnx.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/compiled_file.hpp"
#include "formats/linker.hpp"
#include "formats/onnx_functions.hpp"
#include "ops/propagation.hpp"
#include "tensor/dims.hpp"
#include "tensor/memory.hpp"

namespace yoke {
namespace {

// What is inferred, but under the names that the model gives to sizes that vary. Symbols from
// `input_symbols` on are not the inputs', and mean nothing to a caller.
ValueInfo shown(const ValueInfo& port, const Value& value, int input_symbols) {
  if (port.type != DataType::undefined && port.type != value.type) {
    throw ModelError(fmt::format("output \"{}\" is declared as {}, but it is {}", port.name,
                                 to_string(port), value.describe()));
  }
  ValueInfo info = info_of(value);
  info.name = port.name;
  if (!value.shape) {
    info.shape = port.shape;
    return info;
  }
  const bool declared = port.shape.rank() == value.shape->size();
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim& dim = value.dims()[axis];
    if (dim.is_static()) continue;
    const auto* name = declared ? std::get_if<std::string>(&(*port.shape)[axis]) : nullptr;
    const auto is_hidden = [&](int symbol) { return symbol >= input_symbols; };
    if (name != nullptr && *name != "?") {
      (*info.shape)[axis] = *name;
    } else if (!dim.is_unknown() && std::ranges::any_of(symbols_in(Dims{dim}), is_hidden)) {
      (*info.shape)[axis] = "?";
    }
  }
  return info;
}

}  // namespace

ValueInfo info_of(const Value& value) {
  ValueInfo info{value.name, value.type, {}, value.container, value.key_type};
  if (!value.shape) return info;
  info.shape.emplace();
  for (const Dim& dim : value.dims())
    info.shape->push_back(dim.is_static() ? Dimension(dim.value()) : dim.text());
  return info;
}

// Sizes of one name are one symbol, unless the name only says "unknown". The shapes that a model
// declares inside containers are not relied on.
void link_input(Model::State& model, const ValueInfo& port) {
  const auto fail = [&](std::string_view why) {
    throw ModelError(fmt::format("input \"{}\" {}", port.name, why));
  };
  if (port.type == DataType::undefined) fail("has no type");
  Graph& graph = model.graph;
  const ValueId id = Linker(model).define({.name = port.name,
                                           .type = port.type,
                                           .container = port.container,
                                           .key_type = port.key_type});
  graph.inputs.push_back({port.name, id});
  model.inputs.push_back(port);
  if (!port.shape || port.container != Container::tensor) return;
  if (port.shape->size() > kMaxRank) fail("has a rank over the limit of 32");
  Dims& shape = graph.values[id].shape.emplace();
  for (const Dimension& dimension : *port.shape) {
    const auto* name = std::get_if<std::string>(&dimension);
    if (name == nullptr) {
      if (std::get<int64_t>(dimension) < 0) fail("has a negative size. Name a size that varies.");
      shape.emplace_back(std::get<int64_t>(dimension));
      continue;
    }
    if (name->empty()) fail("has a size with an empty name");
    if (*name == "?" || *name == "None" || *name == "-1" || !model.symbols.contains(*name))
      model.symbols[*name] = graph.add_symbol(id, false, shape.size(), *name);
    shape.push_back(model.symbols[*name]);
  }
  if (!is_within_limit(port.type, shape)) fail("is over the limit of 1 TiB");
}

void link_outputs(Model::State& model, std::span<const OnnxPort> ports) {
  // It costs as much as loading, so it is made only for a shape that nothing else tells.
  std::optional<Graph> revealed;
  for (const OnnxPort& port : ports) {
    const ValueId id = Linker(model).find(port.name, "the graph");
    model.graph.outputs.push_back({port.name, id});
    model.output_names.insert(port.name);
    const bool is_told =
        model.graph.values[id].shape || (port.shape && !model.proto.has_stale_shapes);
    if (!is_told && !revealed) {
      try {
        revealed = revealed_graph(model);
      } catch (const Error&) {
        revealed = model.graph;  // a run that feeds other defaults may still succeed
      }
    }
    const Value& value = (revealed ? *revealed : model.graph).values[id];
    model.outputs.push_back(shown(port, value, model.graph.symbol_count));
  }
}

void expect_outputs(const Model::State& model) {
  if (model.proto.graph.outputs.empty()) throw ModelError("the model has no outputs");
}

Model::State link_model(OnnxProto proto, ModelFiles files) {
  Model::State model{std::move(files), std::move(proto)};
  OnnxGraph& graph = model.proto.graph;
  check_operators(model.proto, graph.nodes);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    OnnxNode& node = graph.nodes[i];
    if (node.shown_name().empty()) node.label = fmt::format("{}_{}", node.op, i);
  }

  Linker linker(model);
  std::set<std::string> inputs;
  std::set<std::string> initializers;
  for (const ValueInfo& port : graph.inputs) inputs.insert(port.name);
  for (const OnnxTensor& tensor : graph.initializers) {
    const Value& initializer = tensor.value;
    initializers.insert(initializer.name);
    const ValueId id = linker.define(initializer);
    // Before IR version 4, every initializer had to be listed as an input.
    if (model.proto.ir_version < 4 || !inputs.contains(initializer.name)) continue;
    model.defaults.push_back({{initializer.name, id}, initializer});
    model.graph.values[id] = {initializer.name, initializer.type, initializer.shape};
  }
  for (const ValueInfo& port : graph.inputs) {
    if (!initializers.contains(port.name)) link_input(model, port);
  }
  linker.add_nodes(graph.nodes);
  link_outputs(model, graph.outputs);
  model.files.check_unchanged();
  return model;
}

Model::State read_onnx(std::shared_ptr<const Source> source) {
  ModelFiles files = open_model_files(std::move(source));
  OnnxProto proto = read_onnx_proto(files);
  if (proto.opsets.empty() && proto.graph.nodes.empty())
    throw ModelError("the model names no ai.onnx opset. Is it truncated?");
  Model::State model = link_model(std::move(proto), std::move(files));
  expect_outputs(model);
  return model;
}

Graph revealed_graph(const Model::State& model) {
  Graph graph = with_defaults(model.graph, model.defaults);
  reveal(graph);
  return graph;
}

Graph with_defaults(Graph graph, const std::vector<Default>& defaults,
                    const std::vector<size_t>& overridden) {
  std::vector<ValueId> constants;
  for (size_t i = 0; i < defaults.size(); ++i) {
    if (std::ranges::binary_search(overridden, i)) {
      graph.inputs.push_back(defaults[i].port);
    } else {
      graph.values[constants.emplace_back(defaults[i].port.value)] = defaults[i].value;
    }
  }
  propagate(graph, constants);
  return graph;
}

}  // namespace yoke
