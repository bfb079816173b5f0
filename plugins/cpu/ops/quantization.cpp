// QuantizeLinear and DequantizeLinear, by tensor, by axis and by block.
#include <yoke_sdk/quantized.hpp>

#include "cast.hpp"

namespace yoke::cpu {
namespace {

// A node's scale and zero point, in float32.
struct Affine {
  Tensor scale, zero;
  const Graph* graph;
  const Node* node;

  Affine(Builder& builder, const Node& of)
      : scale(converted(builder, builder.read(of.input(1)), YOKE_FLOAT32)),
        zero(builder.read(of.input(2))),
        graph(&builder.graph()),
        node(&of) {
    if (zero) zero = converted(builder, zero, YOKE_FLOAT32);
  }

  // Gives function(x, scale, zero) of each element, as a tensor of `type`.
  template <class In, class Function>
  Tensor apply(Builder& builder, const Tensor& x, yoke_type type, Function function) const {
    using Out = decltype(function(In{}, 1.0F, 0.0F));
    const Tensor y = builder.temporary(type, {x.dims.begin(), x.dims.end()});
    builder.emit({x, scale, zero}, {y}, [=, *this](const Binding& at) -> Task {
      const auto grain = sdk::Granularity::of(*graph, *node, at.symbols());
      return [=, *this, count = at.count(x)](const Frame& f) {
        f.team.split(count, 1, [&](Range part) {
          for (int64_t i = part.begin; i < part.end;) {
            const auto [longest, first, advances] = grain.from(i);
            const int64_t length = std::min(longest, part.end - i);
            const In* in = f.data<In>(x) + i;
            const float* scales = f.data(scale) + first;
            const float* zeros = zero ? f.data(zero) + first : nullptr;
            const auto fill = [&](auto element) {
              fill_by_blocks(f.data<Out>(y) + i, length, element);
            };
            if (advances) {
              fill([=](int64_t j) { return function(in[j], scales[j], zeros ? zeros[j] : 0); });
            } else {
              fill([=, s = *scales, z = zeros ? *zeros : 0](int64_t j) {
                return function(in[j], s, z);
              });
            }
            i += length;
          }
        });
      };
    });
    return y;
  }
};

// Rounds a quotient to the nearest integer, ties to even, and saturates it to a type's range.
struct Saturation {
  float low, high;

  explicit Saturation(IntegerRange range)
      : low(static_cast<float>(range.low)), high(static_cast<float>(range.high)) {}

  int32_t operator()(float quotient, float zero) const {
    constexpr float kNoFraction = 0x1.8p23F;  // a sum with it has no bits after the point
    const float shifted = quotient + kNoFraction - kNoFraction + zero;
    return static_cast<int32_t>(std::min(high, std::max(low, shifted)));
  }
};

// With one scale for all, any layout will do.
Layout layout_for(const Builder& builder, const Node& node) {
  const bool is_uniform = std::ranges::all_of(builder.graph().in(node, 1).dims, is_one);
  return is_uniform ? builder.layout_of(node.input(0)) : Layout::plain;
}

void lower_quantize(Builder& builder, const Node& node) {
  const yoke_type type = builder.graph().out(node).type;
  auto precision = static_cast<yoke_type>(node.integer("precision"));
  if (precision == 0) precision = builder.graph().in(node, 1).type;
  const bool is_rounded = precision == YOKE_FLOAT16 || precision == YOKE_BFLOAT16;
  const auto in_precision = [&](const Tensor& tensor) {
    return converted(builder, is_rounded ? converted(builder, tensor, precision) : tensor,
                     YOKE_FLOAT32);
  };
  Affine affine(builder, node);
  affine.scale = in_precision(affine.scale);
  const Layout layout = layout_for(builder, node);
  const Tensor x = in_precision(builder.read(node.input(0), layout));

  Tensor y;
  if ((type == YOKE_UINT8 || type == YOKE_INT8) && !is_rounded) {
    y = affine.apply<float>(
        builder, x, type,
        [saturate = Saturation(IntegerRange(sdk::type_info(type)))](float v, float s, float z) {
          return static_cast<uint8_t>(saturate(v / s, z));
        });
  } else {
    y = in_precision(affine.apply<float>(builder, x, YOKE_FLOAT32,
                                         [](float v, float s, float) { return v / s; }));
    if (!sdk::float_format(type)) {
      y = affine.apply<float>(builder, y, YOKE_INT32,
                              [saturate = Saturation(IntegerRange(sdk::type_info(type)))](
                                  float v, float, float z) { return saturate(v, z); });
    } else if (affine.zero) {
      y = affine.apply<float>(builder, y, YOKE_FLOAT32,
                              [](float v, float, float z) { return z == 0 ? v : v + z; });
    }
  }
  builder.alias(node.output(), layout,
                converted(builder, y, type, {.saturate = node.integer("saturate") != 0}));
}

void lower_dequantize(Builder& builder, const Node& node) {
  // Whoever reads a constant's result gets it made, or packed, once.
  if (sdk::QuantizedConstant::of(builder.graph(), node.output())) return;
  const Affine affine(builder, node);
  const Layout layout = layout_for(builder, node);
  const Tensor x = builder.read(node.input(0), layout);
  const auto restore = [](auto q, float s, float z) { return (static_cast<float>(q) - z) * s; };
  const Tensor y = x.type == YOKE_UINT8 ? affine.apply<uint8_t>(builder, x, YOKE_FLOAT32, restore)
                   : x.type == YOKE_INT8
                       ? affine.apply<int8_t>(builder, x, YOKE_FLOAT32, restore)
                       : affine.apply<float>(builder, converted(builder, x, YOKE_FLOAT32),
                                             YOKE_FLOAT32, restore);
  builder.alias(node.output(), layout, converted(builder, y, builder.graph().out(node).type));
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", any_type, lower_dequantize},
    {"QuantizeLinear", any_type, lower_quantize},
};

}  // namespace

Operators quantization_operators() { return kOperators; }

}  // namespace yoke::cpu
