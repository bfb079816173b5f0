// Operators that make numbers of another type: casts, quantization, Unpack and Range.
#include <array>
#include <bit>

#include "indexing.hpp"
#include "ops/fusion.hpp"
#include "ops/operators.hpp"

namespace yoke::opencl {
namespace {

// In the formulas, {0} is a value and {1} the element's OpenCL C type.
struct Coding {
  yoke_type type;
  bool is_real;
  std::string_view decode;                   // from an element to a number of the language
  std::string_view from_real, from_integer;  // and back; "" where there is no kernel
  int lowest = 0, highest = 0;               // of a type that QuantizeLinear can give
};

// A real saturates, except that a negative one becomes unsigned as the integer that it holds would.
constexpr std::string_view kToSigned = "convert_{1}_sat({0})";
constexpr std::string_view kToUnsigned =
    "{0} < 0 ? ({1})convert_long_sat({0}) : convert_{1}_sat({0})";

constexpr auto kCodings = std::to_array<Coding>({
    {YOKE_FLOAT32, true, "{0}", "{0}", "{0}"},
    {YOKE_FLOAT16, true, "from_float16({0})", "to_float16({0})", "to_float16({0})"},
    {YOKE_BFLOAT16, true, "as_float((uint){0} << 16)", "to_bfloat16({0})", "to_bfloat16({0})"},
    {YOKE_BOOL, false, "{0}", "{0} != 0", "{0} != 0"},
    {YOKE_INT64, false, "{0}", kToSigned, "{0}"},
    {YOKE_INT32, false, "{0}", kToSigned, "{0}"},
    {YOKE_INT16, false, "{0}", kToSigned, "{0}", INT16_MIN, INT16_MAX},
    {YOKE_INT8, false, "{0}", kToSigned, "{0}", INT8_MIN, INT8_MAX},
    {YOKE_INT4, false, "((char)({0} << 4) >> 4)", "", "{0} & 15", -8, 7},
    {YOKE_INT2, false, "((char)({0} << 6) >> 6)", "", "{0} & 3", -2, 1},
    {YOKE_UINT64, false, "{0}", kToUnsigned, "{0}"},
    {YOKE_UINT32, false, "{0}", kToUnsigned, "{0}"},
    {YOKE_UINT16, false, "{0}", kToUnsigned, "{0}", 0, UINT16_MAX},
    {YOKE_UINT8, false, "{0}", kToUnsigned, "{0}", 0, UINT8_MAX},
    {YOKE_UINT4, false, "{0}", "", "{0} & 15", 0, 15},
    {YOKE_UINT2, false, "{0}", "", "{0} & 3", 0, 3},
});

const Coding* coding_of(yoke_type type) {
  const auto* const found = std::ranges::find(kCodings, type, &Coding::type);
  return found == kCodings.end() ? nullptr : found;
}

std::string_view encoder_of(yoke_type type, bool from_real) {
  return from_real ? coding_of(type)->from_real : coding_of(type)->from_integer;
}

std::string read_number(Fusion& fusion, int value, const Term& index) {
  return fmt::format(fmt::runtime(coding_of(fusion.graph().values[value].type)->decode),
                     fusion.read(value, index));
}

Term encode(Fusion& fusion, int value, const std::string& number, bool is_real) {
  const yoke_type type = fusion.graph().values[value].type;
  return fusion.expression().declare(type, fmt::format(fmt::runtime(encoder_of(type, is_real)),
                                                       "(" + number + ")", element_type(type)));
}

std::string unless_coded(const Graph& graph, const Node& node) {
  for (const int value : values_of(node)) {
    const yoke_type type = graph.values[value].type;
    if (coding_of(type) == nullptr) return no_kernel_for(type);
  }
  return "";
}

std::string refuse_cast(const Graph& graph, const Node& node) {
  if (std::string refusal = unless_coded(graph, node); !refusal.empty()) return refusal;
  const yoke_type type = graph.out(node).type;
  const bool from_real = coding_of(graph.in(node, 0).type)->is_real;
  return encoder_of(type, from_real).empty() ? no_kernel_for(type) : "";
}

Term generate_cast(Fusion& fusion, const Node& node, int value, const Term& index) {
  return encode(fusion, value, read_number(fusion, node.input(0), index),
                coding_of(fusion.graph().in(node, 0).type)->is_real);
}

// Where `blocks`, which has an entry for each `length` elements along the axis, has an element's.
Term block_index(Fusion& fusion, const Term& index, const Term& middle, int blocks, size_t axis,
                 int64_t length) {
  const Term divisor =
      fusion.expression().parameter("Divisor", [=](const Binder&) { return make_divisor(length); });
  const Term count = fusion.expression().parameter(
      "int", [=](const Binder& binder) { return to_index(binder.shape({blocks})[axis]); });
  return fusion.declare_index(
      fmt::format("block_index_of({}, {}, {}, {})", index, middle, divisor, count));
}

// Which scale and zero point an element takes: the tensor's, its channel's or its block's.
Term parameter_index(Fusion& fusion, const Node& node, const Term& index) {
  if (fusion.graph().in(node, 1).rank() == 0) return "0";
  Expression& expression = fusion.expression();
  const Tensor x{node.input(0)}, scale{node.input(1)};
  const size_t axis = node.integer("axis");
  const int64_t block = node.integer("block_size");
  const Term middle = expression.parameter("Middle", [=](const Binder& binder) {
    if (block == 0 && count_of(binder.shape(scale)) == 1) return make_middle({}, 0, 0);
    return make_middle(binder.shape(x), axis, axis + 1);
  });
  if (block == 0) return fusion.declare_index(fmt::format("middle_of({}, {})", index, middle));
  return block_index(fusion, index, middle, scale.id, axis, block);
}

struct Operands {
  std::string x, scale, zero;

