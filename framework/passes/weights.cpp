// Moves work on weights to the moment when a device reads them, so that no copy is made.
#include <algorithm>
#include <cmath>

#include "graph/derived.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

// A float32 constant with each of its rows multiplied by a factor as it is read.
Value scaled_rows(const Value& weights, std::vector<float> factors) {
  const size_t row = weights.constant->bytes() / sizeof(float) / factors.size();
  const auto origin =
      origin_from("scaled rows", *weights.constant, digest_of(bytes_of<float>(factors)));
  const auto produce = [source = weights.constant, factors = std::move(factors), row](
                           size_t first, size_t count, void* into) {
    source->read(first * sizeof(float), count * sizeof(float), into);
    for (size_t i = 0; i < count;) {
      const size_t r = (first + i) / row;
      for (const size_t end = std::min(count, (r + 1) * row - first); i < end; ++i) {
        static_cast<float*>(into)[i] *= factors[r];
      }
    }
  };
  return derived(weights.name, weights.type, static_values(weights.dims()).value(), origin,
                 produce);
}

}  // namespace

bool leave_transpose_to_packing(Site& site) {
  if (site.root.op != "MatMul" || site.root.blocker) return false;
  const Node* transpose = site.made_by(site.root.inputs[1], "Transpose");
  if (transpose == nullptr) return false;
  const ValueId x = site.root.inputs[0], weights = transpose->inputs[0];
  // Compilers of quantized layers take a Gemm only of matrices, so other codes are transposed.
  const bool suits_gemm = site.rank(x) == 2 || site.made_by(x, "DequantizeLinear") == nullptr;
  const bool is_fixed =
      site[weights].constant || (suits_gemm && weights_behind(site, weights) != nullptr);
  if (!is_fixed || transpose->get<Ints>("perm") != Ints{1, 0}) return false;
  return site.replace_with(site.emit("Gemm", {x, weights}, {{"transB", int64_t{1}}}));
}

bool fold_batch_norm(Site& site) {
  const Node& norm = site.root;
  if (norm.op != "BatchNormalization") return false;
  const Node* conv = site.made_by(norm.inputs[0], "Conv");
  if (conv == nullptr || site.readers(conv->output()) != 1) return false;
  const auto is_weight = [&](ValueId id) {
    return site[id].constant && site[id].type == DataType::float32 &&
           site[id].constant->bytes() > 0;
  };
  if (!std::all_of(norm.inputs.begin() + 1, norm.inputs.end(), is_weight) ||
      !std::all_of(conv->inputs.begin() + 1, conv->inputs.end(), is_weight)) {
    return false;
  }

  const auto read = [&](ValueId id) { return site[id].read().to_doubles(); };
  const std::vector<double> scale = read(norm.inputs[1]);
  const std::vector<double> shift = read(norm.inputs[2]);
  const std::vector<double> mean = read(norm.inputs[3]);
  const std::vector<double> variance = read(norm.inputs[4]);
  const std::vector<double> old_bias =
      conv->input(2) == kOmitted ? std::vector<double>(scale.size()) : read(conv->inputs[2]);
  std::vector<float> factors;
  std::vector<float> bias;
  for (size_t c = 0; c < scale.size(); ++c) {
    const double factor = scale[c] / std::sqrt(variance[c] + norm.get<float>("epsilon"));
    factors.push_back(static_cast<float>(factor));
    bias.push_back(static_cast<float>((old_bias[c] - mean[c]) * factor + shift[c]));
    if (!std::isfinite(factors.back())) return false;
  }

  Value weights = scaled_rows(site[conv->inputs[1]], std::move(factors));
  return site.replace_with(site.emit("Conv",
                                     {conv->inputs[0], site.graph.add(std::move(weights)),
                                      site.constant(Tensor({std::ssize(bias)}, bias))},
                                     conv->attributes));
}

}  // namespace yoke
