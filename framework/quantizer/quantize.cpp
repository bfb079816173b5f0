// Writes a model again, with codes where its scheme has them.
#include <fmt/core.h>

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <boost/property_map/property_map.hpp>
#include <cmath>
#include <yoke/log.hpp>
#include <yoke/quantize.hpp>

#include "quantizer/checks.hpp"
#include "quantizer/fingerprint.hpp"
#include "quantizer/revision.hpp"
#include "quantizer/scheme.hpp"
#include "quantizer/smoothing.hpp"

namespace yoke {
namespace {

constexpr int kChannelOpset = 13;  // the first with a scale for each channel

const Statistics& statistics_of(const Calibration& calibration, const std::string& name) {
  const auto found = calibration.values.find(name);
  if (found != calibration.values.end()) return found->second;
  throw InputError(
      fmt::format("the calibration has no range for the value \"{}\". Calibrate again.", name));
}

// Why the samples give a value no grid; empty if they do. A recurrent state that was 0 in all of
// them may be anything in a real run.
std::string_view flaw_of(const Statistics& seen) {
  if (!seen.finite) return "held a NaN or an infinity";
  return seen.low == 0 && seen.high == 0 ? "were 0 in all samples" : "";
}

Scheme scheme_for(const FloatModel& model, const Calibration& calibration, bool all_results) {
  std::map<std::string_view, std::set<std::string>> flawed;
  Scheme scheme = choose_scheme(model, all_results, [&](const std::string& name) {
    const auto found = calibration.values.find(name);
    const std::string_view flaw = found == calibration.values.end() ? "" : flaw_of(found->second);
    if (!flaw.empty()) flawed[flaw].insert(name);
    return flaw.empty();
  });
  for (const auto& [flaw, names] : flawed) {
    const std::string note = fmt::format("values that {} stay in float: {}, such as \"{}\"", flaw,
                                         names.size(), *names.begin());
    if (scheme.products.empty())
      throw InputError(fmt::format("nothing to quantize, since {}. Use typical samples.", note));
    log(LogLevel::warning, note);
  }
  return scheme;
}

// Values that are tied get one grid, which spans them all.
std::map<std::string, Grid> grids_of(const Scheme& scheme, const Calibration& calibration) {
  std::map<std::string, size_t> indices;
  for (const std::string& name : scheme.values()) indices.emplace(name, indices.size());
  boost::disjoint_sets_with_storage<> tied(indices.size());
  for (const auto& [a, b] : scheme.ties) tied.union_set(indices.at(a), indices.at(b));

  std::vector<std::pair<float, float>> ranges(indices.size());
  for (const auto& [name, index] : indices) {
    const Statistics& seen = statistics_of(calibration, name);
    if (!std::isfinite(seen.low) || !std::isfinite(seen.high) || seen.low > seen.high) {
      throw InputError(fmt::format("the calibration gives \"{}\" no range: it is from {} to {}",
                                   name, seen.low, seen.high));
    }
    auto& range = ranges[tied.find_set(index)];
    range = {std::min(range.first, seen.low), std::max(range.second, seen.high)};
  }
  std::map<std::string, Grid> grids;
  for (const auto& [name, index] : indices) {
    const auto& range = ranges[tied.find_set(index)];
    grids[name] = Grid::spanning(range.first, range.second);
  }
  return grids;
}

class Quantizer {
 public:
  Quantizer(const FloatModel& model, const Scheme& scheme, const Calibration& calibration,
            const QuantizeOptions& options)
      : model_(model),
        scheme_(scheme),
        calibration_(calibration),
        options_(options),
        grids_(grids_of(scheme, calibration)),
        revision_(model) {}

