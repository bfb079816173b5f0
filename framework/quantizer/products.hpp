// Finds the convolutions and matrix products with constant weights, and what folds into them.
#pragma once

#include "quantizer/float_model.hpp"

namespace yoke {

// result = scale * (input x weights) + bias, with a scale and a bias for each output channel.
struct Product {
  const OnnxNode* node;
  FloatModel::Stored weights;
  bool has_rows = true;  // whether the node's operand has a row for each output channel
  // A MatMul of more than two axes takes no bias, so at most an Add follows it, and stays a node.
  bool takes_bias = true;
  std::vector<double> scale, bias;
  bool has_bias = false;

  std::vector<const OnnxNode*> folded;  // BatchNormalization, and Add and Mul by constants
  Strings sources;                      // the initializers behind all of the above
  bool ends_early = false;              // before an exact node that would have been folded

  bool is_convolution() const { return node->op == "Conv"; }
  const std::string& input() const { return node->inputs[0]; }
  int input_axis() const { return is_convolution() ? 1 : -1; }  // that of the channels
  const std::string& result() const { return (folded.empty() ? node : folded.back())->outputs[0]; }
  // The weights, in new memory, with the output channels on the first axis. They are not scaled.
  Tensor read_rows() const;
};

// Nothing is folded into it yet.
std::optional<Product> as_product(const FloatModel& model, const OnnxNode& node);

// Takes in the nodes after it that only scale and shift its channels.
void fold_followers(const FloatModel& model, Product& product);

}  // namespace yoke
