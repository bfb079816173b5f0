// Decides which nodes work on codes, and which values are rounded to them. Codes begin at the
// results of convolutions, and are carried on only as far as they reach another product. So the
// residual streams, norms and masks of a transformer stay floats.
#include "quantizer/scheme.hpp"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

bool only_moves(const OnnxNode& node) {
  return is_op(node, {"Concat", "DepthToSpace", "Flatten", "GlobalMaxPool", "Identity", "MaxPool",
                      "Pad", "Reshape", "Resize", "Slice", "SpaceToDepth", "Split", "Squeeze",
                      "Transpose", "Unsqueeze", "Upsample"});
}

bool computes_on_codes(const OnnxNode& node) {
  return is_op(node, {"Add", "AveragePool", "Clip", "GlobalAveragePool", "HardSigmoid", "HardSwish",
                      "LeakyRelu", "Mul", "ReduceMean", "Relu", "Sigmoid", "Tanh"});
}

size_t data_count(const OnnxNode& node) {
  return is_op(node, {"Add", "Concat", "Mul"}) ? node.inputs.size() : 1;
}

class Chooser {
 public:
  Chooser(const FloatModel& model, bool all_results,
          const std::function<bool(const std::string&)>& usable)
      : model_(model), all_results_(all_results), usable_(usable) {}

  Scheme choose() && {
    for (const OnnxNode* node : model_.nodes()) add_product(*node);
    for (const OnnxNode* node : model_.nodes()) consider(*node);
    std::set<std::string> wanted;
    for (const Product& product : scheme_.products) wanted.insert(product.input());
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      const auto is_wanted = [&](const Result& result) { return wanted.contains(result.name); };
      if (!all_results_ && std::ranges::none_of(step->results, is_wanted)) continue;
      keep(*step);
      wanted.insert(step->node->inputs.begin(), step->node->inputs.end());
    }
    return std::move(scheme_);
  }

 private:
  struct Result {
    std::string name;
    const OnnxNode* clip = nullptr;
  };
  struct Step {
    const OnnxNode* node;
    std::vector<Result> results;
  };

  bool is_usable(const std::string& name) const {
    return model_.is_activation(name) && (!usable_ || usable_(name));
  }

  // A result is rounded after the Relu or Clip that follows, which spends no code on what they cut.
  std::optional<Result> after_clip(const std::string& name) {
    const OnnxNode* next = model_.sole_reader(name);
    if (next == nullptr || !bounds_of(model_, *next)) return Result{name};
    if (model_.is_exact(*next)) return std::nullopt;
    return Result{next->outputs[0], next};
  }

  void add_product(const OnnxNode& node) {
    std::optional<Product> product = as_product(model_, node);
    if (!product || !is_usable(product->input())) return;
    // A device that needs codes after a MatMul needs them before the Add too.
    if (product->takes_bias || !all_results_) fold_followers(model_, *product);
    if (product->is_convolution()) convolved_.insert(product->input());
    if ((product->is_convolution() || all_results_) && !product->ends_early) {
      if (const auto result = after_clip(product->result()); result && is_usable(result->name)) {
        scheme_.results[result->name] = result->clip;
        coded_.insert(result->name);
      }
    }
    scheme_.products.push_back(std::move(*product));
  }

  // The gate of x * Sigmoid(x) is not rounded: the two nodes are one activation.
  bool is_gate(const OnnxNode& node) const {
    if (all_results_ || !is_op(node, {"HardSigmoid", "Sigmoid"})) return false;
    const OnnxNode* next = model_.sole_reader(node.outputs[0]);
    return next != nullptr && next->op == "Mul" &&
           std::ranges::count(next->inputs, node.inputs[0]) == 1;
  }

  void consider(const OnnxNode& node) {
    if (model_.is_exact(node) || !(only_moves(node) || computes_on_codes(node))) return;
    const std::span data = std::span(node.inputs).first(data_count(node));
    const auto is_coded = [&](const std::string& name) { return coded_.contains(name); };
    const auto is_at_hand = [&](const std::string& name) {
      return is_coded(name) || convolved_.contains(name) || gates_.contains(name);
    };
    if (std::ranges::none_of(data, is_coded) || !std::ranges::all_of(data, is_at_hand)) return;
    if (is_gate(node)) {
      gates_.insert(node.outputs[0]);
      return;
    }
    Step step{&node};
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      const std::optional<Result> result = only_moves(node) ? Result{output} : after_clip(output);
      if (!result || !is_usable(result->name)) return;
      step.results.push_back(*result);
    }
    for (const Result& result : step.results) coded_.insert(result.name);
    steps_.push_back(std::move(step));
  }

  void keep(const Step& step) {
    const OnnxNode& node = *step.node;
    const auto is_gate = [&](const std::string& name) { return gates_.contains(name); };
    scheme_.followers[&node] = std::ranges::any_of(node.inputs, is_gate) ? 0 : data_count(node);
    for (const Result& result : step.results) {
      scheme_.results[result.name] = result.clip;
      for (size_t i = 0; only_moves(node) && i < data_count(node); ++i)
        scheme_.ties.emplace_back(node.inputs[i], result.name);
    }
  }

  const FloatModel& model_;
  bool all_results_;
  const std::function<bool(const std::string&)>& usable_;
  Scheme scheme_;
  std::vector<Step> steps_;  // the followers that there could be
  std::set<std::string> coded_, convolved_, gates_;
};

}  // namespace

std::set<std::string> Scheme::values() const {
  std::set<std::string> names;
  for (const Product& product : products) names.insert(product.input());
  for (const auto& result : results) names.insert(result.first);
  return names;
}

Scheme choose_scheme(const FloatModel& model, bool all_results,
                     const std::function<bool(const std::string&)>& usable) {
  return Chooser(model, all_results, usable).choose();
}

std::optional<std::pair<float, float>> bounds_of(const FloatModel& model, const OnnxNode& node) {
  if (node.op == "Relu") return std::pair(0.0F, INFINITY);
  if (node.op != "Clip") return std::nullopt;
  const auto bound = [&](size_t index, const char* key, float otherwise) -> std::optional<float> {
    if (operand(node, index).empty()) return attribute(node, key, otherwise);  // before opset 11
    const std::optional<Tensor> constant = model.floats(operand(node, index));
    if (!constant || constant->size() != 1) return std::nullopt;
    return constant->values<float>()[0];
  };
  const std::optional<float> low = bound(1, "min", -INFINITY), high = bound(2, "max", INFINITY);
  if (!low || !high) return std::nullopt;
  return std::pair(*low, *high);
}

}  // namespace yoke