  Model write() && {
    std::map<const OnnxNode*, const Product*> products;
    for (const Product& product : scheme_.products) {
      products[product.node] = &product;
      dropped_.insert(product.folded.begin(), product.folded.end());
    }
    for (const auto& [name, clip] : scheme_.results) {
      if (clip == nullptr) continue;
      const auto bounds = bounds_of(model_, *clip).value();
      if (!grids_.at(name).clips_to(bounds.first, bounds.second)) continue;
      dropped_.insert(clip);
      unclipped_[clip->inputs[0]] = name;
    }
    for (const OnnxNode* node : model_.nodes()) {
      if (products.contains(node)) {
        write_product(*products.at(node));
      } else if (!dropped_.contains(node)) {
        write_other(*node);
      }
    }
    return std::move(revision_).finish(kChannelOpset);
  }

 private:
  // A value as a product reads it.
  struct Operand {
    std::string name;
    Grid grid;
    std::vector<float> factors;  // by which its channels were multiplied, if they were
  };

  void round(const std::string& name, const std::string& from, const std::string& to, Grid grid) {
    const Tensor zero = options_.signed_activations
                            ? Tensor({}, std::vector{static_cast<int8_t>(grid.zero + INT8_MIN)})
                            : Tensor({}, std::vector{static_cast<uint8_t>(grid.zero)});
    Strings operands{from, revision_.constant(name + "_scale", Tensor({}, Floats{grid.scale})),
                     revision_.constant(name + "_zero_point", zero)};
    operands[0] = revision_.add("QuantizeLinear", operands, revision_.fresh(name + "_quantized"));
    revision_.add("DequantizeLinear", std::move(operands), to);
  }

  const std::string& rounded(const std::string& name) {
    std::string& result = rounded_[name];
    if (result.empty()) {
      result = revision_.fresh(name + "_dequantized");
      round(name, name, result, grids_.at(name));
    }
    return result;
  }

  // Adds the node, and rounds those of its results that are codes for all readers. Such a value
  // keeps its name before the rounding, unless the caller or a body asks for it by that name.
  void finish(OnnxNode node) {
    std::vector<std::pair<std::string, std::string>> results;
    for (std::string& output : node.outputs) {
      if (unclipped_.contains(output)) output = unclipped_.at(output);
      if (!scheme_.results.contains(output)) continue;
      const std::string name = output;
      if (model_.is_exposed(name)) output = revision_.fresh(name + "_float");
      results.emplace_back(name, output);
    }
    revision_.keep(std::move(node));
    for (const auto& [name, written] : results) {
      if (written != name) round(name, written, rounded_[name] = name, grids_.at(name));
      rounded(name);
    }
  }

  void write_other(const OnnxNode& original) {
    OnnxNode node = original;
    const auto follower = scheme_.followers.find(&original);
    const size_t data = follower == scheme_.followers.end() ? 0 : follower->second;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i < data || scheme_.results.contains(node.inputs[i]))
        node.inputs[i] = rounded(node.inputs[i]);
    }
    finish(std::move(node));
  }

  Operand operand_of(const Product& product, const Statistics& seen, bool has_channels) {
    const std::string& name = product.input();
    const bool may_smooth = options_.smooth && has_channels && !product.is_convolution() &&
                            !scheme_.results.contains(name);
    const std::optional<Smoothing> smoothing =
        may_smooth ? Smoothing::of(seen.peaks) : std::nullopt;
    if (!smoothing) return {rounded(name), grids_.at(name)};
    Operand& operand = smoothed_[name];
    if (operand.name.empty()) {
      operand = {revision_.fresh(name + "_smoothed_dequantized"),
                 Grid::spanning(smoothing->bound(seen.low), smoothing->bound(seen.high)),
                 smoothing->factors};
      const Tensor factors({std::ssize(operand.factors)}, operand.factors);
      const std::string damped =
          revision_.add("Mul", {name, revision_.constant(name + "_smoothing", factors)},
                        revision_.fresh(name + "_smoothed"));
      round(damped, damped, operand.name, operand.grid);
    }
    return operand;
  }

  // Takes the product's scales into its rows, and the input's factors out of them.
  static void rescale(Tensor& rows, const Product& product, std::span<const float> factors) {
    const size_t length = rows.size() / product.scale.size();
    for (size_t r = 0; r < product.scale.size(); ++r) {
      const std::span<float> row = rows.values<float>().subspan(r * length, length);
      for (float& weight : row) weight *= product.scale[r];
      for (size_t i = 0; i < factors.size(); ++i) row[i] /= factors[i];
    }
  }

