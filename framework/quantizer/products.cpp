// Finds the convolutions and matrix products with constant weights, and what folds into them.
#include "quantizer/products.hpp"

#include <algorithm>
#include <cmath>

#include "quantizer/codes.hpp"

namespace yoke {
namespace {

using Doubles = std::vector<double>;

// A constant this large is a mask, which would leave no codes for the values beside it.
constexpr double kLeastMask = 1e4;

// One for each channel, if the constant varies along no other axis of the product's result.
std::optional<Doubles> by_channel(const FloatModel& model, const Product& product,
                                  const std::string& name) {
  const std::optional<Tensor> constant = model.floats(name);
  if (!constant) return std::nullopt;
  const size_t channels = product.scale.size();
  const Sizes& shape = constant->shape();
  const int rank = product.is_convolution() ? product.weights.value.rank()
                                            : model.rank(product.node->outputs[0]).value_or(1);
  if (std::ssize(shape) > rank) return std::nullopt;
  Doubles numbers = constant->to_doubles();
  if (numbers.size() == 1) return Doubles(channels, numbers[0]);
  const int64_t axis = std::ssize(shape) - (product.is_convolution() ? rank - 1 : 1);
  if (numbers.size() != channels || axis < 0 || shape[axis] != std::ssize(numbers))
    return std::nullopt;
  return numbers;
}

// x * scale + shift
struct Affine {
  Doubles scale, shift;
};

std::optional<Affine> of_batch_norm(const FloatModel& model, const OnnxNode& node,
                                    size_t channels) {
  if (node.outputs.size() != 1 || attribute<int64_t>(node, "training_mode", 0) != 0)
    return std::nullopt;
  std::vector<Doubles> given(4);  // scale, bias, mean, variance
  for (size_t i = 0; i < given.size(); ++i) {
    const std::optional<Tensor> constant = model.floats(operand(node, i + 1));
    if (!constant || constant->shape() != Sizes{static_cast<int64_t>(channels)})
      return std::nullopt;
    given[i] = constant->to_doubles();
  }
  Affine step{given[0], given[1]};
  for (size_t c = 0; c < channels; ++c) {
    step.scale[c] /= std::sqrt(given[3][c] + attribute(node, "epsilon", 1e-5F));
    step.shift[c] -= given[2][c] * step.scale[c];
  }
  return step;
}

std::optional<Affine> step_of(const FloatModel& model, const Product& product,
                              const OnnxNode& node) {
  const size_t channels = product.scale.size();
  if (node.op == "BatchNormalization") return of_batch_norm(model, node, channels);
  if (!is_op(node, {"Add", "Mul"})) return std::nullopt;
  const auto numbers =
      by_channel(model, product, node.inputs[node.inputs[0] == product.result() ? 1 : 0]);
  if (!numbers || std::ranges::any_of(*numbers, [](double x) { return std::abs(x) >= kLeastMask; }))
    return std::nullopt;
  if (node.op == "Add") return Affine{Doubles(channels, 1), *numbers};
  return Affine{*numbers, Doubles(channels)};
}

bool is_finite(const Doubles& numbers) {
  return std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); });
}

void note_sources(const FloatModel& model, const OnnxNode& node, Product& product) {
  for (const std::string& name : node.inputs) {
    if (const auto stored = model.stored(name)) product.sources.push_back(stored->source);
  }
}

}  // namespace

Tensor Product::read_rows() const {
  const Tensor stored = weights.value.read();
  return has_rows == weights.is_transposed ? transposed(stored) : stored;
}

std::optional<Product> as_product(const FloatModel& model, const OnnxNode& node) {
  if (!is_op(node, {"Conv", "Gemm", "MatMul"}) || model.is_exact(node) ||
      !model.is_activation(node.inputs[0]) || attribute<int64_t>(node, "transA", 0) != 0) {
    return std::nullopt;
  }
  std::optional<FloatModel::Stored> weights = model.stored(node.inputs[1]);
  if (!weights || weights->value.type != DataType::float32 || weights->value.constant->bytes() == 0)
    return std::nullopt;
  Product product{&node, std::move(*weights)};
  if (!product.is_convolution()) {
    if (product.weights.value.rank() != 2) return std::nullopt;
    product.has_rows = attribute<int64_t>(node, "transB", 0) != 0;
    product.takes_bias = node.op == "Gemm" || model.rank(product.input()) == 2;
  }
  const int axis = product.has_rows == product.weights.is_transposed ? 1 : 0;
  const size_t channels = product.weights.value.dims()[axis].value();
  product.scale.assign(channels, attribute(node, "alpha", 1.0F));
  product.bias.assign(channels, 0);

  if (const std::string& bias = operand(node, 2); !bias.empty()) {
    const std::optional<Tensor> constant = model.floats(bias);
    if (!constant) return std::nullopt;
    const std::optional<Doubles> numbers =
        product.is_convolution() ? constant->to_doubles() : by_channel(model, product, bias);
    if (!numbers || !is_finite(*numbers)) return std::nullopt;
    const double beta = attribute(node, "beta", 1.0F);
    std::ranges::transform(*numbers, product.bias.begin(), [&](double x) { return x * beta; });
    product.has_bias = true;
  }
  note_sources(model, node, product);
  return product;
}

void fold_followers(const FloatModel& model, Product& product) {
  while (const OnnxNode* next = model.sole_reader(product.result())) {
    if (!product.takes_bias && (next->op != "Add" || product.has_bias)) return;
    const std::optional<Affine> step = step_of(model, product, *next);
    if (!step || !is_finite(step->scale) || !is_finite(step->shift)) return;
    product.ends_early = model.is_exact(*next);
    if (product.ends_early) return;
    for (size_t c = 0; c < product.scale.size(); ++c) {
      product.scale[c] *= step->scale[c];
      product.bias[c] = product.bias[c] * step->scale[c] + step->shift[c];
    }
    product.has_bias = true;
    product.folded.push_back(next);
    note_sources(model, *next, product);
  }
}

}  // namespace yoke
