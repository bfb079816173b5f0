// What the edits of a model share: finding its parts by name, and changing its document safely.
#include "model/document.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "formats/onnx_names.hpp"
#include "tensor/spelling.hpp"

namespace yoke {

void no_such(std::string_view kind, const std::string& name,
             const std::vector<std::string>& known) {
  throw ModelError(
      fmt::format("the model has no {} \"{}\".{}", kind, name, did_you_mean(name, known)));
}

const NodePlace& place_of(const Model::State& model, const std::string& node) {
  if (const auto found = model.places.find(node); found != model.places.end()) return found->second;
  std::vector<std::string> known(model.nodes.size());
  std::ranges::transform(model.nodes, known.begin(), &NodeInfo::name);
  no_such("node", node, known);
}

OnnxPort& input_of(const Model::State& model, OnnxProto& proto, const std::string& name) {
  if (std::ranges::find(model.inputs, name, &ValueInfo::name) != model.inputs.end())
    return *std::ranges::find(proto.graph.inputs, name, &OnnxPort::name);
  std::vector<std::string> known(model.inputs.size());
  std::ranges::transform(model.inputs, known.begin(), &ValueInfo::name);
  no_such("input", name, known);
}

void revise(std::shared_ptr<Model::State>& state, const std::function<void(OnnxProto&)>& change) {
  as_model_error([&] {
    OnnxProto proto = state->proto;
    change(proto);
    state = std::make_shared<Model::State>(link_model(std::move(proto), state->files));
  });
}

void forget_shapes(OnnxProto& proto, std::set<std::string> changed, bool keep_ranks) {
  proto.has_stale_shapes = true;
  const auto is_changed = [&](const std::string& name) {
    return !name.empty() && changed.contains(name);
  };
  for (const int i : running_order(proto.graph.nodes)) {
    const OnnxNode& node = proto.graph.nodes[i];
    if (std::ranges::any_of(node.inputs, is_changed) ||
        std::ranges::any_of(captures_of(node), is_changed)) {
      changed.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  for (OnnxPort& output : proto.graph.outputs) {
    if (!is_changed(output.name)) continue;
    output.type = DataType::undefined;
    if (keep_ranks && output.shape) {
      std::ranges::fill(*output.shape, "?");
    } else {
      output.shape.reset();
    }
  }
}

Model preprocessed(Model model, const std::map<std::string, Preprocessing>& option) {
  try {
    model.preprocess(option);
  } catch (const ModelError& error) {
    throw ConfigError(fmt::format("preprocess: {}", error.what()));
  }
  return model;
}

void allow_plain_initializers(OnnxProto& proto) {
  if (proto.ir_version >= 4) return;
  proto.ir_version = 4;
  // From this version on, those that stayed among the inputs could be fed.
  std::set<std::string> names;
  for (const OnnxTensor& initializer : proto.graph.initializers)
    names.insert(initializer.value.name);
  std::erase_if(proto.graph.inputs,
                [&](const OnnxPort& port) { return names.contains(port.name); });
}

}  // namespace yoke
