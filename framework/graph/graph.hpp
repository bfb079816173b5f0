// The graph: values, the nodes that compute them, and what must hold of the inputs' shapes.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "graph/value.hpp"

namespace yoke {

using ValueId = int;
inline constexpr ValueId kOmitted = -1;
inline constexpr int kNoDevice = -1;

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
// A tensor attribute is a constant of the graph. It cannot cross the plugin ABI, so an operator
// that devices run moves it to an input.
struct TensorAttribute {
  ValueId value;
  auto operator<=>(const TensorAttribute&) const = default;
};
using Attribute = std::variant<int64_t, float, std::string, Ints, Floats, Strings, TensorAttribute>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Graph;

// What a node's inference is waiting to know of one of its inputs.
struct Blocker {
  enum class Need : uint8_t {
    shape,        // its rank, and an expression for each size
    elements,     // an expression for each element
    fixed_shape,  // each size as a number
    contents,     // the tensor itself
  };
  ValueId value;
  Need need;
};

struct Node {
  std::string name;
  std::string op;  // "Conv", or with its domain: "yoke.Attention"
  std::vector<ValueId> inputs, outputs;
  Attributes attributes;
  std::vector<int> origins;  // the positions of the user's nodes whose work it does
  int device = kNoDevice;    // set first by a pin, then by the scheduler
  Precision precision = Precision::exact;
  // The graphs among its attributes, with their inputs' types but no shapes. What they use of the
  // enclosing graph is the last `captures` inputs, of the node and of each body alike.
  std::map<std::string, std::shared_ptr<const Graph>> bodies;
  size_t captures = 0;
  std::optional<Blocker> blocker;  // while it is set, the outputs have only their types

  ValueId input(size_t i) const { return i < inputs.size() ? inputs[i] : kOmitted; }
  ValueId output(size_t i = 0) const { return i < outputs.size() ? outputs[i] : kOmitted; }

  template <class T>
  const T& get(std::string_view key) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) throw Error(op + " has no attribute " + std::string(key));
    return std::get<T>(found->second);
  }
  int64_t integer(std::string_view key) const { return get<int64_t>(key); }
};

// A rule of an operator that could not be proven for all input shapes; it is checked at each bind.
struct Guard {
  Dim slack;  // the rule holds where this is not negative
  std::string node, op, rule;
  std::vector<Value> operands;
};

// `node "fc" (MatMul) of float32[2,3], float32[4,5]: <rule>`
std::string broken_rule(std::string_view node, std::string_view op,
                        const std::vector<Value>& operands, std::string_view rule);

// Why one of the user's nodes is on no device.
enum class Fate : uint8_t { unused, constant, folded, shape_arithmetic, no_effect, host, deferred };

// Where a symbol gets its value: from one size, or one element, of a tensor.
struct SymbolSource {
  int symbol;
  bool is_element;
  size_t index;
};

struct Port {
  std::string name;
  ValueId value;
};

// Deques, so that references stay valid while a pass appends.
struct Graph {
  std::deque<Value> values;
  std::deque<Node> nodes;  // in an order in which they can run
  std::vector<Port> inputs;
  std::vector<Port> outputs;  // any value may be one, even several times
  int symbol_count = 0;
  std::multimap<ValueId, SymbolSource> sources;
  std::vector<Guard> guards;  // in the order of their nodes: each may rely on those before it
  std::set<Dim> guarded;
  std::map<int, Fate> fates;  // by the user's node; counts only if no node has it as an origin

  ValueId add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size()) - 1;
  }
  const Value& in(const Node& node, size_t i) const { return values.at(node.input(i)); }
  const Value& out(const Node& node, size_t i = 0) const { return values.at(node.output(i)); }

  // A new symbol for a size or an element of `value`.
  Dim add_symbol(ValueId value, bool is_element, size_t index, std::string name);
  void retire(const Node& node, Fate fate);
  // For each value, how many node inputs and graph outputs it is.
  std::vector<int> count_readers() const;
  // Throws InputError for the first guard that fails.
  void check_guards(Evaluator& evaluate) const;
};

// Gives the node changed copies of its bodies, which other graphs may share.
void change_bodies(Node& node, const std::function<void(Graph&)>& change);

// Moves every constant into memory, so that no later change to a file can reach the graph.
void hold_constants(Graph& graph);

}  // namespace yoke
