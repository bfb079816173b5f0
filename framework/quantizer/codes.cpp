// The arithmetic of codes: the grid of an activation, and the rounding of weights.
#include "quantizer/codes.hpp"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

// The product of two scales is then still a normal float.
constexpr double kLeastScale = 1e-18;
// Half of int32 is the bias's, and the other half the products'.
constexpr double kLargestBias = 1 << 30;

Grid grid_of(double low, double high, int last_code) {
  low = std::min(low, 0.0);
  high = std::max(high, 0.0);
  if (low == high) return {};
  const auto scale = static_cast<float>(std::max((high - low) / last_code, kLeastScale));
  return {scale, std::min(static_cast<int>(std::lround(-low / scale)), last_code)};
}

template <class T>
void transpose(const void* from, void* to, int64_t rows, int64_t columns) {
  constexpr int64_t kBand = 16;  // of rows, so that writes fill a cache line
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t last = std::min(rows, first + kBand);
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = first; r < last; ++r)
        static_cast<T*>(to)[c * rows + r] = static_cast<const T*>(from)[r * columns + c];
    }
  }
}

// A row that batch normalisation has all but switched off would give its bias too fine a scale.
float scale_of_row(std::span<const float> row, double bias, float input_scale) {
  float peak = 0;
  for (const float weight : row) peak = std::max(peak, std::abs(weight));
  const double for_bias = std::abs(bias) / input_scale / kLargestBias;
  if (peak == 0 && bias == 0) return 1;
  return static_cast<float>(std::max({peak / 127.0, for_bias, kLeastScale}));
}

}  // namespace

Grid Grid::spanning(double low, double high) { return grid_of(low, high, UINT8_MAX); }

bool Grid::clips_to(float low, float high) const {
  const auto code = [&](float x) { return std::nearbyint(x / scale) + zero; };
  return code(low) <= 0 && code(high) >= UINT8_MAX;
}

Codes quantize_rows(const Tensor& rows, std::span<double> bias, const ProductInput& input) {
  const int64_t count = rows.shape()[0], channels = rows.shape()[1];
  const int64_t length = std::ssize(rows) / count, taps = length / channels;
  Codes result{Tensor::uninitialized(DataType::int8, rows.shape()),
               Tensor(DataType::float32, {count}), Tensor(DataType::int8, {count})};
  for (int64_t r = 0; r < count; ++r) {
    const std::span<const float> row = rows.values<float>().subspan(r * length, length);
    const std::span<int8_t> codes = result.codes.values<int8_t>().subspan(r * length, length);
    const float scale = result.scales.values<float>()[r] = scale_of_row(row, bias[r], input.scale);
    const int64_t first_channel = r / (count / input.groups) * channels;
    for (int64_t c = 0; c < channels; ++c) {
      float error = 0;
      for (int64_t i = c * taps; i < (c + 1) * taps; ++i) {
        const float code = std::rint(row[i] / scale);
        codes[i] = static_cast<int8_t>(code);
        error += code * scale - row[i];
      }
      if (!input.means.empty()) bias[r] -= double{error} * input.means[first_channel + c];
    }
  }
  return result;
}

Codes quantize_bias(std::span<const double> bias, const Codes& weights, float input_scale) {
  const Sizes shape{std::ssize(bias)};
  Codes result{Tensor(DataType::int32, shape), weights.scales.clone(),
               Tensor(DataType::int32, shape)};
  for (size_t i = 0; i < bias.size(); ++i) {
    const float scale = result.scales.values<float>()[i] *= input_scale;
    result.codes.values<int32_t>()[i] =
        static_cast<int32_t>(std::clamp<double>(std::rint(bias[i] / scale), INT32_MIN, INT32_MAX));
  }
  return result;
}

Codes quantize_blocks(const Tensor& rows, int bits, int64_t block) {
  const int64_t count = rows.shape()[0], length = rows.shape()[1];
  const Sizes blocks{count, (length + block - 1) / block};
  const DataType type = bits == 4 ? DataType::uint4 : DataType::uint8;
  const int last_code = (1 << bits) - 1;
  Codes result{Tensor::uninitialized(type, rows.shape()), Tensor(DataType::float32, blocks),
               Tensor(type, blocks)};
  auto* code = static_cast<uint8_t*>(result.codes.data());
  auto* zero = static_cast<uint8_t*>(result.zeros.data());
  float* scale = result.scales.values<float>().data();
  for (int64_t r = 0; r < count; ++r) {
    for (int64_t first = 0; first < length; first += block) {
      const std::span<const float> weights =
          rows.values<float>().subspan(r * length + first, std::min(block, length - first));
      const auto [low, high] = std::ranges::minmax(weights);
      const Grid grid = grid_of(low, high, last_code);
      *scale++ = grid.scale;
      *zero++ = grid.zero;
      for (const float weight : weights)
        *code++ =
            std::clamp(static_cast<int>(std::rint(weight / grid.scale)) + grid.zero, 0, last_code);
    }
  }
  return result;
}

Tensor transposed(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  Tensor result = Tensor::uninitialized(matrix.type(), {columns, rows});
  const auto move = size_of(matrix.type()) == 1 ? transpose<uint8_t> : transpose<float>;
  move(matrix.data(), result.data(), rows, columns);
  return result;
}

}  // namespace yoke
