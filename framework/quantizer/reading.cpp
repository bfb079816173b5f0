// What a model tells of its quantization, and of its files.
#include <algorithm>
#include <yoke/quantize.hpp>
#include <yoke_sdk/types.hpp>

#include "quantizer/float_model.hpp"

namespace yoke {
namespace {

std::optional<double> number_of(const FloatModel& model, const std::string& name) {
  const auto stored = model.stored(name);
  if (!stored || product(stored->value.dims()) != 1) return std::nullopt;
  return stored->value.read().to_doubles()[0];
}

// From its first code to its last, if all of a QuantizeLinear's elements share one scale.
std::optional<Statistics> range_of(const FloatModel& model, const OnnxNode& node) {
  const DataType type = model.find(node.outputs[0])->type;
  const std::optional<double> scale = number_of(model, operand(node, 1));
  const std::optional<double> zero =
      operand(node, 2).empty() ? 0.0 : number_of(model, operand(node, 2));
  if (!scale || !zero || !is_integer(type)) return std::nullopt;
  const int count = 1 << sdk::type_info(static_cast<yoke_type>(type)).bits;
  const int first = to_string(type).starts_with('u') ? 0 : -count / 2;
  const auto a = static_cast<float>((first - *zero) * *scale);
  const auto b = static_cast<float>((first + count - 1 - *zero) * *scale);
  const float low = std::min(a, b), high = std::max(a, b);
  return Statistics{low, high, low, high};
}

bool is_quantize(const OnnxNode& node) {
  return is_op(node, {"QuantizeLinear", "com.microsoft.QuantizeLinear"});
}
bool is_dequantize(const OnnxNode& node) { return node.op.ends_with("DequantizeLinear"); }

}  // namespace

Calibration Calibration::of(const Model& quantized) {
  const FloatModel model(quantized);
  Calibration result;
  for (const OnnxNode* node : model.nodes()) {
    if (!is_quantize(*node) || model.stored(node->inputs[0])) continue;
    const std::optional<Statistics> range = range_of(model, *node);
    if (!range) continue;
    // An output's name belongs to what comes out of the codes.
    const OnnxNode* next = model.sole_reader(node->outputs[0]);
    const bool is_output =
        next != nullptr && is_dequantize(*next) && model.is_exposed(next->outputs[0]);
    result.values[is_output ? next->outputs[0] : node->inputs[0]] = *range;
  }
  quantized.state().files.check_unchanged();
  return result;
}

std::vector<NodeInfo> quantized_nodes(const Model& model) {
  const FloatModel floats(model);
  std::set<std::string> weights;
  std::vector<NodeInfo> nodes;
  for (const OnnxNode* node : floats.nodes()) {
    if (is_dequantize(*node) && floats.stored(node->inputs[0])) weights.insert(node->outputs[0]);
    if (is_op(*node, {"Conv", "Gemm", "MatMul"}) && weights.contains(node->inputs[1]))
      nodes.push_back({node->shown_name(), node->op});
  }
  return nodes;
}

std::vector<std::filesystem::path> source_files(const Model& model) {
  const ModelFiles& files = model.state().files;
  std::vector<std::filesystem::path> paths{files.model->path()};
  for (const auto& file : files.external) paths.push_back(file.second->path());
  std::erase(paths, std::filesystem::path());  // of a model that was made in memory
  return paths;
}

}  // namespace yoke
