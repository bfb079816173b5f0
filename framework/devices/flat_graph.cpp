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

// An array of what `make` gives for each item. Never null, even for an empty list: null means "not
// known" in places.
template <class List, class Make>
auto* FlatGraph::keep(const List& list, Make make) {
  using T = decltype(make(*list.begin()));
  static_assert(std::is_trivially_destructible_v<T>);
  T* const kept =
      std::pmr::polymorphic_allocator<T>(&memory_).allocate(std::max<size_t>(list.size(), 1));
  for (T* next = kept; const auto& item : list) new (next++) T(make(item));
  return kept;
}

const char* FlatGraph::keep(std::string_view text) {
  auto* const kept = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
  kept[text.copy(kept, text.size())] = '\0';
  return kept;
}

FlatGraph::FlatGraph(const Graph& graph, const Subgraph& part, const Sizing& sizing, int opset,
                     const Cache* cache)
    : graph_(graph),
      is_fixed_(sizing.is_fixed),
      likely_(evaluator_of(sizing.likely)),
      opset_(opset),
      cache_(cache),
      indices_(2 * part.nodes.size(), &memory_) {
  const yoke_node* nodes = keep(part.nodes, [&](size_t i) { return flatten(graph.nodes[i]); });
  flat_ = {.size = sizeof flat_,
           .values = values_.data(),
           .value_count = values_.size(),
           .value_stride = sizeof(yoke_value),
           .nodes = nodes,
           .node_count = part.nodes.size(),
           .node_stride = sizeof(yoke_node),
           .inputs = flatten(part.inputs),
           .input_count = part.inputs.size(),
           .outputs = flatten(part.outputs),
           .output_count = part.outputs.size(),
           .symbol_count = symbols_.size(),
           .source = this,
           .as_onnx = as_onnx};
  flat_.likely_symbols = keep(symbols_, [&](const Dim& dim) { return likely_size(likely_, dim); });
}

yoke_status FlatGraph::as_onnx(const void* source, void (*write)(void*, const void*, size_t),
                               void* user, yoke_error* error) {
  const auto& self = *static_cast<const FlatGraph*>(source);
  return sdk::guarded(error, [&] {
    encode_flat_graph(self.flat_, self.original_nodes_, self.original_values_, self.opset_)
        .write([&](std::string_view bytes) { write(user, bytes.data(), bytes.size()); });
  });
}

yoke_node FlatGraph::flatten(const Node& node) {
  original_nodes_.push_back(&node);
  const size_t dot = node.op.rfind('.');
  const bool has_domain = dot != std::string::npos;
  return {
      sizeof(yoke_node),
      node.name.c_str(),
      has_domain ? keep(std::string_view(node.op).substr(0, dot)) : "",
      node.op.c_str() + (has_domain ? dot + 1 : 0),
      flatten(node.inputs),
      node.inputs.size(),
      flatten(node.outputs),
      node.outputs.size(),
      keep(node.attributes, [&](const auto& entry) { return flatten(entry.first, entry.second); }),
      node.attributes.size(),
      sizeof(yoke_attribute),
      static_cast<int32_t>(node.precision)};
}

yoke_dim FlatGraph::flatten(const Dim& dim) {
  if (dim.is_static()) return {-1, dim.value()};
  if (dim.is_unknown()) return {-1, YOKE_LATE};
  if (is_fixed_) return {-1, likely_(dim)};
  const auto [entry, added] = symbol_ids_.try_emplace(dim, symbols_.size());
  if (added) symbols_.push_back(dim);
  return {entry->second, 0};
}

const yoke_dim* FlatGraph::flatten(const Dims& dims) {
  return keep(dims, [&](const Dim& dim) { return flatten(dim); });
}

int32_t FlatGraph::flatten(ValueId id) {
  if (id == kOmitted) return -1;
  const auto [entry, added] = indices_.try_emplace(id, values_.size());
  if (added) {
    values_.push_back(flatten(graph_.values[id]));
    original_values_.push_back(&graph_.values[id]);
  }
  return entry->second;
}

const int32_t* FlatGraph::flatten(const std::vector<ValueId>& values) {
  return keep(values, [&](ValueId id) { return flatten(id); });
}

yoke_value FlatGraph::flatten(const Value& value) {
  yoke_value flat{sizeof flat, value.name.c_str(), static_cast<yoke_type>(value.type), value.rank(),
                  flatten(value.dims())};
  if (value.constant) {
    static_assert(std::is_trivially_destructible_v<FlatConstant>);
    flat.constant = std::pmr::polymorphic_allocator<>(&memory_).new_object<FlatConstant>(
        *value.constant, cache_);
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
  const auto* one = std::get_if<std::string>(&attribute);
  const auto texts = one != nullptr ? std::span(one, 1) : std::span(std::get<Strings>(attribute));
  return of(YOKE_ATTRIBUTE_STRINGS, texts.size(),
            keep(texts, [](const std::string& text) { return text.c_str(); }));
}

}  // namespace yoke
