// Lowers a graph's nodes in order.
#include "compiler.hpp"

#include "formulas.hpp"
#include "ops/fusion.hpp"
#include "ops/operators.hpp"
#include "precision.hpp"
#include "quantized.hpp"

namespace yoke::opencl {
namespace {

void lower_nodes(Builder& builder, const QuantizedRewrite& rewrite) {
  const Graph& graph = builder.graph();
  for (const auto& dropped : rewrite.dropped()) builder.skip(graph.nodes[dropped.node]);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (builder.steps_by_node()[i] != Builder::kNoStep) continue;
    const Node& node = graph.nodes[i];
    if (builder.rehearses() && !refusal_of(graph, node).empty()) {
      builder.skip(node);
      for (const int value : node.inputs) {
        if (value >= 0) builder.tensor(value);
      }
    } else if (generator_of(graph, node) != nullptr) {
      // A node that can fail keeps its place in the order, and a launch that names it.
      builder.defer(node, !can_fail(graph, node));
    } else {
      builder.add_step(node, [&] { return lower(builder, node); });
    }
  }
}

}  // namespace

Plan compile_plan(Context& context, const Traits& traits, Graph graph) {
  Builder builder(context, traits, std::move(graph), lower_pending, /*rehearses=*/false);
  lower_nodes(builder, QuantizedRewrite(builder.plan().graph));
  return std::move(builder.plan());
}

std::vector<sdk::Answer> answer(Context& context, const Traits& traits, Graph graph) {
  std::vector<sdk::Answer> answers = sdk::answer_each(graph, refusal_of);
  Builder builder(context, traits, std::move(graph), lower_pending, /*rehearses=*/true);
  const QuantizedRewrite rewrite(builder.plan().graph);
  lower_nodes(builder, rewrite);
  std::vector<int> step_of = builder.steps_by_node();
  // The last first, since one may go with a later one.
  for (auto next = rewrite.dropped().rbegin(); next != rewrite.dropped().rend(); ++next) {
    const auto [node, into, is_weight] = *next;
    if (!answers[into].refusal.empty()) continue;
    step_of[node] = step_of[into];
    // Cut off from its layer, a weight would be dequantized, and perhaps copied, in every run.
    if (is_weight && step_of[into] == into) {
      answers[node].group_is_hard = answers[into].group_is_hard = true;
    }
  }
  for (int i = 0; i < std::ssize(answers); ++i) {
    if (!answers[i].refusal.empty()) continue;
    const int step = step_of[i];
    if (step != Builder::kNoStep && step != i) answers[i].group = answers[step].group = step + 1;
    const Factors factors = factors_of(traits, builder.graph(), builder.graph().nodes[i]);
    if (factors.type != YOKE_FLOAT32) answers[i].computes_in = factors.type;
    answers[i].remark = factors.remark;
  }
  return answers;
}

}  // namespace yoke::opencl
