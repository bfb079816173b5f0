// Replaces patterns of nodes by others that compute the same.
//
// A rule replaces only the last node of its pattern. The rest stay until remove_unused finds that
// nothing reads them, so a value with a second reader, or one that is an output, is never lost.
#pragma once

#include <functional>

#include "ops/builder.hpp"

namespace yoke {

// What a rule sees of the graph from the last node of a possible pattern.
class Site : public Builder {
 public:
  const Node& root;

  // The node that gives `value`, if it has that operator and is pinned as the root is.
  const Node* made_by(ValueId value, std::string_view op) const;
  // As of the start of the pass; graph outputs count.
  int readers(ValueId value) const;
  // The number in a float32 constant of one element.
  std::optional<float> number(ValueId value) const;
  // Whether that is `expected`, rounded to float32 or to a type that the root may compute in.
  bool is_about(ValueId value, double expected) const;

  // For a node with two inputs that commute: the one beside an input that `fits`; else kOmitted.
  static ValueId beside(const Node* node, const std::function<bool(ValueId)>& fits);
  ValueId beside(const Node* node, double constant) const;

  // Ends a rule that has matched: the root's output becomes `value`.
  bool replace_with(ValueId value);

 private:
  friend bool rewrite(Graph&, const std::vector<std::function<bool(Site&)>>&);
  Site(Graph& target, const Node& node, const std::vector<int>& producers,
       const std::vector<int>& readers)
      : Builder(target, node),
        root(node),
        producers_(producers),
        readers_(readers),
        first_new_node_(target.nodes.size()) {}
  Node* producer(ValueId value) const;
  void inherit_from_pattern();

  const std::vector<int>& producers_;
  const std::vector<int>& readers_;
  size_t first_new_node_;
};

// A rule adds nothing and returns false, or else gives all of the root's outputs.
using Rule = std::function<bool(Site&)>;

// Offers each node, in order, to the rules until one takes it. Returns whether any did.
bool rewrite(Graph& graph, const std::vector<Rule>& rules);

void remove_unused(Graph& graph);

// Whether the node's result is its first input's bytes, perhaps in another shape.
bool keeps_bytes(const Node& node);

// What one node may compute in, if it does the work of two.
Precision stricter(Precision a, Precision b);

}  // namespace yoke
