// Finds which products can run on integers, on bfloat16, or on weights that stay codes.
#include "factors.hpp"

#include <bit>
#include <yoke_sdk/quantized.hpp>

#include "broadcast.hpp"
#include "cache.hpp"
#include "expose_codes.hpp"
#include "scalars.hpp"

namespace yoke::cpu {
namespace {

using sdk::QuantizedConstant;

// Constant weights, seen as a matrix.
struct Matrix {
  int64_t depth, columns;
  bool transposed;

  Matrix(const Graph& graph, const Node& node)
      : transposed(node.op == "Conv" || (node.op == "Gemm" && node.integer("transB") != 0)) {
    const Shape shape = graph.in(node, 1).shape();
    columns = transposed ? shape[0] : shape[1];
    depth = transposed ? count_axes(shape, 1, shape.size()) : shape[0];
  }

  bool is_large(const Cpu& cpu) const { return depth * columns > 2 * cpu.cache_floats; }
  // Whether the parameters go along its columns or else its depth, and along nothing else.
  bool follows(const sdk::Granularity& grain, bool the_columns) const {
    const int64_t along = the_columns ? columns : depth, across = the_columns ? depth : columns;
    return grain.size == along && grain.inner == (the_columns == transposed ? across : 1);
  }
  bool is_by_column(const QuantizedConstant& weights) const {
    return weights.parameter_count() == 1 ||
           (weights.grain.block == 0 && follows(weights.grain, true));
  }
};

// Whether its left factor can be read in words of so many numbers.
bool fills_words(const Cpu& cpu, const Graph& graph, const Node& node, int64_t per_word) {
  const int64_t depth = Matrix(graph, node).depth;
  if (node.op != "Conv") {
    return depth % per_word == 0 && (node.op == "MatMul" || node.integer("transA") == 0);
  }
  // Narrower groups are better off in the depthwise routine.
  const int64_t channels = graph.in(node, 1).dims[1].value;
  return node.integer("group") == 1 || (channels % per_word == 0 && channels >= cpu.simd.lanes);
}

bool has_offsets(const QuantizedConstant& weights) {
  constexpr int64_t kMostToCheck = 1 << 16;
  if (weights.is_symmetric()) return false;
  return weights.parameter_count() > kMostToCheck ||
         std::ranges::any_of(weights.read_zeros(0, weights.parameter_count()), std::identity());
}

// Whether a value is made of 8-bit codes that have one scale and one zero point.
bool is_decoded(const Graph& graph, int value) {
  const int producer = graph.values[value].producer;
  if (producer < 0) return false;
  const Node& node = graph.nodes[producer];
  if (node.op != "DequantizeLinear") return node.op == kDecode;
  const Value &codes = graph.in(node, 0), &scale = graph.in(node, 1);
  return (codes.type == YOKE_UINT8 || codes.type == YOKE_INT8) && scale.type == YOKE_FLOAT32 &&
         std::ranges::all_of(scale.dims, is_one);
}

Panels quantized_panels(const Cpu& cpu, const Graph& graph, const Node& node,
                        const QuantizedConstant& weights) {
  constexpr int64_t kDeepest = INT32_MAX / (255 * 255);  // so that no sum overflows
  constexpr int64_t kUsualBlock = 256;
  const Matrix matrix(graph, node);
  if (weights.bits() > 8) return {};
  if (cpu.has(Form::int8) && is_decoded(graph, node.input(0)) && matrix.is_by_column(weights) &&
      matrix.depth <= kDeepest && fills_words(cpu, graph, node, 4)) {
    return {Form::int8};
  }
  Panels panels{weights.bits() <= 4 ? Form::nibbles : Form::bytes, kUsualBlock};
  if (!matrix.is_by_column(weights)) {
    panels.block = matrix.follows(weights.grain, false) ? weights.grain.block : 0;
  }
  if (node.op == "Conv" || panels.block == 0 || panels.block % panels.per_word() != 0 ||
      !fills_words(cpu, graph, node, panels.per_word())) {
    return {};
  }

  return panels;
}

// A Conv's window, for the size that its images have or are likely to have.
Window likely_window(const Graph& graph, const Node& node) {
  const Dims& weights = graph.in(node, 1).dims;
  const int64_t channels = node.integer("group") * weights[1].value;
  const bool is_signal = weights.size() == 3;
  const auto has = [&](std::string_view key, int64_t size) {
    return node.ints(key).end()[-2] == size && node.ints(key).back() == size;
  };
  // Networks of 3x3 filters halve their images as they double their channels: 56 pixels at 64.
  const bool is_usual = !is_signal && has("kernel_shape", 3) && has("dilations", 1);
  const auto likely = [&](const yoke_dim& dim) {
    const int64_t size = sdk::is_static(dim) ? dim.value
                         : is_usual          ? 56 * 64 / std::max(channels, weights[0].value)
                                             : graph.likely_symbols[dim.symbol];
    return std::max<int64_t>(size, 1);
  };
  const auto axis = [&](int index) {
    sdk::WindowAxis a{.output = likely(graph.out(node).dims.end()[index]),
                      .kernel = weights.end()[index].value,
                      .stride = node.ints("strides").end()[index],
                      .dilation = node.ints("dilations").end()[index]};
    const int64_t reach = (a.output - 1) * a.stride + (a.kernel - 1) * a.dilation + 1;
    a.input = likely(graph.in(node, 0).dims.end()[index]);
    a.before = std::max<int64_t>(reach - a.input, 0) / 2;
    return a;
  };
  if (is_signal) return {1, channels, axis(-1), {}};  // a column, as in lower_conv
  return {1, channels, axis(-2), axis(-1)};
}

bool winograd_beats_bf16(const Cpu& cpu, const Graph& graph, const Node& node) {
  const std::optional<Winograd::Kept> kept = winograd_for(cpu, graph, node);
  return kept && kept->points &&
         Winograd(cpu, likely_window(graph, node), node.integer("group"),
                  graph.in(node, 1).dims[0].value, *kept)
             .beats_bf16(cpu);
}

bool bf16_pays(const Cpu& cpu, const Graph& graph, const Node& node) {
  // A smaller product would spend as long on narrowing its left factor, which a Conv often does
  // while framing it.
  const Matrix matrix(graph, node);
  const bool is_large = node.op == "Conv" ? graph.in(node, 1).dims[1].value > 1
                                          : matrix.depth * matrix.columns >= 8192;
  const bool has_better = node.op == "Conv" && winograd_beats_bf16(cpu, graph, node);
  return is_large && !has_better && matrix.depth >= 8 && fills_words(cpu, graph, node, 2);
}

// All but has_offsets and how floats are laid out.
Panels choose_panels(const Cpu& cpu, const Graph& graph, const Node& node) {
  if (node.op != "Conv" && node.op != "MatMul" && node.op != "Gemm") return {};
  const Value& right = graph.in(node, 1);
  const bool may_round =
      cpu.has(Form::bf16) && (node.precision == YOKE_BF16 || node.precision == YOKE_HALF);
  const auto quantized = QuantizedConstant::of(graph, node.input(1));
  if (!quantized && !(may_round && right.constant && right.bytes() > 0)) return {};
  if (right.type != YOKE_FLOAT32 || (node.op != "Conv" && right.rank() != 2) ||
      !find_operator(node.op)->head(graph, node)) {
    return {};
  }
  const Panels panels = quantized ? quantized_panels(cpu, graph, node, *quantized) : Panels();
  if (panels.form == Form::f32 && may_round && bf16_pays(cpu, graph, node)) return {Form::bf16};
  return panels;
}

// The hardware fetches the panels that a single row reads faster if they cross pages at different
// times. Prefetches that bypass the caches do not depend on it.
int64_t gap_of(const Cpu& cpu, const Matrix& matrix) {
  constexpr int64_t kGapFloats = kPageFloats / 4, kLeastPages = 8;
  const int64_t floats = matrix.depth * cpu.simd.panel;
  if (cpu.can_bypass || !matrix.is_large(cpu) || floats < kLeastPages * kPageFloats) return 0;
  return floats % kPageFloats == 0 ? kGapFloats / cpu.simd.panel : 0;
}

// It does not go by likely sizes, or programs for a prompt and for a step could not share weights.
bool squeezes(const Cpu& cpu, const Graph& graph, const Matrix& matrix) {
  if (cpu.squeeze == Squeeze::never || matrix.depth % Planes::kAll != 0) return false;
  return cpu.squeeze == Squeeze::always || (matrix.is_large(cpu) && is_decoder(graph));
}

const Node& decoder_before(const Graph& graph, const Node& node) {
  return graph.nodes[graph.in(node, 0).producer];
}

struct Unsigned {
  uint8_t operator()(uint8_t code) const { return code ^ 0x80; }
};

}  // namespace

bool spans_planes(const Graph& graph, const Node& node) {
  if (graph.in(node, 0).rank() != 5) return false;
  const bool is_padded = node.ints("pads")[0] != 0 || node.ints("pads")[3] != 0;
  return is_padded || node.ints("kernel_shape")[0] != 1 || node.ints("strides")[0] != 1;
}

std::optional<Winograd::Kept> winograd_for(const Cpu& cpu, const Graph& graph, const Node& node) {
  const Value& weights = graph.in(node, 1);
  // Quantized weights are never transformed: their sums may be ConvInteger's, which must be exact.
  if (!weights.constant || weights.bytes() == 0 || spans_planes(graph, node)) return {};
  const bool may_vary =
      !std::ranges::all_of(std::span(graph.out(node).dims).subspan(2), sdk::is_static);
  return Winograd::choose(cpu, likely_window(graph, node), node.integer("group"),
                          weights.dims[0].value, may_vary);
}

Form form_of(const Cpu& cpu, const Graph& graph, const Node& node) {
  return choose_panels(cpu, graph, node).form;
}

Panels panels_of(const Cpu& cpu, const Graph& graph, const Node& node) {
  Panels panels = choose_panels(cpu, graph, node);
  panels.has_offsets =
      panels.block > 0 && has_offsets(QuantizedConstant::of(graph, node.input(1)).value());
  if (panels.form != Form::f32) return panels;
  if (const Value& right = graph.in(node, 1); !right.constant || right.rank() != 2) return panels;
  const Matrix matrix(graph, node);
  if (squeezes(cpu, graph, matrix)) return {Form::squeezed};
  panels.gap = gap_of(cpu, matrix);
  return panels;
}

int left_value(const Graph& graph, const Node& node, Form form) {
  return form == Form::int8 ? decoder_before(graph, node).input(0) : node.input(0);
}

std::vector<float> column_scales(const Graph& graph, const Node& node, Form form) {
  if (form != Form::int8) return {};
  const QuantizedConstant weights = QuantizedConstant::of(graph, node.input(1)).value();
  std::vector<float> scales = weights.read_scales(0, weights.parameter_count());
  if (const Node* decoder = decoder_of(graph, node.input(0))) {
    for (float& scale : scales) scale *= coding_of(*decoder).scale;
  }
  scales.resize(Matrix(graph, node).columns, float{scales[0]});
  return scales;
}

Left Left::read(Builder& builder, const Node& node, Form form, Layout layout) {
  const Graph& graph = builder.graph();
  Left left{builder.read(left_value(graph, node, form), layout)};
  if (form != Form::int8) return left;

  const Node& decoder = decoder_before(graph, node);
  if (decoder.op == kDecode) {
    left.fixed_zero = static_cast<int32_t>(coding_of(decoder).zero);
  } else {
    left.scale = builder.read(decoder.input(1));
    left.zero = builder.read(decoder.input(2));
  }
  if (left.data.type == YOKE_INT8) {
    const Tensor codes = left.data;
    left.data = builder.temporary(YOKE_UINT8, {codes.dims.begin(), codes.dims.end()});
    emit_map(builder, plain_map<Unsigned, uint8_t>, {{codes}, left.data});
    left.fixed_zero = 0x80;
  }
  const QuantizedConstant weights = QuantizedConstant::of(graph, node.input(1)).value();
  const std::vector<int8_t> zeros = weights.read_zeros(0, weights.parameter_count());
  if (std::ranges::any_of(zeros, std::identity())) {
    std::vector<float> words(Matrix(graph, node).columns);
    for (size_t i = 0; i < words.size(); ++i) {
      words[i] = std::bit_cast<float>(int32_t{zeros[zeros.size() > 1 ? i : 0]});
    }
    left.b_zeros = builder.constant(std::move(words));
  }
  return left;
}

Offsets Left::offsets(const Frame& f) const {
  Offsets offsets{fixed_zero, scale ? *f.data(scale) : 1, f.data<int32_t>(b_zeros)};
  if (zero)
    offsets.a_zero += zero.type == YOKE_INT8 ? *f.data<int8_t>(zero) : *f.data<uint8_t>(zero);
  return offsets;
}

}  // namespace yoke::cpu
