// Recipes for products, windows, normalisations and reductions.
#include <cmath>

#include "conformance/draft.hpp"

namespace yoke::conformance {
namespace {

// For weights, so that a sum of that many products is about as large as one input.
Range fan_in(const Draft& d, int64_t terms) {
  const double bound = is_floating(d.type) ? std::sqrt(2.0 / static_cast<double>(terms)) : 3;
  return {-bound, bound};
}

struct Window {
  Sizes kernel;
  AttributeValues attributes;
};

Window any_window(Draft& d, const Name& x) {
  const std::string auto_pad =
      d.dice.between(0, 4) < 4 ? "NOTSET" : d.dice.pick({"SAME_UPPER", "SAME_LOWER", "VALID"});
  const bool may_dilate = auto_pad == "NOTSET" && (d.op == "Conv" || d.op == "MaxPool");
  const int64_t axes = d.rank(x) - 2;
  const bool is_square = d.dice.between(0, 2) < 2;
  Sizes kernel(axes), strides(axes), dilations(axes), pads(2 * axes);
  for (int64_t i = 0; i < axes; ++i) {
    const bool repeats = is_square && i > 0;
    kernel[i] = repeats ? kernel[0] : d.dice.pick({3, 1, 3, 2, 5});
    strides[i] = repeats ? strides[0] : d.dice.pick({1, 2, 1, 3});
    dilations[i] = repeats ? dilations[0] : may_dilate ? d.dice.pick({1, 1, 1, 2}) : 1;
    pads[i] = kernel[i] / 2 - (repeats || is_square ? 0 : d.dice.between(0, kernel[i] / 2));
    pads[i + axes] = is_square ? pads[i] : d.dice.between(0, kernel[i] / 2);
  }
  Window window{kernel,
                {{"kernel_shape", kernel},
                 {"strides", strides},
                 {"dilations", dilations},
                 {"auto_pad", auto_pad}}};
  if (auto_pad == "NOTSET") window.attributes["pads"] = pads;
  return window;
}

Name images(Draft& d) { return d.subject({4, 4, 4, 4, 3, 5}, Varying::all_but_second); }

void add_conv(Draft& d) {
  const Name x = images(d);
  const int64_t channels = d.size(x, 1);
  const int64_t groups = d.dice.pick<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
  const int64_t filters =
      groups * (groups == 1 ? d.dice.pick({16, 1, 5, 33}) : d.dice.pick({1, 2}));
  Window window = any_window(d, x);
  window.attributes["group"] = groups;
  Sizes shape{filters, channels / groups};
  int64_t terms = shape[1];
  for (const int64_t size : window.kernel) terms *= shape.emplace_back(size);
  const Name w = d.is_quantized() || d.dice.between(0, 5) < 5
                     ? d.weight(shape, fan_in(d, terms), {}, 0)
                     : d.input({shape.begin(), shape.end()}, fan_in(d, terms));
  d.apply({x, w, d.dice.flip() ? "" : d.bias(filters, x, w)}, window.attributes);
}

void add_pool(Draft& d) {
  const Name x = images(d);
  Window window = any_window(d, x);
  if (window.attributes.contains("pads"))
    window.attributes["ceil_mode"] = d.dice.pick({0, 0, 0, 1});
  if (d.op == "AveragePool") window.attributes["count_include_pad"] = d.dice.between(0, 1);
  if (d.op == "LpPool") window.attributes["p"] = d.dice.pick({2, 1});
  const bool gives_indices =
      d.op == "MaxPool" && d.has_distinct_elements() && d.dice.between(0, 3) == 3;
  d.apply({x}, window.attributes, gives_indices ? 2 : 1);
}

void add_matmul(Draft& d) {
  const Name a = d.subject({2, 3, 4, 1}, d.dice.flip() ? Varying::any : Varying::first);
  Dimensions shape = d.shape(a);
  const Dimension inner = shape.back();
  const int64_t columns = d.dice.pick({12, 1, 7, 33, 70});
  if (const auto* terms = std::get_if<int64_t>(&inner); terms != nullptr && !d.dice.flip())
    return d.apply({a, d.weight({*terms, columns}, fan_in(d, *terms))});
  shape.resize(std::max<size_t>(shape.size(), 2) - 2);
  for (Dimension& size : shape) size = d.dice.between(0, 2) == 2 ? 1 : size;
  shape.insert(shape.end(), {inner, columns});
  d.apply({a, d.input(shape, fan_in(d, 16))});
}

void add_gemm(Draft& d) {
  const int64_t turns_a = d.dice.pick({0, 0, 0, 1}), turns_b = d.dice.pick({1, 0});
  const Name a = d.subject({2}, turns_a == 1 ? Varying::none : Varying::first);
  const int64_t terms = d.size(a, 1 - turns_a), columns = d.dice.pick({10, 1, 33});
  const Name b =
      d.weight(turns_b == 1 ? Sizes{columns, terms} : Sizes{terms, columns}, fan_in(d, terms));
  d.apply({a, b, d.dice.flip() ? "" : d.bias(columns, a, b)},
          {{"transA", turns_a},
           {"transB", turns_b},
           {"alpha", d.dice.pick({1.0F, 1.0F, 0.5F})},
           {"beta", d.dice.pick({1.0F, 1.0F, 2.0F})}});
}

void add_attention(Draft& d) {
  const int64_t heads = d.dice.pick({2, 1, 3}), width = d.dice.pick({16, 5, 64});
  const Dimension batch = d.varying(2), queries = d.varying(d.dice.pick({7, 1, 35})),
                  keys = d.varying(d.dice.pick({9, 1, 70}));
  const bool is_packed = d.dice.flip();
  const auto rows = [&](const Dimension& count) {
    return d.input(is_packed ? Dimensions{batch, count, heads * width}
                             : Dimensions{batch, heads, count, width});
  };
  AttributeValues attributes;
  if (is_packed) attributes = {{"q_num_heads", heads}, {"kv_num_heads", heads}};
  // No model can name the composite. The host's rewrites make it of ONNX's operator.
  d.op = "Attention";
  d.simplify();
  d.apply({rows(queries), rows(keys), rows(keys),
           d.dice.flip() ? d.input({batch, 1, d.dice.flip() ? queries : 1, keys}) : ""},
          attributes);
}

void add_softmax(Draft& d) {
  // Above 88.7, exp overflows float32 unless the row's largest element is taken off first.
  const bool is_large = d.op == "Softmax" && d.is_alone && !d.is_quantized() &&
                        d.type == DataType::float32 && d.dice.flip();
  const Name x = d.subject({2, 3, 4, 1}, Varying::any, {.shift = is_large ? 92.0 : 0.0});
  d.apply({x}, {{"axis", d.any_axis(x)}});
}

// Over few elements the variance can be near 0, where any error is magnified.
void expect_many(int64_t elements) {
  if (elements < 5) throw ModelError("too few elements to normalise");
}

void add_row_norm(Draft& d) {
  const Name x = d.subject({3, 2, 4}, Varying::first);
  const int64_t axis = d.rank(x) - (d.rank(x) > 2 && d.dice.flip() ? 2 : 1);
  Sizes shape;
  for (int64_t i = axis; i < d.rank(x); ++i) shape.push_back(d.size(x, i));
  expect_many(shape.back());
  const bool has_bias = d.op == "LayerNormalization" && !d.dice.flip();
  d.apply({x, d.weight(shape), has_bias ? d.weight(shape) : ""},
          {{"axis", axis}, {"epsilon", d.dice.pick({1e-3F, 0.1F})}});
}

void add_channel_norm(Draft& d) {
  const Name x = d.subject({4, 3}, Varying::first);
  const Sizes shape{d.size(x, 1)};
  std::vector<Name> inputs{x, d.weight(shape), d.weight(shape)};
  if (d.op == "BatchNormalization") {
    inputs.insert(inputs.end(), {d.weight(shape), d.weight(shape, {0.5, 2})});
  } else {
    expect_many(d.size(x, 2));
  }
  d.apply(inputs, {{"epsilon", d.dice.pick({1e-3F, 0.1F})}});
}

Recipe reduction(std::string_view op, unsigned traits, Range range = {}) {
  return {
      op, traits, [=](Draft& d) {
        const Name x = d.subject({4, 2, 3, 1}, Varying::any, range);
        Sizes axes = d.dice.permutation(d.rank(x));
        axes.resize(d.dice.between(1, std::min<int64_t>(d.rank(x), op == "ReduceProd" ? 1 : 4)));
        if (d.dice.is_plain()) axes = {2, 3};
        if (d.dice.flip()) axes[0] -= d.rank(x);
        const bool takes_all = op != "ReduceProd" && d.dice.between(0, 7) == 7;
        d.apply({x, takes_all ? "" : d.ints(axes)}, {{"keepdims", d.dice.pick({1, 0})}});
      }};
}

void add_arg(Draft& d) {
  const Name x = d.subject({2, 3, 4, 1});
  d.apply({x}, {{"axis", d.any_axis(x)},
                {"keepdims", d.dice.pick({1, 0})},
                {"select_last_index", d.dice.pick({0, 1})}});
}

void add_cumulative(Draft& d) {
  const Name x = d.subject({2, 3, 1}, Varying::any, d.op == "CumProd" ? Range{0.7, 1.3} : Range{});
  if (d.op == "LogCumSumExp") return d.apply({x}, {{"axis", d.any_axis(x)}});
  d.apply({x, d.scalar(static_cast<double>(d.any_axis(x)), DataType::int64)},
          {{"exclusive", d.dice.between(0, 1)}, {"reverse", d.dice.between(0, 1)}});
}

void add_resize(Draft& d) {
  const Name x = d.subject({4}, Varying::first);
  const std::string mode = d.dice.pick({"nearest", "linear", "linear", "cubic"});
  // With other factors, a nearest neighbour can lie on a tie that rounding decides.
  const float factor = mode == "nearest" ? 2 : d.dice.pick({2.0F, 1.5F, 0.5F});
  d.apply({x, "", d.constant(Tensor({4}, std::vector<float>{1, 1, 2, factor}))},
          {{"mode", mode},
           {"nearest_mode", mode == "nearest" ? "floor" : "round_prefer_floor"},
           {"coordinate_transformation_mode",
            mode == "nearest" ? "asymmetric" : d.dice.pick({"half_pixel", "align_corners"})}});
}

void add_recurrent(Draft& d) {
  const int64_t gates = d.op == "LSTM" ? 4 : d.op == "GRU" ? 3 : 1;
  const int64_t hidden = d.dice.pick({8, 5, 17}), width = d.dice.pick({6, 1, 19});
  const std::string direction = d.dice.pick({"forward", "reverse", "bidirectional"});
  const int64_t ways = direction == "bidirectional" ? 2 : 1;
  const Dimension batch = d.varying(3);
  AttributeValues attributes{{"hidden_size", hidden}, {"direction", direction}};
  if (d.op == "GRU") attributes["linear_before_reset"] = d.dice.between(0, 1);
  d.apply({d.input({d.varying(5), batch, width}),
           d.weight({ways, gates * hidden, width}, fan_in(d, width)),
           d.weight({ways, gates * hidden, hidden}, fan_in(d, hidden)),
           d.dice.flip() ? "" : d.weight({ways, 2 * gates * hidden}, {-1, 1}), "",
           d.dice.flip() ? d.input({ways, batch, hidden}, {-1, 1}) : ""},
          attributes, d.op == "LSTM" ? 3 : 2);
}

// Devices are offered these only with constant weights. The largest codes show a sum that
// saturates.
void add_integer_product(Draft& d) {
  constexpr Range kCodes{-127, 127};
  const int64_t depth = d.dice.pick({8, 3, 37}), columns = d.dice.pick({16, 5});
  const bool is_conv = d.op == "ConvInteger";
  const Name x =
      d.input(is_conv ? Dimensions{d.varying(2), depth, 6, 7} : Dimensions{d.varying(5), depth},
              d.type == DataType::uint8 ? Range{0, 255} : kCodes);
  const Name w = d.weight(is_conv ? Sizes{columns, depth, 3, 3} : Sizes{depth, columns}, kCodes,
                          DataType::int8);
  d.apply({x, w, d.scalar(9)});
}

}  // namespace

std::vector<Recipe> layer_recipes() {
  constexpr unsigned kSmoothFloats = kFloats | kSmooth, kWide = kFloats | kWideIntegers;
  const auto add_global_pool = [](Draft& d) { d.apply({images(d)}); };
  return {
      {"Conv", kLayer, add_conv},
      {"MatMul", kLayer | kWideIntegers, add_matmul},
      {"Gemm", kLayer, add_gemm},
      {"MatMulInteger", kBytes, add_integer_product},
      {"ConvInteger", kBytes, add_integer_product},
      {"yoke.Attention", kFloats, add_attention},
      {"MaxPool", kLayer | kBytes | kMoves, add_pool},
      {"AveragePool", kLayer, add_pool},
      {"LpPool", kFloats, add_pool},
      {"GlobalAveragePool", kLayer, add_global_pool},
      {"GlobalMaxPool", kLayer | kMoves, add_global_pool},
      {"Softmax", kLayer, add_softmax},
      {"LogSoftmax", kSmoothFloats, add_softmax},
      {"LayerNormalization", kSmoothFloats, add_row_norm},
      {"RMSNormalization", kSmoothFloats, add_row_norm},
      {"BatchNormalization", kSmoothFloats, add_channel_norm},
      {"InstanceNormalization", kSmoothFloats, add_channel_norm},
      reduction("ReduceMean", kLayer),
      reduction("ReduceMax", kLayer | kNumbers | kMoves),
      reduction("ReduceMin", kLayer | kNumbers | kMoves),
      reduction("ReduceSum", kWide),
      reduction("ReduceSumSquare", kWide, {-1, 1}),
      reduction("ReduceProd", kWide, {0.8, 1.2}),
      reduction("ReduceL1", kWide),
      reduction("ReduceL2", kFloats),
      reduction("ReduceLogSum", kFloats, {0.1, 2}),
      reduction("ReduceLogSumExp", kSmoothFloats),
      {"ArgMax", kNumbers, add_arg},
      {"ArgMin", kNumbers, add_arg},
      {"CumSum", kWide, add_cumulative},
      {"CumProd", kWide, add_cumulative},
      {"LogCumSumExp", kFloats, add_cumulative},
      {"Resize", kLayer | kMoves, add_resize},
      {"LSTM", kFloats, add_recurrent},
      {"GRU", kFloats, add_recurrent},
      {"RNN", kFloats, add_recurrent},
  };
}

}  // namespace yoke::conformance
