// A plugin's own copy of the host's graph, with each value's producer and readers.
#pragma once

#include <yoke_plugin.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"
#include "types.hpp"

inline bool operator==(const yoke_dim& a, const yoke_dim& b) {
  return a.symbol < 0 ? b.symbol < 0 && a.value == b.value : a.symbol == b.symbol;
}

namespace yoke::sdk {

using Shape = std::vector<int64_t>;

inline int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

inline bool is_static(const yoke_dim& dim) { return dim.symbol < 0; }

// `symbols` may be null if every dimension is static.
inline Shape evaluate(std::span<const yoke_dim> dims, const int64_t* symbols) {
  Shape shape;
  shape.reserve(dims.size());
  for (const yoke_dim& dim : dims) {
    if (!is_static(dim) && symbols == nullptr) throw Error("a size is not known before bind");
    shape.push_back(is_static(dim) ? dim.value : symbols[dim.symbol]);
  }
  return shape;
}

// Read-only bytes, which last as long as any copy of `data`.
struct Blob {
  std::shared_ptr<const void> data;  // null on a miss
  size_t bytes = 0;

  static Blob adopt(const yoke_blob& blob) {
    return {{blob.data, [blob](const void*) { blob.release(blob.owner); }}, blob.bytes};
  }
};

struct Value {
  std::string name;
  yoke_type type = 0;
  std::vector<yoke_dim> dims;
  std::optional<yoke_constant> constant;
  std::optional<std::vector<yoke_dim>> elements;
  int producer = -1;         // a node's index; -1 for inputs and constants
  std::vector<int> readers;  // a node that reads it twice is listed twice
  int input = -1;            // its place among the graph's inputs
  int output = -1;           // its place among the graph's outputs

  int rank() const { return static_cast<int>(dims.size()); }
  // Whether a size is known only once its node has run. It then has no shape() or bytes().
  bool is_late() const { return std::count(dims.begin(), dims.end(), yoke_dim{-1, YOKE_LATE}) > 0; }
  Shape shape(const int64_t* symbols = nullptr) const { return evaluate(dims, symbols); }
  size_t bytes(const int64_t* symbols = nullptr) const {
    return static_cast<size_t>(element_count(shape(symbols))) * type_info(type).bytes;
  }
  Shape ints(const int64_t* symbols = nullptr) const {
    if (!elements) throw Error("the contents of \"" + name + "\" are not known before the run");
    return evaluate(*elements, symbols);
  }

  // These are yoke_constant's. Only during query and compile; from any thread.
  void read(size_t offset, size_t length, void* into) const {
    call(&yoke_constant::read, offset, length, into);
  }
  std::array<uint64_t, 2> digest() const {
    std::array<uint64_t, 2> digest{};
    call(&yoke_constant::digest, digest.data());
    return digest;
  }
  std::array<uint64_t, 2> fingerprint() const {
    std::array<uint64_t, 2> fingerprint{};
    call(&yoke_constant::fingerprint, fingerprint.data());
    return fingerprint;
  }
  Blob map() const {
    yoke_blob blob{};
    call(&yoke_constant::map, &blob);
    return Blob::adopt(blob);
  }
  template <class T>
  std::vector<T> read_all() const {
    std::vector<T> data(bytes() / sizeof(T));
    read(0, data.size() * sizeof(T), data.data());
    return data;
  }

 private:
  template <class Function, class... Arguments>
  void call(Function yoke_constant::*function, Arguments... arguments) const {
    if (!constant) throw Error("\"" + name + "\" is not a constant");
    yoke_error error;
    check(((*constant).*function)(constant->source, arguments..., &error), error);
  }
};

struct Attribute {
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
};

struct Node {
  std::string name;
  std::string op;  // "Conv", or with its domain: "yoke.Attention"
  std::vector<int> inputs, outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  int32_t precision = YOKE_EXACT;

  // -1 where an optional input or output is omitted.
  int input(size_t i) const { return i < inputs.size() ? inputs[i] : -1; }
  int output(size_t i = 0) const { return i < outputs.size() ? outputs[i] : -1; }

