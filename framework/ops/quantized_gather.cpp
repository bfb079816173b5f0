// com.microsoft.GatherBlockQuantized: rows of a quantized table, restored after they are picked.
#include <bit>

#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "ops/quantized_parts.hpp"

namespace yoke {
namespace {

enum Input : uint8_t { kTable, kIndices, kScales, kZeroPoints };

void infer_gather(Inference& op) {
  using enum DataType;
  op.set_type(op.type(kScales));
  const DataType type = op.type(kTable);
  op.check(type == uint8 || type == int4 || type == uint4,
           "only tables of uint8, int4 and uint4 are supported");
  op.expect(kIndices, Types::indices);
  op.expect(kScales, Types::floats);
  op.expect_same_type({kTable, kZeroPoints});
  const int64_t bits = op.node.integer("bits");
  op.check(bits == 4 || (type == uint8 && (bits == 2 || bits == 8)),
           "bits must be 4 or, for uint8, 2 or 8");
  const int64_t block = op.node.integer("block_size");
  op.check(block >= 16 && std::has_single_bit(static_cast<uint64_t>(block)),
           "block_size must be a power of 2, at least 16");

  const int rank = op.rank(kTable);
  op.check(op.axis(op.node.integer("gather_axis"), rank) == 0 && rank >= 2 &&
               op.axis(op.node.integer("quantize_axis"), rank) + 1 == op.shape(kTable).size(),
           "only gathering on the first axis, with blocks along the last, is supported");
  op.shape(kIndices);
  const int64_t per_element = type == uint8 ? 8 / bits : 1;
  Dims blocks = op.shape(kTable);
  blocks.back() = ceil_div(blocks.back() * per_element, block);
  for (const size_t input : {kScales, kZeroPoints}) {
    if (!op.has(input)) continue;
    if (input == kZeroPoints) blocks.back() = ceil_div(blocks.back(), per_element);
    op.expect_rank(input, rank);
    for (int i = 0; i < rank; ++i) {
      op.require_equal(op.shape(input)[i], blocks[i], "each block needs one scale and zero point");
    }
  }
}

void decompose_gather(Builder& b, const Node& node) {
  const int64_t bits = node.integer("bits");
  const bool is_packed = b[node.inputs[kTable]].type == DataType::uint8;
  const auto rows = [&](size_t i) {
    return b.emit("Gather", {node.inputs[i], node.inputs[kIndices]});
  };
  const auto codes = [&](size_t i, const Dim& count) {
    return is_packed && bits < 8 ? unpacked_in_run(b, rows(i), bits, count) : rows(i);
  };
  const ValueId scales = rows(kScales);
  const Dims blocks = b.shape(scales);
  const ValueId zeros = node.input(kZeroPoints) != kOmitted ? codes(kZeroPoints, blocks.back())
                        : is_packed                         ? middle_codes(b, bits, blocks)
                                                            : kOmitted;
  const Dim columns = b.shape(node.inputs[kTable]).back() * (8 / bits);
  b.give(node.output(),
         b.emit("DequantizeLinear", {codes(kTable, columns), scales, zeros},
                {{"axis", int64_t{-1}}, {"block_size", node.integer("block_size")}}));
}

}  // namespace

std::vector<Op> quantized_gather_ops() {
  return {{.name = "com.microsoft.GatherBlockQuantized",
           .inputs = {3, 4},
           .attributes = {{"bits", int64_t{4}},
                          {"block_size", int64_t{128}},
                          {"gather_axis", int64_t{0}},
                          {"quantize_axis", int64_t{1}}},
           .infer = infer_gather,
           .decompose = decompose_gather,
           .runs = Runs::as_parts}};
}

}  // namespace yoke
