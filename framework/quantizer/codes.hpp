// The arithmetic of codes: the grid of an activation, and the rounding of weights.
#pragma once

#include <span>
#include <yoke/tensor.hpp>

namespace yoke {

// The 256 values (code - zero) * scale, for codes from 0. One of them is exactly 0.
struct Grid {
  float scale = 1;
  int zero = 0;

  static Grid spanning(double low, double high);
  // Whether saturating to the grid does all that clipping to these bounds would.
  bool clips_to(float low, float high) const;
};

// Operands of DequantizeLinear.
struct Codes {
  Tensor codes, scales, zeros;
};

// What the weights of a product are multiplied with.
struct ProductInput {
  float scale;                   // of its grid
  std::span<const float> means;  // of its channels, if they are known
  int64_t groups = 1;
};

// Symmetric int8 with a scale for each row. `bias` is changed to make up for the shift that the
// rounding gives to each row's mean result, and then fits codes of its own.
Codes quantize_rows(const Tensor& rows, std::span<double> bias, const ProductInput& input);

// int32, in the scale of the product's sums.
Codes quantize_bias(std::span<const double> bias, const Codes& weights, float input_scale);

// Unsigned, with a scale and a zero point for each `block` elements of a matrix's row.
Codes quantize_blocks(const Tensor& rows, int bits, int64_t block);

// Of a matrix whose elements take 1 or 4 bytes.
Tensor transposed(const Tensor& matrix);

}  // namespace yoke
