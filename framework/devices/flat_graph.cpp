// A subgraph as the flat arrays of the plugin ABI.
#include "devices/flat_graph.hpp"

#include <algorithm>
#include <yoke_sdk/error.hpp>

#include "devices/flat_constant.hpp"
#include "devices/flat_onnx.hpp"

namespace yoke {

Evaluator evaluator_of(std::vector<int64_t> symbols) {
  return Evaluator([symbols = std::move(symbols)](int symbol) {
    return symbol < std::ssize(symbols) ? symbols[symbol] : 1;
  });
}

int64_t likely_size(Evaluator& likely, const Dim& dim) {
  try {
    return dim.is_unknown() ? 1 : likely(dim);
  } catch (const Error&) {
    return 1;
  }
}

// Never null, even for an empty list: null means "not known" in places.
template <class T>
const T* FlatGraph::keep(std::vector<T> list) {
  list.reserve(1);
  auto owner = std::make_shared<std::vector<T>>(std::move(list));
  kept_.push_back(owner);
  return owner->data();
}

FlatGraph::FlatGraph(const Graph& graph, const Subgraph& part, const Sizing& sizing, int opset,
                     const Cache* cache)
    : graph_(graph),
      is_fixed_(sizing.is_fixed),
      likely_(evaluator_of(sizing.likely)),
      opset_(opset),
      cache_(cache) {
  std::vector<yoke_node> nodes;
  for (const size_t i : part.nodes) {
    const Node& node = graph.nodes[i];
    original_nodes_.push_back(&node);
    std::vector<yoke_attribute> attributes;
    for (const auto& [name, value] : node.attributes) attributes.push_back(flatten(name, value));
    const size_t dot = node.op.rfind('.');
    std::vector<char> domain(node.op.begin(),
                             node.op.begin() + (dot == std::string::npos ? 0 : dot));
    domain.push_back('\0');
    nodes.push_back({sizeof(yoke_node), node.name.c_str(), keep(std::move(domain)),
                     node.op.c_str() + (dot == std::string::npos ? 0 : dot + 1),
                     flatten(node.inputs), node.inputs.size(), flatten(node.outputs),
                     node.outputs.size(), keep(std::move(attributes)), node.attributes.size(),
                     sizeof(yoke_attribute), static_cast<int32_t>(node.precision)});
  }
  flat_ = {.size = sizeof flat_,
           .values = values_.data(),
           .value_count = values_.size(),
           .value_stride = sizeof(yoke_value),
           .nodes = keep(std::move(nodes)),
           .node_count = part.nodes.size(),
           .node_stride = sizeof(yoke_node),
           .inputs = flatten(part.inputs),
           .input_count = part.inputs.size(),
           .outputs = flatten(part.outputs),
           .output_count = part.outputs.size(),
           .symbol_count = symbols_.size(),
           .source = this,
           .as_onnx = as_onnx};
  std::vector<int64_t> likely;
  for (const Dim& symbol : symbols_) likely.push_back(likely_size(likely_, symbol));
  flat_.likely_symbols = keep(std::move(likely));
}

yoke_status FlatGraph::as_onnx(const void* source, void (*write)(void*, const void*, size_t),
                               void* user, yoke_error* error) {
  const auto& self = *static_cast<const FlatGraph*>(source);
  return sdk::guarded(error, [&] {
    encode_flat_graph(self.flat_, self.original_nodes_, self.original_values_, self.opset_)
        .write([&](std::string_view bytes) { write(user, bytes.data(), bytes.size()); });
  });
}

const yoke_dim* FlatGraph::flatten(const Dims& dims) {
  std::vector<yoke_dim> flat;
  for (const Dim& dim : dims) {
    if (dim.is_static() || dim.is_unknown()) {
      flat.push_back({-1, dim.is_static() ? dim.value() : YOKE_LATE});
      continue;
    }
    if (is_fixed_) {
      flat.push_back({-1, likely_(dim)});
      continue;
    }
    const auto [entry, added] = symbol_ids_.try_emplace(dim, symbols_.size());
    if (added) symbols_.push_back(dim);
    flat.push_back({entry->second, 0});
  }
  return keep(std::move(flat));
}

const int32_t* FlatGraph::flatten(const std::vector<ValueId>& values) {
  std::vector<int32_t> flat;
  for (const ValueId id : values) {
    if (id != kOmitted && indices_.try_emplace(id, values_.size()).second) {
      values_.push_back(flatten(graph_.values[id]));
      original_values_.push_back(&graph_.values[id]);
    }
    flat.push_back(id == kOmitted ? -1 : indices_[id]);
  }
  return keep(std::move(flat));
}

yoke_value FlatGraph::flatten(const Value& value) {
  yoke_value flat{sizeof flat, value.name.c_str(), static_cast<yoke_type>(value.type), value.rank(),
                  flatten(value.dims())};
  if (value.constant) {
    const auto constant = std::make_shared<FlatConstant>(*value.constant, cache_);
    kept_.push_back(constant);
    flat.constant = constant.get();
  }
  if (value.elements) flat.elements = flatten(*value.elements);
  return flat;
}

yoke_attribute FlatGraph::flatten(const std::string& name, const Attribute& attribute) {
  const auto of = [&](int32_t kind, size_t count, const void* data) {
    return yoke_attribute{sizeof(yoke_attribute), name.c_str(), kind, count, data};
  };
  if (const auto* x = std::get_if<int64_t>(&attribute)) return of(YOKE_ATTRIBUTE_INTS, 1, x);
  if (const auto* x = std::get_if<float>(&attribute)) return of(YOKE_ATTRIBUTE_FLOATS, 1, x);
  if (const auto* x = std::get_if<Ints>(&attribute)) {
    return of(YOKE_ATTRIBUTE_INTS, x->size(), x->data());
  }
  if (const auto* x = std::get_if<Floats>(&attribute)) {
    return of(YOKE_ATTRIBUTE_FLOATS, x->size(), x->data());
  }
  std::vector<const char*> texts;
  if (const auto* x = std::get_if<std::string>(&attribute)) {
    texts.push_back(x->c_str());
  } else {
    for (const std::string& text : std::get<Strings>(attribute)) texts.push_back(text.c_str());
  }
  return of(YOKE_ATTRIBUTE_STRINGS, texts.size(), keep(texts));
}

}  // namespace yoke
