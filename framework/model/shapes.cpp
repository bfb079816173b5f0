// Tells the shapes of a model's values, and changes those of its inputs.
#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <yoke/model.hpp>

#include "formats/onnx_names.hpp"
#include "model/document.hpp"
#include "ops/bodies.hpp"
#include "ops/propagation.hpp"

namespace yoke {
namespace {

constexpr std::string_view kBatchDenotation = "DATA_BATCH";

// Those that have one of the user's names: not the parts of decompositions and functions.
void list_values(const Graph& graph, const std::string& scope, std::set<std::string> listed,
                 const std::set<std::string>& users, std::vector<ScopedValue>& values) {
  for (const Value& value : graph.values) {
    if (users.contains(value.name) && listed.insert(value.name).second)
      values.push_back({info_of(value), scope});
  }
  for (const Node& node : graph.nodes) {
    for (const auto& [key, linked] : node.bodies) {
      Graph body;
      try {
        body = fit_body(graph, node, key).graph;
        reveal(body);
      } catch (const ModelError&) {
        body = *linked;  // a branch that does not fit its inputs' shapes still knows its types
      }
      std::set<std::string> captured;
      for (const Port& port : std::span(body.inputs).last(node.captures))
        captured.insert(port.name);
      list_values(body, fmt::format("{}{}{}/{}", scope, scope.empty() ? "" : "/", node.name, key),
                  std::move(captured), users, values);
    }
  }
}

struct Axis {
  const OnnxPort* port;
  size_t index;

  const Dimension& size() const { return (*port->shape)[index]; }
  std::string_view symbol() const {
    const auto* name = std::get_if<std::string>(&size());
    return name == nullptr || *name == "?" ? std::string_view() : *name;
  }
  bool is_denoted() const {
    const auto found = port->axis_denotations.find(index);
    return found != port->axis_denotations.end() && found->second == kBatchDenotation;
  }
  bool is_marked() const {
    return is_denoted() || port->layout.find('N') == index || symbol() == "N" ||
           boost::icontains(symbol(), "batch");
  }
};

std::vector<Axis> batch_axes(const Model::State& model) {
  std::set<std::string> required;
  for (const ValueInfo& input : model.inputs) required.insert(input.name);
  std::vector<Axis> axes;
  for (const OnnxPort& port : model.proto.graph.inputs) {
    if (!required.contains(port.name) || !port.shape) continue;
    for (size_t i = 0; i < port.shape->size(); ++i) axes.push_back({&port, i});
  }
  if (axes.empty()) return axes;
  const auto marked = std::ranges::find_if(axes, &Axis::is_marked);
  const Axis first = marked == axes.end() ? axes.front() : *marked;
  std::erase_if(axes, [&](const Axis& axis) {
    if (axis.is_denoted()) return false;
    if (axis.size() != first.size()) return true;
    if (!first.symbol().empty() || axis.is_marked()) return false;
    return first.is_denoted() || first.index != 0 || axis.index != 0;
  });
  return axes;
}

// Returns whether the rank stays.
bool set_shape(OnnxPort& port, Shape shape) {
  if (!port.original_shape) {
    port.original_shape = port.shape;
    port.original_layout = port.layout;
  }
  const bool keeps_rank = port.shape.rank() == shape.rank();
  port.shape = std::move(shape);
  if (!keeps_rank) {
    port.layout.clear();
    port.axis_denotations.clear();
  }
  return keeps_rank;
}

}  // namespace

std::vector<ScopedValue> Model::values() const {
  const std::vector<std::string> names = defined_names(state_->proto.graph);
  std::vector<ScopedValue> values;
  as_model_error([&] {
    list_values(revealed_graph(*state_), "", {}, {names.begin(), names.end()}, values);
  });
  return values;
}

ValueInfo Model::value(const std::string& name) const {
  if (const auto found = state_->names.find(name); found != state_->names.end()) {
    const auto input = std::ranges::find(state_->inputs, name, &ValueInfo::name);
    if (input != state_->inputs.end()) return *input;
    const Value& value = state_->graph.values[found->second];
    if (value.has_known_shape()) return info_of(value);
  }
  std::vector<std::string> known;
  for (ScopedValue& value : values()) {
    if (value.info.name == name) return std::move(value.info);
    known.push_back(std::move(value.info.name));
  }
  no_such("value", name, known);
}

void Model::reshape(const std::map<std::string, Shape>& inputs) {
  revise(state_, [&](OnnxProto& proto) {
    bool keeps_ranks = true;
    std::set<std::string> changed;
    for (const auto& [name, shape] : inputs) {
      keeps_ranks &= set_shape(input_of(*state_, proto, name), shape);
      changed.insert(name);
    }
    forget_shapes(proto, std::move(changed), keeps_ranks);
  });
}

std::optional<Dimension> Model::batch_size() const {
  const std::vector<Axis> axes = batch_axes(*state_);
  return axes.empty() ? std::nullopt : std::optional(axes.front().size());
}

void Model::set_batch_size(const Dimension& size) {
  const std::vector<Axis> axes = batch_axes(*state_);
  if (axes.empty()) throw ModelError("the model has no batch: no input has an axis");
  revise(state_, [&](OnnxProto& proto) {
    std::set<std::string> changed;
    for (const Axis& axis : axes) {
      changed.insert(axis.port->name);
      OnnxPort& port = input_of(*state_, proto, axis.port->name);
      Shape shape = port.shape;
      (*shape)[axis.index] = size;
      set_shape(port, std::move(shape));
      port.axis_denotations[axis.index] = kBatchDenotation;  // a number has no name to go by
    }
    forget_shapes(proto, std::move(changed), /*keep_ranks=*/true);
  });
}

}  // namespace yoke