  bool has(std::string_view key) const { return attributes.find(key) != attributes.end(); }
  const Attribute& attribute(std::string_view key) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) throw Error(op + " has no attribute " + std::string(key));
    return found->second;
  }
  const std::vector<int64_t>& ints(std::string_view key) const { return attribute(key).ints; }
  int64_t integer(std::string_view key) const { return ints(key).at(0); }
  float real(std::string_view key) const { return attribute(key).floats.at(0); }
  const std::string& text(std::string_view key) const { return attribute(key).strings.at(0); }
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> inputs, outputs;
  size_t symbol_count = 0;
  Shape likely_symbols;

  explicit Graph(const yoke_graph& graph)
      : inputs(graph.inputs, graph.inputs + graph.input_count),
        outputs(graph.outputs, graph.outputs + graph.output_count),
        symbol_count(graph.symbol_count),
        likely_symbols(graph.likely_symbols, graph.likely_symbols + graph.symbol_count),
        source_(graph.source),
        as_onnx_(graph.as_onnx) {
    values.reserve(graph.value_count);
    nodes.reserve(graph.node_count);
    for (size_t i = 0; i < graph.value_count; ++i) {
      add_value(*YOKE_AT(const yoke_value, graph.values, graph.value_stride, i));
    }
    for (size_t i = 0; i < graph.node_count; ++i) {
      add_node(*YOKE_AT(const yoke_node, graph.nodes, graph.node_stride, i));
    }
    for (size_t i = 0; i < inputs.size(); ++i) values[inputs[i]].input = static_cast<int>(i);
    for (size_t i = 0; i < outputs.size(); ++i) values[outputs[i]].output = static_cast<int>(i);
  }

  const Value& in(const Node& node, size_t i) const { return values.at(node.input(i)); }
  const Value& out(const Node& node, size_t i = 0) const { return values.at(node.output(i)); }

  // The node that may absorb `value` in a fusion: its only reader, if nothing outside needs it.
  const Node* sole_reader(int value) const {
    const Value& v = values[value];
    return v.readers.size() == 1 && v.output < 0 ? &nodes[v.readers[0]] : nullptr;
  }

  // Value i is named "v<i>" and node i "n<i>". Only during query and compile.
  std::string as_onnx() const {
    std::string model;
    const auto append = [](void* user, const void* data, size_t bytes) {
      static_cast<std::string*>(user)->append(static_cast<const char*>(data), bytes);
    };
    yoke_error error;
    check(as_onnx_(source_, append, &model, &error), error);
    return model;
  }

 private:
  const void* source_;
  decltype(yoke_graph::as_onnx) as_onnx_;

  void add_value(const yoke_value& from) {
    Value& value = values.emplace_back();
    value.name = from.name;
    value.type = from.type;
    value.dims.assign(from.dims, from.dims + from.rank);
    if (from.constant != nullptr) value.constant = *from.constant;
    if (from.elements != nullptr) {
      value.elements.emplace(from.elements, from.elements + element_count(value.shape()));
    }
  }

  void add_node(const yoke_node& from) {
    const int index = static_cast<int>(nodes.size());
    Node& node = nodes.emplace_back();
    node.name = from.name;
    node.precision = from.precision;
    node.op = *from.domain == '\0' ? from.op : std::string(from.domain) + "." + from.op;
    node.inputs.assign(from.inputs, from.inputs + from.input_count);
    node.outputs.assign(from.outputs, from.outputs + from.output_count);
    for (const int value : node.inputs) {
      if (value >= 0) values[value].readers.push_back(index);
    }
    for (const int value : node.outputs) {
      if (value >= 0) values[value].producer = index;
    }
    for (size_t i = 0; i < from.attribute_count; ++i) {
      const auto& given = *YOKE_AT(const yoke_attribute, from.attributes, from.attribute_stride, i);
      Attribute& to = node.attributes[given.name];
      const auto copy = [&](auto& list, const auto* data) {
        list.assign(data, data + given.count);
      };
      if (given.kind == YOKE_ATTRIBUTE_INTS) copy(to.ints, static_cast<const int64_t*>(given.data));
      if (given.kind == YOKE_ATTRIBUTE_FLOATS)
        copy(to.floats, static_cast<const float*>(given.data));
      if (given.kind == YOKE_ATTRIBUTE_STRINGS) {
        copy(to.strings, static_cast<const char* const*>(given.data));
      }
    }
  }
};

}  // namespace yoke::sdk
