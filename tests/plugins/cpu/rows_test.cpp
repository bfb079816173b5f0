// Softmax, layer normalisation and reductions against plain loops.
#include <numeric>

#include "harness.hpp"

namespace yoke::cpu {
namespace {

YOKE_FOR_EACH_VARIANT(RowsTest);

constexpr int64_t kRows = 11;
constexpr int64_t kWidths[] = {1, 3, 16, 67, 200, 4099};

TEST_P(RowsTest, Softmax) {
  for (const int64_t n : kWidths) {
    Floats in = random(kRows * n, 30), out = unwritten(kRows * n);
    in[0] = kNotANumber;
    in[n] = -kInfinity;
    std::fill_n(&in[2 * n], n, -kInfinity);
    std::fill_n(&in[3 * n], n, std::numeric_limits<float>::lowest());
    simd().softmax(in.data(), out.data(), kRows, n);
    Doubles expected(in.begin(), in.end());
    for (auto row = expected.begin(); row != expected.end(); row += n) {
      const double peak = *std::max_element(row, row + n);
      std::for_each(row, row + n, [&](double& x) { x = std::exp(x - peak); });
      const double sum = std::accumulate(row, row + n, 0.0);
      std::for_each(row, row + n, [&](double& x) { x /= sum; });
    }
    EXPECT_TRUE(is_close(out, expected, 1e-6)) << n;
  }
}

TEST_P(RowsTest, LogSoftmax) {
  for (const int64_t n : kWidths) {
    Floats in = random(kRows * n, 30), out = unwritten(kRows * n);
    in[0] = kNotANumber;
    in[n] = -kInfinity;
    in[2 * n] = kInfinity;
    std::fill_n(&in[3 * n], n, -kInfinity);
    std::fill_n(&in[4 * n], n, 0.0F);
    simd().log_softmax(in.data(), out.data(), kRows, n);
    Doubles expected(in.begin(), in.end());
    for (auto row = expected.begin(); row != expected.end(); row += n) {
      const double peak = *std::max_element(row, row + n);
      const double sum = std::accumulate(
          row, row + n, 0.0, [&](double s, double x) { return s + std::exp(x - peak); });
      std::for_each(row, row + n, [&](double& x) { x -= peak + std::log(sum); });
    }
    EXPECT_TRUE(is_close(out, expected, 1e-6)) << n;
  }
}

TEST_P(RowsTest, ColumnsAreNormalisedByTheirMoments) {
  for (const int64_t n : kWidths) {
    Floats in = random(kRows * n), out = unwritten(kRows * n);
    for (float& x : in) x += 100;
    Floats means = unwritten(n), factors = unwritten(n);
    const Floats bias = random(n);
    simd().column_moments(in.data(), kRows, n, means.data(), factors.data());
    for (float& variance : factors) variance = 1 / std::sqrt(variance);
    simd().column_norm({n, means.data(), factors.data(), bias.data()}, in.data(), out.data(),
                       kRows);
    Doubles expected(in.size());
    for (int64_t c = 0; c < n; ++c) {
      double mean = 0, variance = 0;
      for (int64_t i = c; i < kRows * n; i += n) mean += double{in[i]} / kRows;
      for (int64_t i = c; i < kRows * n; i += n) variance += std::pow(in[i] - mean, 2) / kRows;
      for (int64_t i = c; i < kRows * n; i += n) {
        expected[i] = (in[i] - mean) / std::sqrt(variance) + bias[c];
      }
    }
    EXPECT_TRUE(is_close(out, expected, 1e-4)) << n;
  }
}

TEST_P(RowsTest, LayerNormFarFromZero) {
  for (const int64_t n : kWidths) {
    Floats in = random(kRows * n), out = unwritten(kRows * n);
    for (float& x : in) x += 100;
    const Floats scale = random(n), bias = random(n);
    simd().layer_norm({n, scale.data(), bias.data(), 0.01F}, in.data(), out.data(), kRows);
    Doubles expected(in.begin(), in.end());
    for (auto row = expected.begin(); row != expected.end(); row += n) {
      const double mean = std::accumulate(row, row + n, 0.0) / n;
      std::for_each(row, row + n, [&](double& x) { x -= mean; });
      const double deviation = std::sqrt(std::inner_product(row, row + n, row, 0.0) / n + 0.01);
      for (int64_t i = 0; i < n; ++i) row[i] = row[i] / deviation * scale[i] + bias[i];
    }
    EXPECT_TRUE(is_close(out, expected, 1e-4)) << n;
  }
}

TEST_P(RowsTest, RmsNormInPlace) {
  for (const int64_t n : kWidths) {
    Floats data = random(kRows * n);
    const Floats scale = random(n);
    Doubles expected(data.begin(), data.end());
    for (auto row = expected.begin(); row != expected.end(); row += n) {
      const double size = std::sqrt(std::inner_product(row, row + n, row, 0.0) / n + 0.01);
      for (int64_t i = 0; i < n; ++i) row[i] = row[i] / size * scale[i];
    }
    simd().layer_norm({n, scale.data(), nullptr, 0.01F, false}, data.data(), data.data(), kRows);
    EXPECT_TRUE(is_close(data, expected)) << n;
  }
}

// Equal terms all round the same way.
TEST_P(RowsTest, LongSumStaysAccurate) {
  const Floats in(1 << 22, 1.1F);
  Floats mean = unwritten(1);
  simd().reduce_rows(Reduction::mean, in.data(), 1, std::ssize(in), mean.data());
  EXPECT_TRUE(is_close(mean, {in[0]}, 2e-5));
}

double plain_reduction(Reduction reduction, const float* in, int64_t count, int64_t step) {
  double sum = 0, low = kInfinity, high = -kInfinity;
  for (int64_t i = 0; i < count; ++i) {
    sum += in[i * step];
    low = std::min<double>(low, in[i * step]);
    high = std::max<double>(high, in[i * step]);
  }
  if (reduction == Reduction::sum || std::isnan(sum)) return sum;
  return reduction == Reduction::mean ? sum / count : reduction == Reduction::max ? high : low;
}

TEST_P(RowsTest, Reductions) {
  for (const auto reduction : {Reduction::sum, Reduction::mean, Reduction::max, Reduction::min}) {
    for (const int64_t rows : {0, 1, 77}) {
      for (const int64_t n : kWidths) {
        Floats in = random(rows * n + n), across = unwritten(rows), down = unwritten(n);
        in[in.size() / 3] = kNotANumber;
        simd().reduce_rows(reduction, in.data(), rows, n, across.data());
        simd().reduce_columns(reduction, in.data(), rows, n, n, down.data());
        Doubles each_row(rows), each_column(n);
        for (int64_t i = 0; i < rows; ++i)
          each_row[i] = plain_reduction(reduction, &in[i * n], n, 1);
        for (int64_t i = 0; i < n; ++i)
          each_column[i] = plain_reduction(reduction, &in[i], rows, n);
        EXPECT_TRUE(is_close(across, each_row)) << rows << " by " << n;
        EXPECT_TRUE(is_close(down, each_column)) << rows << " by " << n;
      }
    }
  }
}

}  // namespace
}  // namespace yoke::cpu
