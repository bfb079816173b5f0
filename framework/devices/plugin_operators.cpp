// The operators that plugins' manifests list, whose shapes the plugins infer.
#include "devices/plugin_operators.hpp"

#include <yoke/log.hpp>

#include "devices/flat_graph.hpp"
#include "devices/plugin.hpp"
#include "ops/inference.hpp"
#include "ops/registry.hpp"

namespace yoke {
namespace {

struct Report {
  const Dims& symbols;
  std::vector<std::optional<Dims>> shapes;

  static void add(void* user, size_t output, const yoke_dim* dims, size_t rank) noexcept {
    auto& [symbols, shapes] = *static_cast<Report*>(user);
    if (output >= shapes.size()) return;
    Dims shape;
    for (const yoke_dim& dim : std::span(dims, rank)) {
      if (dim.symbol >= std::ssize(symbols)) return;
      shape.push_back(dim.symbol >= 0          ? symbols[dim.symbol]
                      : dim.value == YOKE_LATE ? Dim::unknown()
                                               : dim.value);
    }
    shapes[output] = std::move(shape);
  }
};

void infer_in_plugin(const FoundPlugin& found, Inference& op) {
  Graph graph;
  Node& node = graph.nodes.emplace_back(op.node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    op.shape(i);
    node.inputs[i] = graph.add(op.value(i));
  }
  for (ValueId& id : node.outputs) {
    id = graph.add({op.graph.values[id].name, op.graph.values[id].type, Dims()});
    graph.outputs.push_back({"", id});
  }
  for (const auto& entry : node.attributes) {
    op.check(!std::holds_alternative<TensorAttribute>(entry.second),
             "a plugin cannot be given a tensor attribute");
  }

  const Plugin plugin(found, {}, {});
  op.check(plugin.table().infer != nullptr,
           "the plugin " + found.manifest.name + " has no `infer`");
  const FlatGraph flat(graph, Subgraph::of(graph, {0}, graph.count_readers()));
  Report report{flat.symbols(), std::vector<std::optional<Dims>>(node.outputs.size())};
  yoke_error error{};
  const yoke_status status = plugin.table().infer(flat.get(), Report::add, &report, &error);
  op.check(status == YOKE_OK, error.message);
  for (size_t i = 0; i < report.shapes.size(); ++i) {
    op.check(report.shapes[i].has_value(), "the plugin gave an output no shape");
    op.set_shape(report.shapes[i].value(), i);
  }
}

void add_operators(const FoundPlugin& found, bool replace) {
  for (const auto& [name, types] : found.manifest.operators) {
    const AddedOp* known = find_added_op(name);
    if (known != nullptr && (!replace || (known->source == found.manifest.library &&
                                          known->definition.output_types == types)))
      continue;
    Op op{.attributes = {{kAnyAttribute, int64_t{}, Presence::optional}},
          .infer = [found](Inference& inference) { infer_in_plugin(found, inference); }};
    try {
      add_op({std::move(op), {.name = name, .output_types = types}, found.manifest.library});
    } catch (const ConfigError& error) {
      log(LogLevel::warning, found.manifest.path.string() + ": " + error.what());
    }
  }
}

}  // namespace

void load_installed_operators() {
  if (!plugins_may_add_operators()) return;
  for (const FoundPlugin& found : find_plugins({})) add_operators(found, false);
}

void load_operators(const Options& options) {
  if (options.plugins.empty()) return;
  for (const FoundPlugin& found : find_plugins(options.plugins)) add_operators(found, true);
}

}  // namespace yoke
