// The operators, groups and roofline of a simulated device. It shares no code with the scheduler's
// estimates, which it is there to test.
#include "nodes.hpp"

#include <fnmatch.h>

namespace yoke::sim {
namespace {

using sdk::Graph;
using sdk::Node;

bool is_any(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node.op) != ops.end();
}

bool is_product(const Node& node) { return is_any(node, {"Conv", "MatMul", "Gemm"}); }

bool is_recurrent(const Node& node) { return is_any(node, {"LSTM", "GRU", "RNN"}); }

bool is_fusible(const Node& node) {
  return is_any(node, {"Add", "Mul", "Relu", "Clip", "Sigmoid", "Tanh", "Gelu", "Swish",
                       "HardSwish", "HardSigmoid"});
}

int index_of(const Graph& graph, const Node& node) {
  return static_cast<int>(&node - graph.nodes.data());
}

std::string refusal(const Settings& settings, const Graph& graph, const Node& node) {
  const auto names_it = [&](const std::string& glob) { return fits(glob, node.op); };
  if (std::ranges::any_of(settings.refuse, names_it) ||
      (!settings.only.empty() && std::ranges::none_of(settings.only, names_it))) {
    return "no " + node.op + " kernel";
  }
  const auto is_dynamic = [&](int id) {
    return id >= 0 && (graph.values[id].is_late() ||
                       !std::ranges::all_of(graph.values[id].dims, sdk::is_static));
  };
  if ((settings.flags & YOKE_STATIC_SHAPES) != 0 && (std::ranges::any_of(node.inputs, is_dynamic) ||
                                                     std::ranges::any_of(node.outputs, is_dynamic)))
    return "its shapes are not static";
  return "";
}

// The product with the DequantizeLinear of each input and its QuantizeLinear, or else nothing.
std::vector<int> quantized_unit(const Graph& graph, const Node& product) {
  const Node* last = graph.sole_reader(product.output());
  if (last == nullptr || last->op != "QuantizeLinear") return {};
  std::vector<int> unit{index_of(graph, product), index_of(graph, *last)};
  for (const int input : product.inputs) {
    if (input < 0) continue;
    const int producer = graph.values[input].producer;
    if (producer < 0 || graph.nodes[producer].op != "DequantizeLinear" ||
        graph.sole_reader(input) == nullptr) {
      return {};
    }
    unit.push_back(producer);
  }
  return unit;
}

void group_hard(const Graph& graph, std::vector<sdk::Answer>& answers) {
  for (const Node& node : graph.nodes) {
    if (!is_product(node)) continue;
    const std::vector<int> unit = quantized_unit(graph, node);
    if (!std::ranges::all_of(unit, [&](int i) { return answers[i].refusal.empty(); })) continue;
    for (const int i : unit) answers[i] = {.group = unit.front() + 1, .group_is_hard = true};
  }
  for (const Node& node : graph.nodes) {
    sdk::Answer& answer = answers[index_of(graph, node)];
    if (answer.group == 0 && answer.refusal.empty() &&
        (is_product(node) || is_any(node, {"QuantizeLinear", "DequantizeLinear"}))) {
      answer.refusal = "not part of a quantised product";
    }
  }
}

void group_soft(const Settings& settings, const Graph& graph, std::vector<sdk::Answer>& answers) {
  const auto is_free = [&](const Node& node) {
    const sdk::Answer& answer = answers[index_of(graph, node)];
    return answer.refusal.empty() && answer.group == 0;
  };
  for (const Node& head : graph.nodes) {
    if (!is_product(head) || !is_free(head)) continue;
    const int first = index_of(graph, head);
    for (size_t i = 0; i < 2 && computes_in(settings, graph, head) == YOKE_INT8; ++i)
      answers[first].group = answers[graph.in(head, i).producer].group = first + 1;
    for (const Node* next = graph.sole_reader(head.output());
         next != nullptr && is_fusible(*next) && is_free(*next);
         next = graph.sole_reader(next->output())) {
      answers[first].group = answers[index_of(graph, *next)].group = first + 1;
    }
  }
}

double operations(const Graph& graph, const Node& node, const int64_t* symbols) {
  const auto shape = [&](size_t i) { return graph.in(node, i).shape(symbols); };
  const auto count = [](const sdk::Shape& s) { return static_cast<double>(sdk::element_count(s)); };
  const auto per = [&](const sdk::Shape& s, int64_t size) {
    return size == 0 ? 0 : count(s) / static_cast<double>(size);
  };
  if (is_recurrent(node)) {
    return 2 * per(shape(0), shape(0).back()) * (count(shape(1)) + count(shape(2)));
  }
  if (!is_product(node) && node.op != "yoke.Attention") return 0;
  const sdk::Shape result = graph.out(node).shape(symbols);
  if (node.op == "Conv") return 2 * count(result) * per(shape(1), shape(1).front());
  if (node.op == "Gemm") return 2 * count(result) * per(shape(0), result.front());
  if (node.op == "MatMul") return 2 * count(result) * static_cast<double>(shape(0).back());
  const sdk::Shape keys = shape(1);
  return 2 * (count(shape(0)) + count(result)) * static_cast<double>(keys[keys.size() - 2]);
}

double traffic(const Graph& graph, const Node& node, const int64_t* symbols) {
  const auto bytes = [&](const std::vector<int>& values) {
    size_t sum = 0;
    for (const int id : values) {
      if (id >= 0 && !graph.values[id].is_late()) sum += graph.values[id].bytes(symbols);
    }
    return static_cast<double>(sum);
  };
  if (is_any(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})) return 0;
  if (is_recurrent(node)) {  // there is no cache, so each step reads R again
    const int64_t steps = graph.in(node, 0).shape(symbols).at(node.integer("layout"));
    return bytes({node.input(0), node.input(1)}) + bytes(node.outputs) +
           static_cast<double>(steps) * bytes({node.input(2)});
  }
  const bool reads_a_part = node.op.starts_with("Gather") || node.op == "Slice";
  return bytes(reads_a_part ? node.outputs : node.inputs) + bytes(node.outputs);
}

}  // namespace