  // ONNX Runtime 1.32 turns a MatMul of fixed shape and the Add of a vector into a Gemm between
  // Reshapes, which it then runs in float. It leaves the Add of a one-row matrix alone.
  Tensor float_bias(const Product& product, const std::vector<double>& bias) const {
    const std::optional<Dims>& input = model_.find(product.input())->shape;
    Sizes shape{std::ssize(bias)};
    if (input && input->size() > 2 && static_values(*input)) shape.insert(shape.begin(), 1);
    return {std::move(shape), Floats(bias.begin(), bias.end())};
  }

  void write_product(const Product& product) {
    OnnxNode node = *product.node;
    Tensor rows = product.read_rows();
    const auto groups = attribute<int64_t>(node, "group", 1);
    const Statistics& seen = statistics_of(calibration_, product.input());
    const size_t channels = rows.shape()[1] * groups;
    const bool has_channels = seen.axis == product.input_axis() && seen.means.size() == channels &&
                              seen.peaks.size() == channels;
    const Operand input = operand_of(product, seen, has_channels);
    rescale(rows, product, input.factors);
    expect_finite(rows, node);
    std::vector<float> means = has_channels ? seen.means : Floats();
    for (size_t c = 0; c < input.factors.size(); ++c) means[c] *= input.factors[c];

    std::vector<double> bias = product.bias;
    Codes weights = quantize_rows(rows, bias, {input.grid.scale, means, groups});
    if (!product.has_rows) weights.codes = transposed(weights.codes);
    node.inputs = {input.name,
                   revision_.dequantized(node.inputs[1], weights,
                                         {{"axis", int64_t{product.has_rows ? 0 : 1}}})};
    revision_.bake(product.sources);

    const std::string bias_name = node.shown_name() + "_bias";
    if (!product.takes_bias && product.has_bias) {
      OnnxNode add = *product.folded[0];
      add.inputs = {node.outputs[0], revision_.constant(bias_name, float_bias(product, bias))};
      revision_.keep(std::exchange(node, std::move(add)));
    } else if (product.has_bias || node.op != "MatMul") {
      if (node.op == "MatMul") node.op = "Gemm";
      node.attributes.erase("alpha");
      node.attributes.erase("beta");
      node.inputs.push_back(revision_.dequantized(
          bias_name, quantize_bias(bias, weights, input.grid.scale), {{"axis", int64_t{0}}}));
    }
    node.outputs = {product.result()};
    finish(std::move(node));
  }

  const FloatModel& model_;
  const Scheme& scheme_;
  const Calibration& calibration_;
  const QuantizeOptions& options_;
  std::map<std::string, Grid> grids_;
  Revision revision_;
  std::set<const OnnxNode*> dropped_;
  std::map<std::string, std::string> unclipped_;  // a dropped clip's result, by its input
  std::map<std::string, std::string> rounded_;
  std::map<std::string, Operand> smoothed_;
};

}  // namespace

std::vector<NodeInfo> quantizable_nodes(const Model& model, const QuantizeOptions& options) {
  const FloatModel floats(model, options.exact);
  std::vector<NodeInfo> nodes;
  if (first_quantized(model) != nullptr) return nodes;
  for (const OnnxNode* node : floats.nodes()) {
    if (as_product(floats, *node)) nodes.push_back({node->shown_name(), node->op});
  }
  return nodes;
}

Model quantize(const Model& model, const Calibration& calibration, const QuantizeOptions& options) {
  expect_floats(model);
  if (!calibration.model.empty() && calibration.model != fingerprint_of(model)) {
    throw InputError(
        "the calibration is for another model, or for other weights. Calibrate this one.");
  }
  const FloatModel floats(model, options.exact);
  const Scheme scheme = scheme_for(floats, calibration, options.all_results);
  expect_products(floats, scheme.products.size(), "Conv, Gemm or MatMul");
  return Quantizer(floats, scheme, calibration, options).write();
}

}  // namespace yoke
