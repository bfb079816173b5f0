// Which scale each element of a quantized tensor takes, and quantized weights as constants.
#pragma once

#include <cstring>

#include "graph.hpp"

namespace yoke::sdk {

// For a tensor seen as [outer, size, inner] around the axis of its parameters.
struct Granularity {
  // Elements in a row whose parameters start at `first`, and either stay or advance with them.
  struct Stretch {
    int64_t length, first;
    bool advances;
  };

  int64_t size = 1, inner = INT64_MAX, block = 0;  // by default, one pair serves all

  // Of a QuantizeLinear or DequantizeLinear.
  static Granularity of(const Graph& graph, const Node& node, const int64_t* symbols = nullptr) {
    if (element_count(graph.in(node, 1).shape(symbols)) == 1) return {};
    const Shape shape = graph.in(node, 0).shape(symbols);
    const int64_t axis = node.integer("axis");
    return {shape.at(axis), element_count(std::span(shape).subspan(axis + 1)),
            node.integer("block_size")};
  }

  Stretch from(int64_t i) const {
    const int64_t column = i % inner, place = i / inner % size;
    if (block == 0) return {inner == 1 ? size - place : inner - column, place, inner == 1};
    const int64_t row = i / inner / size * ((size - 1) / block + 1) + place / block;
    if (inner == 1) return {std::min(block - place % block, size - place), row, false};
    return {inner - column, row * inner + column, true};
  }
};

// The float32 result of a DequantizeLinear of constants. The host never folds one, so that a device
// can keep the codes. Like any constant, it can be read only during query and compile.
//
// Codes of up to 8 bits are given as signed: unsigned ones and their zero points are both lowered
// by half their range.
struct QuantizedConstant {
  const Value *codes, *scale, *zero;  // the last may be null
  Granularity grain;

  static std::optional<QuantizedConstant> of(const Graph& graph, int value) {
    const Value& result = graph.values[value];
    if (result.producer < 0 || result.type != YOKE_FLOAT32) return {};
    const Node& node = graph.nodes[result.producer];
    const auto is_constant = [&](int input) { return input < 0 || graph.values[input].constant; };
    if (node.op != "DequantizeLinear" || !std::ranges::all_of(node.inputs, is_constant)) return {};
    const QuantizedConstant found{&graph.in(node, 0), &graph.in(node, 1),
                                  node.input(2) < 0 ? nullptr : &graph.in(node, 2),
                                  Granularity::of(graph, node)};
    const bool is_integer = type_info(found.codes->type).name.find("int") != std::string::npos;
    if (!is_integer || found.bits() == 16 || found.scale->type != YOKE_FLOAT32) return {};
    return found.count() > 0 ? std::optional(found) : std::nullopt;
  }

  int bits() const { return static_cast<int>(type_info(codes->type).bits); }
  int64_t count() const { return element_count(codes->shape()); }
  int64_t parameter_count() const { return element_count(scale->shape()); }
  // Whether each zero point is 0 without being read.
  bool is_symmetric() const { return zero == nullptr && is_signed(); }

  // With the fingerprint of the codes, these tell it from any other.
  std::vector<int64_t> parameter_words() const {
    std::vector<int64_t> words{codes->type, grain.size, grain.inner, grain.block};
    for (const Value* value : {scale, zero}) {
      const auto print = value != nullptr ? value->fingerprint() : std::array<uint64_t, 2>{};
      words.insert(words.end(), print.begin(), print.end());
    }
    return words;
  }

  // These three take a range of elements. The first two need codes of up to 8 bits.
  void read_codes(int64_t first, int64_t length, int8_t* into) const {
    codes->read(first, length, into);
    make_signed(into, length);
  }
  std::vector<int8_t> read_zeros(int64_t first, int64_t length) const {
    std::vector<int8_t> zeros(length);
    if (zero != nullptr) zero->read(first, length, zeros.data());
    make_signed(zeros.data(), length);
    return zeros;
  }
  std::vector<float> read_scales(int64_t first, int64_t length) const {
    std::vector<float> scales(length);
    scale->read(first * sizeof(float), length * sizeof(float), scales.data());
    return scales;
  }

  // A range of the real numbers.
  void read(int64_t first, int64_t length, float* into) const {
    if (length == 0) return;
    // Parameters by block come in rows, of which the range needs only some.
    const auto row_of = [&](int64_t i) { return grain.from(i).first / grain.inner; };
    int64_t begin = 0, end = parameter_count();
    if (grain.block > 0) {
      begin = row_of(first) * grain.inner;
      end = (row_of(first + length - 1) + 1) * grain.inner;
    }
    const std::vector<float> scales = read_scales(begin, end - begin);
    const auto restore = [&](const auto& given, const auto& zeros) {
      for (int64_t i = 0; i < length;) {
        const Granularity::Stretch stretch = grain.from(first + i);
        const int64_t last = i + std::min(stretch.length, length - i);
        for (int64_t p = stretch.first - begin; i < last; ++i, p += stretch.advances ? 1 : 0) {
          into[i] = static_cast<float>(int64_t{given[i]} - zeros[p]) * scales[p];
        }
      }
    };
    if (bits() <= 8) {
      std::vector<int8_t> given(length);
      read_codes(first, length, given.data());
      return restore(given, read_zeros(begin, end - begin));
    }
    std::vector<int32_t> given(length), zeros(end - begin);
    codes->read(first * 4, length * 4, given.data());
    if (zero != nullptr) zero->read(begin * 4, zeros.size() * 4, zeros.data());
    restore(given, zeros);
  }

 private:
  bool is_signed() const { return type_info(codes->type).name.starts_with("int"); }

  void make_signed(int8_t* data, int64_t length) const {
    if (codes->type == YOKE_INT8) return;
    // Eight at a time. The top bit of each byte is set aside, so that none borrows from the next.
    constexpr uint64_t kOnes = 0x0101010101010101, kTops = kOnes << 7;
    const uint64_t half = kOnes << (bits() - 1), flip = is_signed() ? half : 0;
    const auto lower = [=, is_byte = bits() == 8](int8_t* at, size_t count) {
      uint64_t word = 0;
      std::memcpy(&word, at, count);
      word = is_byte ? word ^ kTops : (((word ^ flip) | kTops) - half) ^ kTops;
      std::memcpy(at, &word, count);
    };
    int64_t done = 0;
    for (; done + 8 <= length; done += 8) lower(data + done, 8);
    if (done < length) lower(data + done, length - done);
  }
};

// Whether a float32 value is a constant, quantized or not.
inline bool is_real_constant(const Graph& graph, int value) {
  return graph.values[value].constant || QuantizedConstant::of(graph, value);
}

// A range of the elements of such a constant.
inline void read_reals(const Graph& graph, int value, int64_t first, int64_t count, float* into) {
  if (const auto quantized = QuantizedConstant::of(graph, value)) {
    return quantized->read(first, count, into);
  }
  graph.values[value].read(first * sizeof(float), count * sizeof(float), into);
}

inline std::vector<float> read_reals(const Graph& graph, int value) {
  std::vector<float> reals(element_count(graph.values[value].shape()));
  read_reals(graph, value, 0, std::ssize(reals), reals.data());
  return reals;
}

}  // namespace yoke::sdk
