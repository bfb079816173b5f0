// A model's snapshot is three sizes, and then the graph, weights and options of a compiled file.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <yoke/snapshot.hpp>

#include "devices/plugin_operators.hpp"
#include "formats/compiled_file.hpp"
#include "formats/onnx_encoder.hpp"
#include "formats/onnx_names.hpp"
#include "formats/options.hpp"
#include "model/document.hpp"

namespace yoke {
namespace {

constexpr const char* kWeights = "weights";

struct Header {
  uint64_t graph, weights, options;
};

// Pins must still find a node that has no name, and that edits have moved.
void name_moved_nodes(std::vector<OnnxNode>& nodes) {
  for (size_t position = 0; const int index : running_order(nodes)) {
    OnnxNode& node = nodes[index];
    const std::string label = fmt::format("{}_{}", node.op, position++);
    if (node.name.empty() && node.label != label) node.name = node.label;
  }
}

void add_operators(const std::vector<OnnxNode>& nodes, std::set<std::string>& names) {
  for (const OnnxNode& node : nodes) {
    names.insert(node.op);
    for (const auto& body : node.graphs) add_operators(body.second->nodes, names);
  }
}

}  // namespace

void write_snapshot(const Model& model, const std::function<std::byte*(size_t)>& allocate) {
  Model::State state = model.state();
  state.files.check_unchanged();
  name_moved_nodes(state.proto.graph.nodes);
  const EncodedModel encoded = encode_onnx(state, kWeights);
  const std::string options = state.files.compiled ? to_yaml(options_for(state, {})) : "";
  const Header header{encoded.message.size(), encoded.data.size(), options.size()};

  std::byte* next = allocate(sizeof header + header.graph + header.weights + header.options);
  const Sink append = [&](std::string_view piece) {
    next = std::ranges::copy(std::as_bytes(std::span(piece)), next).out;
  };
  append(bytes_of<Header>({&header, 1}));
  encoded.message.write(append);
  encoded.data.write(append);
  append(options);
  state.files.check_unchanged();
}

Model read_snapshot(std::span<const std::byte> bytes) {
  const auto take = [&](uint64_t size) {
    if (size > bytes.size()) throw ModelError("the model's snapshot is cut short");
    return std::exchange(bytes, bytes.subspan(size)).first(size);
  };
  const auto source = [&](uint64_t size) { return std::make_shared<const Source>(take(size)); };
  Header header{};
  std::memcpy(&header, take(sizeof header).data(), sizeof header);
  ModelFiles files{source(header.graph)};
  files.external[kWeights] = source(header.weights);
  if (header.options > 0) files.compiled = CompiledFile::of_options(source(header.options));

  load_installed_operators();
  return as_model_error([&] {
    OnnxProto proto = read_onnx_proto(files);
    return Model(link_model(std::move(proto), std::move(files)));
  });
}

std::string write_snapshot(const Options& options) { return to_yaml(options); }

Options read_options_snapshot(std::string_view text) { return options_from_yaml(text, "options"); }

std::set<std::string> operators_in(const Model& model) {
  const OnnxProto& proto = model.state().proto;
  std::set<std::string> names;
  add_operators(proto.graph.nodes, names);
  for (const auto& function : proto.functions) add_operators(function.second.nodes, names);
  return names;
}

}  // namespace yoke
