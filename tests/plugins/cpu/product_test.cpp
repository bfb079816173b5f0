// Matrix products, packing and the epilogue against plain loops.
#include "kernels/product.hpp"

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
