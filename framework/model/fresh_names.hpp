// Names for what is added to a model's document.
#pragma once

#include "formats/onnx.hpp"

namespace yoke {

class FreshNames {
 public:
  // `graph` is the model's own, perhaps changed since.
  FreshNames(const Model::State& model, const OnnxGraph& graph);

  // `wanted`, with a number after it if a value or a node has that name already.
  std::string operator()(const std::string& wanted);
  // A node with one output, which is called as the node is.
  OnnxNode node(const std::string& wanted, std::string op, Strings inputs, Attributes attributes);

 private:
  std::unordered_set<std::string> taken_;
};

}  // namespace yoke
