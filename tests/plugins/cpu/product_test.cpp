// Matrix products, packing and the epilogue against plain loops.
#include "kernels/product.hpp"

#include <bit>
#include <cmath>
#include <random>

#include "harness.hpp"

namespace yoke::cpu {
namespace {

YOKE_FOR_EACH_VARIANT(ProductTest);

struct Size {
  int64_t rows, columns, depth;
};

Doubles plain_product(const float* a, const float* b, Size size, bool transposed = false) {
  Doubles c(size.rows * size.columns);
  for (int64_t i = 0; i < size.rows; ++i) {
    for (int64_t j = 0; j < size.columns; ++j) {
      for (int64_t k = 0; k < size.depth; ++k) {
        c[i * size.columns + j] += double{a[i * size.depth + k]} *
                                   b[transposed ? j * size.depth + k : k * size.columns + j];
      }
    }
  }
  return c;
}

TEST_P(ProductTest, EveryTileShape) {
  for (int64_t rows = 1; rows <= simd().tile_rows + 1; ++rows) {
    for (int64_t columns = 1; columns <= simd().panel + 1; ++columns) {
      const int64_t depth = 5;
      const Floats a = random(rows * depth), b = random(depth * columns);
      const Floats panels = packed({1, depth, columns}, b);
      Floats c = unwritten(rows * columns);
      multiply(cpu(),
               {{a.data(), depth, depth}, panels.data(), rows, columns, {c.data(), columns}});
      ASSERT_TRUE(is_close(c, plain_product(a.data(), b.data(), {rows, columns, depth})))
          << rows << " by " << columns;
    }
  }
}

TEST_P(ProductTest, AwkwardSizesOnThreads) {
  const int64_t deep = 2 * max_depth(cpu()) + 3;
  for (const Size size : {Size{1, 1, 1},
                          {0, 5, 3},
                          {4, 0, 3},
                          {7, 9, 0},
                          {1, 1001, 130},
                          {509, 3, 33},
                          {49, 200, 77},
                          {301, 130, 65},
                          {13, 70, deep}}) {
    for (const bool transposed : {false, true}) {
      const auto [rows, columns, depth] = size;
      const Floats a = random(rows * depth), b = random(depth * columns, 0.1F);
      const Doubles expected = plain_product(a.data(), b.data(), size, transposed);
      for (const Panels form : {Panels(), Panels{.gap = 3}}) {
        const Floats panels = packed({1, depth, columns, transposed, 1, {}, form}, b);
        Floats c = unwritten(rows * columns);
        Product p{{a.data(), depth, depth}, panels.data(), rows, columns, {c.data(), columns}};
        p.panels = form;
        p.bypasses = transposed;
        with_team([&](Team& team) { multiply(cpu(), team, p); });
        EXPECT_TRUE(is_close(c, expected, 1e-4))
            << rows << " by " << columns << " by " << depth << ", gap " << form.gap;
      }
    }
  }
}

// Weights of every kind that a group must tell apart, each kind in a few groups.
Floats awkward_weights(Floats b, bool has_specials) {
  const float small = std::numeric_limits<float>::denorm_min(),
              most = std::numeric_limits<float>::max();
  const std::vector<float> kinds =
      has_specials ? std::vector{kInfinity, -kInfinity, kNotANumber, most, -most}
                   : std::vector{0.F, -0.F, small, 0x1p-16F, -0x1.fffffep-17F, 0x1p-14F};
  for (size_t i = 0; i < b.size(); i += 331) b[i] = kinds[i % kinds.size()];
  return b;
}

TEST_P(ProductTest, SqueezedWeightsGiveTheSameBitsAsFloats) {
  std::vector<Size> sizes{{1, 1, 0},     {5, 3, 0},     {1, 1001, 136}, {2, 70, 2056},
                          {50, 200, 72}, {4, 33, 4104}, {203, 19, 2056}};
  for (int64_t rows = 1; rows <= 4 * simd().tile_rows; ++rows) sizes.push_back({rows, 7 * rows, 8});
  for (int64_t i = 0; i < 3 * simd().panel; ++i) sizes.push_back({1 + i % 3, 1 + i / 3, 16});
  for (const Size size : sizes) {
    for (const int choice : {0, 1, 2, 3}) {
      const auto [rows, columns, depth] = size;
      const bool transposed = choice % 2 != 0;
      const Floats a = random(rows * depth), bias = random(columns);
      const Floats b = awkward_weights(random(depth * columns), choice / 2 != 0);
      const auto product = [&, size](Form form) {
        const Floats panels = packed({1, size.depth, size.columns, transposed, 1, {}, {form}}, b);
        Floats c = unwritten(size.rows * size.columns);
        Product p{{a.data(), size.depth, size.depth},
                  panels.data(),
                  size.rows,
                  size.columns,
                  {c.data(), size.columns, nullptr, bias.data()}};
        p.panels = {form};
        with_team([&](Team& team) { multiply(cpu(), team, p); });
        return c;
      };
      const auto same = [](float x, float y) { return x == y || (std::isnan(x) && std::isnan(y)); };
      ASSERT_TRUE(std::ranges::equal(product(Form::squeezed), product(Form::f32), same))
          << rows << " by " << columns << " by " << depth << ", choice " << choice;
    }
  }
}

TEST_P(ProductTest, SqueezingKeepsEveryBitAtEveryExponent) {
  constexpr int64_t kDepth = Planes::kAll, kColumns = 16;
  Floats identity(kDepth * kDepth, 0);
  for (int64_t k = 0; k < kDepth; ++k) identity[k * kDepth + k] = 1;
  std::mt19937 bits;
  for (uint32_t least = 0; least < 255; ++least) {
    for (const uint32_t span : {1U, 16U, 17U}) {
      Floats b(kDepth * kColumns);
      for (float& weight : b) {
        const uint32_t exponent = std::min<uint32_t>(least + bits() % span, 254);
        weight = std::bit_cast<float>(static_cast<uint32_t>(bits() & 0x807FFFFF) | exponent << 23);
      }
      const Packing packing{.depth = kDepth, .columns = kColumns, .panels = {Form::squeezed}};
      const Floats panels = packed(packing, b);
      Floats c = unwritten(b.size());
      Product p{
          {identity.data(), kDepth, kDepth}, panels.data(), kDepth, kColumns, {c.data(), kColumns}};
      p.panels = packing.panels;
      multiply(cpu(), p);
      ASSERT_TRUE(std::ranges::equal(c, b)) << "exponents from " << least << ", span " << span;
      // The harness fills panels with NaN, which stays where nothing is stored.
      const float* eighth = &panels[Planes::kRead * packing.planes(simd()).stride];
      EXPECT_TRUE(span > 16 || std::isnan(*eighth)) << least;
    }
  }
}

TEST_P(ProductTest, EpilogueRunsOnceAndWritesOnlyItsColumns) {
  const int64_t rows = 15, columns = 83, stride = 90, depth = max_depth(cpu()) + 1;
  const Floats a = random(rows * depth), b = random(depth * columns, 0.05F);
  const Floats scale = random(columns), bias = random(columns), residual = random(rows * columns);
  const Floats panels = packed({1, depth, columns}, b);
  Floats c = unwritten(rows * stride);
  const Epilogue epilogue{c.data(),
                          stride,
                          scale.data(),
                          bias.data(),
                          residual.data(),
                          columns,
                          {-0.5F, 1, simd().find("Tanh")}};
  multiply(cpu(), {{a.data(), depth, depth}, panels.data(), rows, columns, epilogue});

  const Doubles sums = plain_product(a.data(), b.data(), {rows, columns, depth});
  Doubles expected(c.size(), kNotANumber);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t j = i % columns;
    expected[i / columns * stride + j] =
        std::tanh(std::clamp(sums[i] * scale[j] + bias[j] + residual[i], -0.5, 1.0));
  }
  EXPECT_TRUE(is_close(c, expected));
}

TEST_P(ProductTest, AResultLargerThanTheCacheIsMappedOnce) {
  const int64_t rows = 101, columns = cpu().cache_floats / rows + 3, depth = 3;
  const Floats a = random(rows * depth), b = random(depth * columns);
  const Floats panels = packed({1, depth, columns}, b);
  Floats c = unwritten(rows * columns);
  const Epilogue negate{
      .out = c.data(), .out_stride = columns, .activation = {.map = simd().find("Neg")}};
  multiply(cpu(), {{a.data(), depth, depth}, panels.data(), rows, columns, negate});
  Doubles expected = plain_product(a.data(), b.data(), {rows, columns, depth});
  for (double& x : expected) x = -x;
  EXPECT_TRUE(is_close(c, expected));
}

TEST_P(ProductTest, ClampPassesNaNOn) {
  const Floats a{kNotANumber, kInfinity, -kInfinity}, panels = packed({1, 1, 1}, {1});
  Floats c(3);
  const Epilogue relu6{.out = c.data(), .out_stride = 1, .activation = {0, 6}};
  multiply(cpu(), {{a.data(), 1, 1}, panels.data(), 3, 1, relu6});
  EXPECT_TRUE(is_close(c, {kNotANumber, 6, 0}));
}

TEST_P(ProductTest, Batches) {
  const int64_t count = 5, rows = 19, columns = 70, depth = 33;
  const Floats a = random(count * rows * depth), b = random(count * depth * columns);
  const Packing packing{count, depth, columns};
  const Floats panels = packed(packing, b);
  Floats c = unwritten(count * rows * columns);
  with_team([&](Team& team) {
    const Product first{
        {a.data(), depth, depth}, panels.data(), rows, columns, {c.data(), columns}};
    multiply(cpu(), team, first, count, [&](int64_t i, Product& p) {
      p.a.data += i * rows * depth;
      p.b += i * packing.group_floats(simd());
      p.epilogue = p.epilogue.from(i * rows, 0);
    });
  });
  Doubles expected;
  for (int64_t i = 0; i < count; ++i) {
    const Doubles one =
        plain_product(&a[i * rows * depth], &b[i * depth * columns], {rows, columns, depth});
    expected.insert(expected.end(), one.begin(), one.end());
  }
  EXPECT_TRUE(is_close(c, expected));
}

}  // namespace
}  // namespace yoke::cpu
