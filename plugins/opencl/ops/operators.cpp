// Finds a node's operator among the families.
#include "ops/operators.hpp"

#include <map>

#include "kernels/arguments.h"

namespace yoke::opencl {
namespace {

const std::multimap<std::string_view, Operator>& all_operators() {
  static const auto operators = [] {
    std::multimap<std::string_view, Operator> all;
    for (const auto family :
         {attention_operators, block_operators, conv_operators, conversion_operators,
          elementwise_operators, gather_operators, matmul_operators, movement_operators,
          pool_operators, recurrent_operators, reduction_operators, row_operators,
          sampling_operators, selection_operators, signal_operators, volume_operators}) {
      for (const Operator& op : family()) all.emplace(op.name, op);
    }
    return all;
  }();
  return operators;
}

struct Verdict {
  const Operator* op = nullptr;
  std::string refusal;
};

Verdict judge(const Graph& graph, const Node& node) {
  const auto [begin, end] = all_operators().equal_range(node.op);
  if (begin == end) return {.refusal = "no " + node.op + " kernel"};
  for (const int value : values_of(node)) {
    if (graph.values[value].rank() > kMaxRank) {
      return {.refusal = fmt::format("no kernel for more than {} axes", int{kMaxRank})};
    }
  }
  Verdict verdict;
  for (auto entry = begin; entry != end; ++entry) {
    verdict.refusal = entry->second.refusal(graph, node);
    if (verdict.refusal.empty()) return {.op = &entry->second};
  }
  return verdict;
}

}  // namespace

std::string refusal_of(const Graph& graph, const Node& node) { return judge(graph, node).refusal; }

Generator generator_of(const Graph& graph, const Node& node) {
  const Operator* op = judge(graph, node).op;
  return op != nullptr ? op->generate : nullptr;
}

Step lower(Builder& builder, const Node& node) {
  const Verdict verdict = judge(builder.graph(), node);
  if (verdict.op == nullptr) throw sdk::Error(about(node, verdict.refusal), YOKE_REFUSED);
  return verdict.op->lower(builder, node);
}

int choice_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  const auto* const found = std::ranges::find(choices, text);
  if (found == choices.end()) throw sdk::Error(fmt::format("unknown mode \"{}\"", text));
  return static_cast<int>(found - choices.begin());
}

std::string no_kernel_for(yoke_type type) {
  return fmt::format("no {} kernel", sdk::type_info(type).name);
}

std::string unless_movable(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  const size_t bytes = sdk::type_info(type).bytes;
  return bytes > 0 && bytes <= sizeof(uint64_t) ? "" : no_kernel_for(type);
}

std::string unless_arithmetic(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  return arithmetic_type(type).empty() ? no_kernel_for(type) : "";
}

std::string unless_float32(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  return type == YOKE_FLOAT32 ? "" : no_kernel_for(type);
}

std::string unless_float32_images(const Graph& graph, const Node& node) {
  const int axes = graph.in(node, 0).rank() - 2;
  if (axes != 1 && axes != 2) return fmt::format("no {}-D kernel", axes);
  return unless_float32(graph, node);
}

std::string unless_float32_volumes(const Graph& graph, const Node& node) {
  return (graph.in(node, 0).rank() == 5 ? unless_float32 : unless_float32_images)(graph, node);
}

}  // namespace yoke::opencl
