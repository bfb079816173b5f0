// The part of Builder that makes a plan's weights: constants as they are, dequantized, or packed.
#include <yoke_sdk/quantized.hpp>

#include "builder.hpp"

namespace yoke::cpu {
namespace {

using sdk::QuantizedConstant;

// All that tells one packing from another. It stops compiling if Packing gains a field.
Shape form_of(const Packing& packing) {
  const auto& [groups, depth, columns, transposed, taps, winograd, panels] = packing;
  const auto& [form, block, has_offsets, gap] = panels;
  const auto [y, x] = winograd.value_or(Scheme{{0, 0}, {0, 0}});
  return {groups, depth,    columns, transposed,
          taps,   y.kernel, y.taps,  x.kernel,
          x.taps, block,    gap,     static_cast<int64_t>(form) * 2 + has_offsets};
}

Weights::Recipe recipe_of(const sdk::Value& value,
                          const std::optional<QuantizedConstant>& quantized, Shape form) {
  // A string is an address, which means nothing to another program.
  if (!quantized) return {value.type == YOKE_STRING ? nullptr : &value, std::move(form)};
  const Shape words = quantized->parameter_words();
  form.insert(form.end(), words.begin(), words.end());
  return {quantized->codes, std::move(form)};
}

// Whether a constant is large, and a run reads only some of its rows.
bool is_table(const sdk::Graph& graph, const sdk::Value& constant, const sdk::Node& reader) {
  constexpr size_t kLeastBytes = 2 << 20;
  return reader.op == "Gather" && &graph.in(reader, 0) == &constant &&
         constant.type != YOKE_STRING && constant.bytes() >= kLeastBytes;
}

void pack_codes(const Variant& simd, const Packing& packing, const QuantizedConstant& weights,
                int64_t piece, std::vector<float>& staging, float* to) {
  const Range source = packing.source_of(piece);
  staging.resize(std::max<size_t>(staging.size(), divide_up(source.size(), sizeof(float))));
  weights.read_codes(source.begin, source.size(), reinterpret_cast<int8_t*>(staging.data()));
  if (packing.panels.block == 0) return packing.pack(simd, piece, staging.data(), to);

  // The piece's parameters are one stretch, whether they go by tensor, by column or by block.
  const int64_t first = weights.grain.from(source.begin).first;
  const int64_t count = weights.grain.from(source.end - 1).first + 1 - first;
  const std::vector<float> scales = weights.read_scales(first, count);
  const std::vector<int8_t> zeros =
      weights.read_zeros(first, packing.panels.has_offsets ? count : 0);
  int64_t stride = 0, step = weights.parameter_count() > 1 ? 1 : 0;
  if (weights.grain.block > 0) {
    stride = packing.transposed ? 1 : packing.columns;
    step = packing.transposed ? divide_up(packing.depth, weights.grain.block) : 1;
  }
  packing.pack(simd, piece, staging.data(), to,
               {{scales.data(), stride, step}, {zeros.data(), stride, step}});
}

}  // namespace

Tensor Builder::packed_constant(int value, const Packing& packing) {
  for (auto [known, end] = packed_.equal_range(value); known != end; ++known) {
    if (known->second.packing == packing) return known->second.tensor;
  }
  const Variant& simd = cpu().simd;
  const auto quantized = QuantizedConstant::of(graph(), value);
  const bool takes_codes = packing.panels.form >= Form::int8;
  const auto fill = [=, &simd, &graph = graph()](int64_t piece, std::byte* bytes, auto& staging) {
    auto* to = reinterpret_cast<float*>(bytes);
    if (takes_codes) return pack_codes(simd, packing, quantized.value(), piece, staging, to);
    const Range source = packing.source_of(piece);
    if (std::ssize(staging) < source.size()) staging.resize(source.size());
    sdk::read_reals(graph, value, source.begin, source.size(), staging.data());
    packing.pack(simd, piece, staging.data(), to);
  };
  const Tensor tensor{add_weights(packing.floats(simd) * sizeof(float), packing.pieces(), fill,
                                  recipe_of(graph().values[value], quantized, form_of(packing))),
                      YOKE_FLOAT32};
  packed_.insert({value, {packing, tensor}});
  return tensor;
}

Tensor Builder::constant(std::vector<float> data) {
  const size_t bytes = data.size() * sizeof(float);
  auto fill = [data = std::move(data)](int64_t, std::byte* to, auto&) {
    std::ranges::copy(data, reinterpret_cast<float*>(to));
  };
  return {add_weights(bytes, 1, std::move(fill)), YOKE_FLOAT32};
}

int Builder::add_weights(size_t bytes, int64_t pieces, Weights::Fill fill, Weights::Recipe recipe) {
  return add_buffer({Buffer::Place::weights,
                     plan_.weights.add(bytes, pieces, std::move(fill), std::move(recipe))});
}

int Builder::add_constant(int index) {
  const sdk::Value& value = graph().values[index];
  const auto quantized = QuantizedConstant::of(graph(), index);
  if (!quantized && is_table(graph(), value, *node_))
    return add_buffer({Buffer::Place::weights, plan_.weights.add_table(value)});
  constexpr int64_t kPieceBytes = 256 << 10;
  const auto bytes = static_cast<int64_t>(value.bytes());
  const auto fill = [=, &value](int64_t piece, std::byte* to, auto&) {
    const int64_t offset = piece * kPieceBytes;
    const int64_t length = std::min(bytes - offset, int64_t{kPieceBytes});
    if (!quantized) return value.read(offset, length, to + offset);
    quantized->read(offset / 4, length / 4, reinterpret_cast<float*>(to + offset));
  };
  return add_weights(bytes, divide_up(bytes, kPieceBytes), fill, recipe_of(value, quantized, {}));
}

}  // namespace yoke::cpu
