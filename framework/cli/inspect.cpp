// `yoke inspect`: what a model holds, without compiling it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <yoke/yoke.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace yoke::cli {
namespace {

Json describe(const ValueInfo& value) {
  Json shape;
  if (value.shape) {
    shape = Json::array();
    for (const Dimension& dimension : *value.shape) {
      std::visit([&](const auto& size) { shape.push_back(size); }, dimension);
    }
  }
  return {{"name", value.name}, {"type", to_string(value.type)}, {"shape", shape}};
}

Json describe(const std::vector<ValueInfo>& values) {
  Json described = Json::array();
  for (const ValueInfo& value : values) described.push_back(describe(value));
  return described;
}

// The most frequent first.
std::vector<std::pair<std::string, int>> count_operators(const Model& model) {
  std::map<std::string, int> counts;
  for (const NodeInfo& node : model.nodes()) ++counts[node.op];
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return sorted;
}

void print_model_json(const Model& model, const Request& request) {
  Json operators = Json::object(), nodes = Json::array();
  for (const auto& [op, count] : count_operators(model)) operators[op] = count;
  for (const NodeInfo& node : model.nodes())
    nodes.push_back({{"name", node.name}, {"op", node.op}});
  Json json{{"name", model.name()},
            {"producer", model.producer()},
            {"opset", model.opset()},
            {"precision", model.precision()},
            {"weight_bytes", model.weight_bytes()},
            {"inputs", describe(model.inputs())},
            {"outputs", describe(model.outputs())},
            {"operators", operators},
            {"nodes", nodes}};
  if (request.ranges) {
    Json& ranges = json["ranges"] = Json::array();
    for (const auto& [name, range] : Calibration::of(model).values)
      ranges.push_back({{"name", name}, {"low", range.low}, {"high", range.high}});
  }
  if (request.every_value) {
    Json& values = json["values"] = Json::array();
    for (const ScopedValue& value : model.values())
      values.emplace_back(describe(value.info))["scope"] = value.scope;
  }
  print_json(json);
}

void print_model(const Model& model, const Request& request) {
  Table table{{"name", model.name()},
              {"producer", model.producer()},
              {"opset", fmt::to_string(model.opset())},
              {"precision", std::string(model.precision())},
              {"weights", format_bytes(model.weight_bytes())}};
  for (const ValueInfo& in : model.inputs()) table.push_back({"input", in.name, to_string(in)});
  for (const ValueInfo& out : model.outputs())
    table.push_back({"output", out.name, to_string(out)});
  table.push_back({"nodes", fmt::to_string(model.nodes().size())});
  if (request.every_node) {
    for (const NodeInfo& node : model.nodes()) table.push_back({"", node.op, node.name});
  } else {
    for (const auto& [op, count] : count_operators(model)) {
      table.push_back({"", op, fmt::to_string(count)});
    }
  }
  print_table(table);
  if (request.ranges) {
    Table ranges{{"value", "low", "high"}};
    for (const auto& [name, range] : Calibration::of(model).values)
      ranges.push_back({name, fmt::format("{:.6g}", range.low), fmt::format("{:.6g}", range.high)});
    print("\n");
    print_table(ranges);
  }
  if (!request.every_value) return;
  Table values{{"value", "type and shape", "inside"}};
  for (const ScopedValue& value : model.values())
    values.push_back({value.info.name, to_string(value.info), value.scope});
  print("\n");
  print_table(values);
}

}  // namespace

void inspect_command(const Request& request) {
  Deployment deployment = deploy(request);
  show_progress("Reading the model");
  const Model model = load_model(deployment, request);
  request.json ? print_model_json(model, request) : print_model(model, request);
}

}  // namespace yoke::cli
