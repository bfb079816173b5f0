// The operators that the plugin runs. Each family keeps its table beside its code.
#pragma once

#include "binder.hpp"
#include "builder.hpp"

namespace yoke::opencl {

class Fusion;

// Writes the code for element `index` of `value`, one of the node's outputs, and names its result.
using Generator = std::string (*)(Fusion&, const Node&, int value, const std::string& index);

// Several may share a name. The first that does not refuse a node gets it.
struct Operator {
  std::string_view name;
  // Why the node cannot run here, or "". It judges the node alone, since any set of accepted
  // nodes may come to be compiled.
  std::string (*refusal)(const Graph&, const Node&);
  // Asks for the node's kernels and tensors. The step may be empty.
  Step (*lower)(Builder&, const Node&);
  // In place of `lower`, for an operator that any fused kernel can compute on the fly.
  Generator generate = nullptr;
};

std::vector<Operator> attention_operators();
std::vector<Operator> block_operators();  // before the general kernels of the same operators
std::vector<Operator> conv_operators();
std::vector<Operator> conversion_operators();
std::vector<Operator> elementwise_operators();
std::vector<Operator> gather_operators();
std::vector<Operator> matmul_operators();
std::vector<Operator> movement_operators();
std::vector<Operator> pool_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> row_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> selection_operators();
std::vector<Operator> signal_operators();
std::vector<Operator> volume_operators();

std::string refusal_of(const Graph& graph, const Node& node);
// Null unless the node is accepted, by an operator that has one.
Generator generator_of(const Graph& graph, const Node& node);
Step lower(Builder& builder, const Node& node);

// The position of an attribute's text among those that the host allows.
int choice_of(std::string_view text, std::initializer_list<std::string_view> choices);

// Refusals that families share. They judge the first input.
std::string no_kernel_for(yoke_type type);
std::string unless_movable(const Graph& graph, const Node& node);
std::string unless_arithmetic(const Graph& graph, const Node& node);
std::string unless_float32(const Graph& graph, const Node& node);
std::string unless_float32_images(const Graph& graph, const Node& node);
std::string unless_float32_volumes(const Graph& graph, const Node& node);  // or images

}  // namespace yoke::opencl
