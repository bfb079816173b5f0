// Products of floats with weights that are packed in a few bits, in blocks that each have a scale.
#include <algorithm>
#include <array>

#include "graph/derived.hpp"
#include "ops/arrange.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "ops/quantized_parts.hpp"

namespace yoke {
namespace {

struct Blocks {
  int64_t k, n, size;

  Blocks(const Builder& b, const Node& node)
      : k(node.integer("K")), n(node.integer("N")), size(node.integer("block_size")) {
    if (std::min({k, n, size}) < 1 || std::max({k, n, size}) > kMaxSymbol)
      b.fail("K, N and block_size must be positive");
  }
  int64_t covering(int64_t elements) const { return (elements + size - 1) / size; }
};

void expect_elements(const Builder& b, ValueId id, const Dim& count, const std::string& name) {
  if (product(b.shape(id)) != count)
    b.fail(name + " must have " + count.text() + " elements, but is " + b[id].describe());
}

// MatMulNBits. B has a row of blocks for each column of the result.
namespace nbits {

enum Input : uint8_t { kA, kCodes, kScales, kZeros, kBlockOf, kBias };

// Each column takes the scale and the real zero point of the block that is named for it.
ValueId restored_by_index(Builder& b, const Node& node, const Blocks& blocks, ValueId codes,
                          ValueId scales, ValueId zeros) {
  const ValueId block_of =
      node.input(kBlockOf) != kOmitted
          ? arrange::slice(b, node.inputs[kBlockOf], 0, 0, blocks.k)
          : b.emit("Div", {arrange::positions(b, blocks.k), b.ints(Ints{blocks.size})});
  const DataType type = b[scales].type;
  const auto spread = [&](ValueId x) {
    return b.emit("Gather", {b.cast(x, type), block_of}, {{"axis", int64_t{1}}});
  };
  return b.emit("Mul", {b.emit("Sub", {b.cast(codes, type), spread(zeros)}), spread(scales)});
}

void decompose(Builder& b, const Node& node) {
  using enum DataType;
  const Blocks blocks(b, node);
  const int64_t bits = node.integer("bits"), n = blocks.n, count = blocks.covering(blocks.k);
  if (bits < 2 || bits > 8) b.fail("bits must be from 2 to 8");
  if (b[node.inputs[kCodes]].type != uint8) b.fail("B must be uint8");
  ValueId zeros = node.input(kZeros);
  const bool has_packed_zeros = zeros != kOmitted && b[zeros].type == uint8;
  const bool is_linear =
      node.input(kBlockOf) == kOmitted && (zeros == kOmitted || has_packed_zeros);
  const auto is_constant = [&](ValueId id) { return id == kOmitted || b[id].constant; };
  const bool is_lazy = is_linear && is_constant(node.inputs[kCodes]) && is_constant(zeros);

  // Signed codes need no zero points.
  const DataType type = zeros == kOmitted ? (bits <= 4 ? int4 : int8) : (bits <= 4 ? uint4 : uint8);
  const auto fields = [&](ValueId bytes, int64_t stored, int64_t used, const std::string& name) {
    const Dims shape{n, ceil_div(stored * bits, 8)};
    if (!is_lazy)
      return arrange::slice(b, unpacked_in_run(b, b.reshape(bytes, shape), bits, stored), 1, 0,
                            used);
    expect_elements(b, bytes, product(shape), name);
    return b.graph.add(unpacked(b[bytes], n, used, bits, type));
  };
  b.shape(node.inputs[kCodes]);  // a body's weights become constants when they get their shapes
  const ValueId codes = fields(node.inputs[kCodes], count * blocks.size, blocks.k, "B");
  const ValueId scales = b.reshape(node.inputs[kScales], {n, count});
  if (zeros != kOmitted) {
    zeros = has_packed_zeros ? fields(zeros, count, count, "zero_points")
                             : b.reshape(zeros, {n, count});
  } else if (!is_lazy) {
    zeros = middle_codes(b, bits, {n, count});
  }
  const ValueId weights =
      is_linear ? b.emit("DequantizeLinear", {codes, scales, zeros}, {{"block_size", blocks.size}})
                : restored_by_index(b, node, blocks, codes, scales, zeros);
  b.give(node.output(),
         b.emit("Gemm", {node.inputs[kA], weights, node.input(kBias)}, {{"transB", int64_t{1}}}));
}

}  // namespace nbits

// MatMulBnb4. Its codes stand for unevenly spaced numbers, so devices get its weights as floats.
namespace bnb4 {

enum Input : uint8_t { kA, kCodes, kScales };

using Levels = std::array<float, 16>;

// By `quant_type`: bitsandbytes' FP4, and the NF4 of Dettmers et al., "QLoRA", appendix E.
constexpr std::array kLevels{
    Levels{0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192,
           -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    Levels{-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
           0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

// The blocks run through the whole matrix, and a byte's first code is in its high bits.
Value weights_of(const Value& codes, const Value& scales, const Blocks& blocks, int64_t kind) {
  const auto produce = [packed = codes.constant, ranges = scales.constant, &levels = kLevels[kind],
                        block = static_cast<size_t>(blocks.size)](size_t first, size_t count,
                                                                  void* into) {
    const size_t last = first + count - 1;
    std::vector<uint8_t> bytes(last / 2 - first / 2 + 1);
    packed->read(first / 2, bytes.size(), bytes.data());
    std::vector<float> factors(last / block - first / block + 1);
    ranges->read(first / block * sizeof(float), factors.size() * sizeof(float), factors.data());
    auto* to = static_cast<float*>(into);
    for (size_t i = first; const float factor : factors) {
      for (const size_t end = std::min(last + 1, (i / block + 1) * block); i < end; ++i)
        *to++ = levels[bytes[i / 2 - first / 2] >> (i % 2 == 0 ? 4 : 0) & 15] * factor;
    }
  };
  std::optional<Digest> origin = scales.constant->origin();
  if (origin) origin = origin_from("bnb4", *codes.constant, *origin, blocks, kind);
  return derived(codes.name, DataType::float32, {blocks.n, blocks.k}, origin, produce);
}

void infer(Inference& op) {
  op.expect(kA, Types::floats);
  op.expect_same_type({kA, kScales});
  op.check(op.type(kA) == DataType::float32 || size_of(op.type(kA)) == 2,
           "A must be float32, float16 or bfloat16");
  op.check(op.type(kCodes) == DataType::uint8, "B must be uint8");
  const int64_t kind = op.node.integer("quant_type");
  op.check(kind == 0 || kind == 1, "quant_type must be 0, for FP4, or 1, for NF4");
}

void decompose(Builder& b, const Node& node) {
  const Blocks blocks(b, node);
  for (const ValueId id : {node.inputs[kCodes], node.inputs[kScales]}) {
    if (!b[id].constant) throw Blocker{id, Blocker::Need::contents};
  }
  expect_elements(b, node.inputs[kCodes], ceil_div(blocks.n * blocks.k, 2), "B");
  expect_elements(b, node.inputs[kScales], blocks.covering(blocks.n * blocks.k), "absmax");
  const Value& scales = b[node.inputs[kScales]];
  const ValueId weights = b.graph.add(
      weights_of(b[node.inputs[kCodes]], size_of(scales.type) == 2 ? widened(scales) : scales,
                 blocks, node.integer("quant_type")));
  const ValueId y = b.emit("Gemm", {b.cast(node.inputs[kA], DataType::float32), weights},
                           {{"transB", node.integer("transB")}});
  b.give(node.output(), b.cast(y, scales.type));
}

}  // namespace bnb4
}  // namespace

std::vector<Op> quantized_weight_ops() {
  using enum Presence;
  const AttributeSpec k{"K", int64_t{}, required}, n{"N", int64_t{}, required},
      block_size{"block_size", int64_t{}, required};
  return {
      {.name = "com.microsoft.MatMulNBits",
       .inputs = {3, 6},
       .attributes = {k, n, block_size, {"accuracy_level", int64_t{0}}, {"bits", int64_t{4}}},
       .decompose = nbits::decompose,
       .runs = Runs::as_parts},
      {.name = "com.microsoft.MatMulBnb4",
       .inputs = {3, 3},
       .attributes = {k,
                      n,
                      block_size,
                      {"quant_type", int64_t{}, required},
                      {"training_mode", int64_t{0}},
                      {"transB", int64_t{1}}},
       .infer = bnb4::infer,
       .decompose = bnb4::decompose,
       .runs = Runs::as_parts},
  };
}

}  // namespace yoke
