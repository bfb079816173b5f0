// Writes a model again, with the weights of its matrix products in blocks of codes.
#include <fmt/core.h>

#include <bit>
#include <yoke/quantize.hpp>

#include "quantizer/checks.hpp"
#include "quantizer/products.hpp"
#include "quantizer/revision.hpp"

namespace yoke {
namespace {

constexpr int kBlockOpset = 21;  // the first with a scale for each block

}  // namespace

Model quantize_weights(const Model& model, const WeightOptions& options) {
  if (options.bits != 4 && options.bits != 8)
    throw ConfigError(fmt::format("bits: expected 4 or 8, got {}", options.bits));
  if (options.block < 16 || !std::has_single_bit(static_cast<unsigned>(options.block)))
    throw ConfigError(fmt::format("block: expected a power of 2 from 16, got {}", options.block));
  expect_floats(model);
  const FloatModel floats(model, options.exact);
  Revision revision(floats);
  size_t count = 0;
  for (const OnnxNode* original : floats.nodes()) {
    OnnxNode node = *original;
    if (const auto product = as_product(floats, *original); product && !product->is_convolution()) {
      const Tensor rows = product->read_rows();
      expect_finite(rows, node);
      Codes codes = quantize_blocks(rows, options.bits, options.block);
      if (!product->has_rows)
        codes = {transposed(codes.codes), transposed(codes.scales), transposed(codes.zeros)};
      node.inputs[1] = revision.dequantized(
          node.inputs[1], codes,
          {{"axis", int64_t{product->has_rows ? 1 : 0}}, {"block_size", int64_t{options.block}}});
      revision.bake({product->weights.source});
      ++count;
    }
    revision.keep(std::move(node));
  }
  expect_products(floats, count, "Gemm or MatMul");
  return std::move(revision).finish(kBlockOpset);
}

}  // namespace yoke