  Operands(Fusion& fusion, const Node& node, const Term& index)
      : x(read_number(fusion, node.input(0), index)) {
    const Term parameter = parameter_index(fusion, node, index);
    scale = read_number(fusion, node.input(1), parameter);
    zero = node.input(2) >= 0 ? read_number(fusion, node.input(2), parameter) : "0";
  }
};

std::string refuse_quantize(const Graph& graph, const Node& node) {
  auto precision = static_cast<yoke_type>(node.integer("precision"));
  if (precision == 0) precision = graph.in(node, 1).type;
  return precision == YOKE_FLOAT32 ? unless_coded(graph, node) : no_kernel_for(precision);
}

Term generate_quantize(Fusion& fusion, const Node& node, int value, const Term& index) {
  const Coding& coding = *coding_of(fusion.graph().out(node).type);
  const auto [x, scale, zero] = Operands(fusion, node, index);
  return encode(fusion, value,
                fmt::format("(int)fmin(fmax(rint((float){} / {}) + {}, {}.0f), {}.0f)", x, scale,
                            zero, coding.lowest, coding.highest),
                false);
}

Term generate_dequantize(Fusion& fusion, const Node& node, int value, const Term& index) {
  const auto [x, scale, zero] = Operands(fusion, node, index);
  return encode(fusion, value, fmt::format("((float){} - {}) * {}", x, zero, scale), true);
}

std::string refuse_unpack(const Graph& /*graph*/, const Node& node) {
  const int64_t radix = node.integer("radix");
  const bool fills_bytes = radix == 2 || radix == 4 || radix == 16 || radix == 256;
  return fills_bytes && node.integer("group_size") == 1
             ? ""
             : "no kernel unless each code has 1, 2, 4 or 8 bits to itself";
}

// A word holds its first code in its lowest bits.
Term generate_unpack(Fusion& fusion, const Node& node, int value, const Term& index) {
  Expression& expression = fusion.expression();
  const int64_t radix = node.integer("radix");
  const int bits = std::countr_zero(static_cast<uint64_t>(radix));
  const auto codes = static_cast<int>(sdk::type_info(fusion.graph().in(node, 0).type).bits) / bits;
  const size_t axis = node.integer("axis");
  const Term middle = expression.parameter("Middle", [=](const Binder& binder) {
    return make_middle(binder.shape({value}), axis, axis + 1);
  });
  const Term word =
      fusion.read(node.input(0), block_index(fusion, index, middle, node.input(0), axis, codes));
  return expression.declare(YOKE_UINT8, fmt::format("{} >> middle_of({}, {}) % {} * {} & {}", word,
                                                    index, middle, codes, bits, radix - 1));
}

Term generate_range(Fusion& fusion, const Node& node, int value, const Term& index) {
  const Term start = fusion.read(node.input(0), "0");
  const Term step = fusion.read(node.input(2), "0");
  return fusion.expression().declare(fusion.graph().values[value].type,
                                     fmt::format("{} + {} * {}", start, index, step));
}

}  // namespace

std::vector<Operator> conversion_operators() {
  return {{"Cast", refuse_cast, nullptr, generate_cast},
          {"DequantizeLinear", unless_coded, nullptr, generate_dequantize},
          {"QuantizeLinear", refuse_quantize, nullptr, generate_quantize},
          {"Range", unless_arithmetic, nullptr, generate_range},
          {"Unpack", refuse_unpack, nullptr, generate_unpack}};
}

}  // namespace yoke::opencl
