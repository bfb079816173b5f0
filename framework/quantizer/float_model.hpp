// A model's main graph as the user wrote it, with each value's readers and constants at hand.
#pragma once

#include <yoke/options.hpp>

#include "formats/onnx.hpp"

namespace yoke {

class FloatModel {
 public:
  // `exact` names the nodes to leave alone. Throws ConfigError for an entry that matches none.
  explicit FloatModel(const Model& model, const Strings& exact = {});

  const Model::State& state() const { return model_.state(); }
  const std::vector<const OnnxNode*>& nodes() const { return nodes_; }  // in running order
  bool is_exact(const OnnxNode& node) const { return exact_.contains(node.shown_name()); }

  // Null unless the main graph defines it.
  const Value* find(const std::string& name) const;
  std::optional<int> rank(const std::string& name) const;
  // Whether it is a float32 tensor that is no constant.
  bool is_activation(const std::string& name) const;
  // Whether the caller or a body reads it, and so by its name.
  bool is_exposed(const std::string& name) const { return exposed_.contains(name); }
  // Null unless it has one use.
  const OnnxNode* sole_reader(const std::string& name) const;

  // A constant that may lie behind the nodes that exporters leave: reshapes, and a Transpose.
  struct Stored {
    Value value;         // in the shape that it has before any Transpose
    std::string source;  // the initializer or Constant that holds the elements
    bool is_transposed = false;
  };
  std::optional<Stored> stored(const std::string& name) const;
  // The elements of a float32 constant that is not transposed.
  std::optional<Tensor> floats(const std::string& name) const;

 private:
  Model model_;
  Graph graph_;
  std::vector<const OnnxNode*> nodes_;
  std::unordered_map<std::string, std::vector<const OnnxNode*>> readers_;
  std::unordered_map<std::string, Stored> stored_;
  std::unordered_set<std::string> exposed_, exact_;
};

bool is_op(const OnnxNode& node, std::initializer_list<std::string_view> ops);

// "" if it is left out.
const std::string& operand(const OnnxNode& node, size_t index);

template <class T>
T attribute(const OnnxNode& node, std::string_view key, T otherwise) {
  const auto found = node.attributes.find(key);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value != nullptr ? *value : otherwise;
}

}  // namespace yoke
