// Answers a query by the rules that compile follows.
#include "answers.hpp"

#include <yoke_sdk/quantized.hpp>

#include "expose_codes.hpp"
#include "factors.hpp"
#include "fusion.hpp"

namespace yoke::cpu {
namespace {

// Whether it is a DequantizeLinear that will have no step, or a node that expose_codes has emptied.
bool is_free(const Cpu& cpu, const Graph& graph, const Node& node) {
  if (node.op != kDecode && node.op != "DequantizeLinear") return node.op.empty();
  const Value& result = graph.out(node);
  const auto takes_codes = [&](int reader) {
    return form_of(cpu, graph, graph.nodes[reader]) == Form::int8;
  };
  return sdk::QuantizedConstant::of(graph, node.output()) ||
         (result.output < 0 && std::ranges::all_of(result.readers, takes_codes));
}

void describe_arithmetic(const Cpu& cpu, const Graph& graph, const Node& node,
                         sdk::Answer& answer) {
  const Form form = form_of(cpu, graph, node);
  if (form == Form::int8) answer.computes_in = YOKE_INT8;
  if (form == Form::bf16) answer.computes_in = YOKE_BFLOAT16;
  if (form != Form::f32 || find_operator(node.op)->head == nullptr) return;
  if (node.precision == YOKE_FP16) {
    answer.remark = "the CPU has no float16 products, so it computes in float32";
  } else if (node.precision != YOKE_EXACT && !cpu.has(Form::bf16)) {
    answer.remark = "this CPU has no bfloat16 instructions, so it computes in float32";
  }
}

}  // namespace

std::vector<sdk::Answer> answer(const Cpu& cpu, const Graph& given) {
  constexpr double kNoTime = 1e-3;  // 0 would leave the estimate to the host
  std::vector<sdk::Answer> answers = sdk::answer_each(given, refusal);
  std::optional<Graph> rewritten;
  if (std::ranges::count(given.nodes, "DequantizeLinear", &Node::op) > 0) {
    expose_codes(rewritten.emplace(given));
  }
  const Graph& graph = rewritten ? *rewritten : given;
  Groups groups(graph);
  for (size_t i = 0; i < answers.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!answers[i].refusal.empty()) continue;
    if (is_free(cpu, graph, node)) {
      answers[i].microseconds = kNoTime;
    } else {
      if (!groups.is_absorbed(node)) group_tail(cpu, graph, groups, node);
      describe_arithmetic(cpu, graph, node, answers[i]);
    }
    answers[i].group = groups.leader(node) + 1;
  }
  return answers;
}

}  // namespace yoke::cpu
