// What an operator's `infer` works with: its node's inputs, its rules and its results.
#pragma once

#include "ops/known.hpp"

namespace yoke {

enum class Types { floats, numbers, integers, indices, bools, strings };

// Every output starts with the first input's type. Set types first: asking for what is not known
// yet (see ops/known.hpp) ends the inference, which starts again when more is.
class Inference {
 public:
  Graph& graph;
  Node& node;

  bool has(size_t input) const { return node.input(input) != kOmitted; }
  const Value& value(size_t input) const { return graph.in(node, input); }
  DataType type(size_t input) const { return value(input).type; }
  const Dims& shape(size_t input) const { return known_shape(graph, node.input(input)); }
  int rank(size_t input) const { return static_cast<int>(shape(input).size()); }
  const Dims& elements(size_t input) { return known_elements(graph, node.input(input)); }
  Ints fixed_shape(size_t input) const { return yoke::fixed_shape(graph, node.input(input)); }
  int64_t fixed_size(size_t input, size_t axis) const;
  Ints ints(size_t input);      // its contents
  double number(size_t input);  // its contents, which must be one element

  void expect(size_t input, Types types) const;
  void expect_same_type(std::initializer_list<size_t> inputs) const;  // omitted ones are skipped
  void expect_rank(size_t input, int rank) const;
  void check(bool holds, std::string_view rule) const;

  // Rules on sizes. One that is neither proven nor disproven becomes a guard of the graph.
  void require_at_least(const Dim& size, const Dim& least, std::string_view rule);
  Dim require_equal(const Dim& a, const Dim& b, std::string_view rule);  // gives the simpler one
  Dims broadcast(const Dims& a, const Dims& b);
  void require_broadcasts_to(const Dims& from, const Dims& to, std::string_view rule);

  size_t axis(int64_t axis, int rank) const;  // counted from the front
  size_t axis_attribute(int rank);            // likewise for `axis`, which it rewrites
  std::vector<bool> axis_set(const Ints& axes, int rank) const;

  void set_type(DataType type, size_t output = 0);
  // A size that depends on the work itself is Dim::unknown(); the kernel then reports it.
  void set_shape(Dims shape, size_t output = 0);
  // Type, container and whatever is known of the shape, unchecked: for the host's operators.
  void set_form(const Value& like, size_t output = 0);
  // Follows the contents of output 0, if its type and shape allow. `compute` may ask for elements.
  void follow(const std::function<Dims()>& compute);

 private:
  friend void infer(Graph& graph, Node& node);
  Inference(Graph& owner, Node& inferred) : graph(owner), node(inferred) {}
  std::vector<Value> operands(size_t most) const;
};

// Sets or clears the node's blocker. Throws ModelError, naming the node, its inputs and the rule,
// if the node is not valid.
void infer(Graph& graph, Node& node);

}  // namespace yoke