bool fits(const std::string& glob, const std::string& text) {
  return fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

yoke_type computes_in(const Settings& settings, const Graph& graph, const Node& node) {
  if (!is_product(node) || graph.out(node).type != YOKE_FLOAT32) return 0;
  const auto has_codes = [&](size_t i) {
    const int producer = graph.in(node, i).producer;
    return producer >= 0 && graph.nodes[producer].op == "DequantizeLinear";
  };
  if (has_codes(0) && has_codes(1) && std::ranges::count(settings.narrow, YOKE_INT8) > 0)
    return YOKE_INT8;
  for (const yoke_type type : settings.narrow) {
    const int32_t named = type == YOKE_FLOAT16 ? YOKE_FP16 : YOKE_BF16;
    if (type != YOKE_INT8 && (node.precision == YOKE_HALF || node.precision == named)) return type;
  }
  return 0;
}

std::vector<sdk::Answer> judge(const Settings& settings, const Graph& graph) {
  std::vector<sdk::Answer> answers = sdk::answer_each(
      graph, [&](const Graph&, const Node& node) { return refusal(settings, graph, node); });
  if (settings.hard_groups) group_hard(graph, answers);
  if (settings.soft_groups) group_soft(settings, graph, answers);
  for (const Node& node : graph.nodes)
    answers[index_of(graph, node)].computes_in = computes_in(settings, graph, node);
  return answers;
}

std::vector<double> microseconds(const Settings& settings, const Graph& graph,
                                 const int64_t* symbols) {
  const std::vector<sdk::Answer> answers = judge(settings, graph);
  std::vector<double> times(graph.nodes.size());
  for (size_t i = 0; i < times.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (answers[i].group != 0 && !is_product(node)) continue;
    times[i] = settings.slowdown *
               std::max(microseconds_at(settings.gflops, operations(graph, node, symbols)),
                        microseconds_at(settings.gbps, traffic(graph, node, symbols)));
    if (answers[i].computes_in != 0) times[i] /= settings.narrow_gain;
    if (answers[i].computes_in == YOKE_INT8) times[i] /= settings.narrow_gain;
    if (fits(settings.laggards, node.name)) times[i] *= settings.lag;
  }
  return times;
}

}  // namespace yoke::sim
