// Symbolic integers simplify as shapes need, and always evaluate as plain integers would.
#include "tensor/dim.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace yoke {
namespace {

const Dim kBatch = Dim::symbol(0, "batch");
const Dim kLength = Dim::symbol(1, "length");

TEST(Dim, EqualExpressionsCompareEqual) {
  EXPECT_EQ((kBatch + 1) * (kLength + 2) - 2, kLength * kBatch + kLength + kBatch * 2);
  EXPECT_EQ(floor_div(kBatch * kLength * 384, kLength * 32), kBatch * 12);
  EXPECT_EQ(ceil_div(ceil_div(kLength, 2), 2), ceil_div(kLength, 4));
  EXPECT_EQ(min(kLength, INT32_MAX), kLength);
  EXPECT_EQ(broadcast(min(kLength, 512), kLength), kLength);
  EXPECT_NE(min(kLength, 512), kLength);
}

TEST(Dim, OverflowAndDivisionByZeroAreErrors) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, ArithmeticError);
  EXPECT_THROW(floor_div(INT64_MIN, -1), ArithmeticError);
  EXPECT_EQ(floor_div(kLength + INT64_MIN, 1), kLength + INT64_MIN);
  EXPECT_THROW(Evaluator({0, 5})(floor_div(kLength, kBatch)), ArithmeticError);
  EXPECT_THROW(Evaluator({kMaxSymbol, 0})(kBatch * kBatch * kBatch), ArithmeticError);
}

TEST(Dim, HugeBoundsProveNothingFalse) {
  Dim size = kLength;
  for (int i = 0; i < 12; ++i) size = floor_div(size * size * kBatch, max(kLength, 1));
  EXPECT_TRUE(Dim(0).at_most(size * kBatch));
  EXPECT_FALSE(Dim(1).at_most(abs(size * kBatch - size * kLength)));
}

TEST(Dim, RandomExpressionsEvaluateLikeIntegers) {
  std::mt19937 random(1);
  const auto pick = [&](size_t count) { return static_cast<int64_t>(random() % count); };
  for (int round = 0; round < 3000; ++round) {
    std::vector<int64_t> values{pick(9), pick(9), pick(13) - 6, pick(5) + 1, pick(5) + 1};
    Dims dims{kBatch, kLength, values[2], values[3], values[4]};
    Evaluator evaluate({values[0], values[1]});
    for (int step = 0; step < 8; ++step) {
      const size_t i = pick(dims.size());
      const size_t j = pick(dims.size());
      const int64_t a = values[i];
      const int64_t b = values[j];
      if (std::abs(a) > 1000 || std::abs(b) > 1000) continue;
      ASSERT_TRUE(!dims[i].at_most(dims[j]) || a <= b) << dims[i].text() << " " << dims[j].text();
      std::vector<std::pair<Dim, int64_t>> results{{dims[i] + dims[j], a + b},
                                                   {dims[i] - dims[j], a - b},
                                                   {dims[i] * dims[j], a * b},
                                                   {min(dims[i], dims[j]), std::min(a, b)},
                                                   {max(dims[i], dims[j]), std::max(a, b)}};
      if (b != 0) {
        const double quotient = static_cast<double>(a) / static_cast<double>(b);
        results.emplace_back(floor_div(dims[i], dims[j]), std::floor(quotient));
      }
      for (const auto& [dim, value] : results) ASSERT_EQ(evaluate(dim), value) << dim.text();
      const auto& kept = results[pick(results.size())];
      dims.push_back(kept.first);
      values.push_back(kept.second);
    }
  }
}

}  // namespace
}  // namespace yoke
