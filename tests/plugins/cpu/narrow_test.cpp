// Products of bfloat16 and of codes, and the epilogue's codings, against plain loops.
#include <yoke_sdk/narrow.hpp>

#include "harness.hpp"
#include "kernels/product.hpp"

namespace yoke::cpu {
namespace {

YOKE_FOR_EACH_CPU(NarrowTest);

struct Size {
  int64_t rows, columns, depth;
};

std::ostream& operator<<(std::ostream& out, const Size& size) {
  return out << size.rows << " by " << size.columns << " by " << size.depth;
}

// Every height of tile, every width in vectors, the wide row, slices, and more rows than a stage.
std::vector<Size> sizes_for(const Cpu& cpu, int64_t per_word) {
  std::vector<Size> sizes{{1, 301, 136},
                          {49, 200, 72},
                          {3, 19, per_word * (2 * max_depth(cpu) + 2)},
                          {200, 3, per_word * (max_depth(cpu) + 2)}};
  for (int64_t rows = 1; rows <= cpu.simd.tile_rows + 1; ++rows) {
    for (int64_t columns = 3; columns <= cpu.simd.panel + 3; columns += cpu.simd.lanes) {
      sizes.push_back({rows, columns, 40});
    }
  }
  return sizes;
}

template <class A, class B>
Doubles plain_product(Size size, A a, B b) {
  Doubles c(size.rows * size.columns);
  for (int64_t i = 0; i < std::ssize(c); ++i) {
    for (int64_t k = 0; k < size.depth; ++k) {
      c[i] += a(i / size.columns * size.depth + k) * b(k, i % size.columns);
    }
  }
  return c;
}

int64_t place(const Packing& p, int64_t k, int64_t column) {
  return p.transposed ? column * p.depth + k : k * p.columns + column;
}

Product product_of(const Packing& packing, const void* a, const Floats& panels, Size size,
                   Floats& c) {
  const int64_t words = packing.left_words();
  c.assign(size.rows * size.columns, kNotANumber);
  return {.a = {static_cast<const float*>(a), words, words},
          .b = panels.data(),
          .rows = size.rows,
          .columns = size.columns,
          .epilogue = {c.data(), size.columns},
          .panels = packing.panels};
}

TEST_P(NarrowTest, Bfloat16) {
  if (!cpu().has(Form::bf16)) GTEST_SKIP();
  for (const Size size : sizes_for(cpu(), 2)) {
    for (const bool transposed : {false, true}) {
      const Packing packing{1, size.depth, size.columns, transposed, 1, {}, {Form::bf16}};
      const Floats a = random(size.rows * size.depth), b = random(size.depth * size.columns, 0.1F);
      std::vector<uint16_t> halves(a.size());
      simd().encode({1, std::ssize(a), halves.data(), 0, {{a.data()}}}, {Format::bf16});
      const Floats panels = packed(packing, b);
      Floats c;
      const Product p = product_of(packing, halves.data(), panels, size, c);
      with_team([&](Team& team) { multiply(cpu(), team, p); });
      const auto rounded = [](float x) -> double {
        return sdk::from_bfloat16(sdk::to_bfloat16(x));
      };
      ASSERT_TRUE(
          is_close(c,
                   plain_product(
                       size, [&](int64_t i) { return rounded(a[i]); },
                       [&](int64_t k, int64_t j) { return rounded(b[place(packing, k, j)]); }),
                   1e-4))
          << size;
    }
  }
}

TEST_P(NarrowTest, IntegerSumsAreExact) {
  if (!cpu().has(Form::int8)) GTEST_SKIP();
  for (const Size size : sizes_for(cpu(), 4)) {
    for (const bool transposed : {false, true}) {
      const Packing packing{1, size.depth, size.columns, transposed, 1, {}, {Form::int8}};
      const auto a = integers<uint8_t>(size.rows * size.depth, 0, 255);
      const auto b = integers<int8_t>(size.depth * size.columns, -128, 127);
      const bool is_symmetric = transposed == (size.rows % 2 == 0);
      const auto zeros =
          integers<int32_t>(size.columns, is_symmetric ? 0 : -128, is_symmetric ? 0 : 127);
      const Floats panels = packed(packing, b);
      Floats c;
      Product p = product_of(packing, a.data(), panels, size, c);
      p.offsets = {77, 0.5F, is_symmetric ? nullptr : zeros.data()};
      with_team([&](Team& team) { multiply(cpu(), team, p); });
      ASSERT_TRUE(
          is_close(c,
                   plain_product(
                       size, [&](int64_t i) { return 0.5 * (a[i] - 77); },
                       [&](int64_t k, int64_t j) { return b[place(packing, k, j)] - zeros[j]; }),
                   0))
          << size;
    }
  }
}

TEST_P(NarrowTest, TheLargestCodesDoNotSaturate) {
  if (!cpu().has(Form::int8)) GTEST_SKIP();
  const Size size{7, 5, 64};
  const Packing packing{1, size.depth, size.columns, false, 1, {}, {Form::int8}};
  const std::vector<uint8_t> a(size.rows * size.depth, 255);
  for (const int weight : {127, -128}) {
    const Floats panels =
        packed(packing, integers<int8_t>(size.depth * size.columns, weight, weight));
    Floats c;
    multiply(cpu(), product_of(packing, a.data(), panels, size, c));
    EXPECT_TRUE(is_close(c, Doubles(c.size(), 255.0 * weight * 64), 0));
  }
}

TEST_P(NarrowTest, WeightsInBlocks) {
  for (const Size size : sizes_for(cpu(), 4)) {
    for (const int choice : {0, 3, 5, 6}) {
      const bool transposed = (choice & 1) != 0, has_offsets = (choice & 2) != 0;
      const Panels form{(choice & 4) != 0 ? Form::bytes : Form::nibbles, 32, has_offsets};
      const Packing packing{1, size.depth, size.columns, transposed, 1, {}, form};
      const int most = form.form == Form::bytes ? 127 : 7;
      const int64_t parameters = divide_up(size.depth, form.block) * size.columns;
      const Floats a = random(size.rows * size.depth), scales = random(parameters, 0.1F / most);
      const auto b = integers<int8_t>(size.depth * size.columns, -most - 1, most);
      const auto zeros = integers<int8_t>(parameters, 0, has_offsets ? most : 0);
      Floats panels(packing.floats(simd()));
      for (int64_t i = 0; i < packing.pieces(); ++i) {
        const int64_t first = packing.source_of(i).begin;
        const int64_t corner =
            transposed ? first / size.depth : first / size.columns / form.block * size.columns;
        packing.pack(simd(), i, &b[first], panels.data(),
                     {{&scales[corner], size.columns}, {&zeros[corner], size.columns}});
      }
      Floats c;
      const Product p = product_of(packing, a.data(), panels, size, c);
      with_team([&](Team& team) { multiply(cpu(), team, p); });
      const auto weight = [&](int64_t k, int64_t j) {
        const int64_t i = k / form.block * size.columns + j;
        return double{scales[i]} * (b[place(packing, k, j)] - zeros[i]);
      };
      ASSERT_TRUE(is_close(c,
                           plain_product(
                               size, [&](int64_t i) { return a[i]; }, weight),
                           1e-4))
          << size << ", choice " << choice;
    }
  }
}

double code_of(double x, const Coding& coding) {
  return std::clamp(std::nearbyint(x / coding.scale) + coding.zero, 0.0, 255.0);
}

// Every scale is a power of two, so there are ties, and no rounding but that to codes.
TEST_P(NarrowTest, EpilogueWithCodes) {
  const Size size{15, 83, 8};
  const Coding inner{Format::u8, 0.5F, 131}, added{Format::u8, 0.25F, 100},
      last{Format::u8, 0.5F, 7};
  const auto a = integers<uint8_t>(size.rows * size.depth, 0, 20);
  const auto b = integers<int8_t>(size.depth * size.columns, -9, 9);
  const auto residual = integers<uint8_t>(size.rows * size.columns, 0, 255);
  const Floats real_a(a.begin(), a.end()), real_b(b.begin(), b.end());
  const Floats scale(size.columns, 0.125F), bias(size.columns, 3);
  const Doubles sums = plain_product(
      size, [&](int64_t i) { return a[i]; },
      [&](int64_t k, int64_t j) { return b[k * size.columns + j]; });

  for (const Form form : {Form::f32, Form::squeezed, Form::int8}) {
    if (!cpu().has(form)) continue;
    const Packing packing{1, size.depth, size.columns, false, 1, {}, {form}};
    const Floats panels = form != Form::int8 ? packed(packing, real_b) : packed(packing, b);
    for (const Map map : {Map(), simd().find("Abs")}) {
      constexpr int64_t kStride = 90;
      std::vector<uint8_t> out(size.rows * kStride, 42);
      Floats unused;
      Product p = product_of(
          packing, form != Form::int8 ? static_cast<const void*>(real_a.data()) : a.data(), panels,
          size, unused);
      p.epilogue = {out.data(),   kStride,           scale.data(), bias.data(), residual.data(),
                    size.columns, {-2.25F, 60, map}, last,         added,       inner};
      multiply(cpu(), p);
      Doubles expected(out.size(), 42);
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        double x = (code_of(sums[i] / 8 + 3, inner) - inner.zero) * inner.scale;
        x = std::clamp(x + (residual[i] - added.zero) * added.scale, -2.25, 60.0);
        expected[i / size.columns * kStride + i % size.columns] =
            code_of(map != nullptr ? std::abs(x) : x, last);
      }
      EXPECT_TRUE(is_close({out.begin(), out.end()}, expected, 0));
    }
  }
}

TEST_P(NarrowTest, CodesAndBack) {
  const Coding coding{Format::u8, 0.25F, 31};
  Floats in = random(77, 70);
  in.insert(in.end(), {0.125F, 0.375F, -0.125F, 1e30F, -1e30F, kInfinity, -kInfinity});
  const int64_t count = std::ssize(in);
  std::vector<uint8_t> codes(count);
  Floats back = unwritten(count), rounded = unwritten(count);
  simd().encode({1, count, codes.data(), 0, {{in.data()}}}, coding);
  simd().decode({1, count, back.data(), 0, {{codes.data()}}}, coding);
  simd().round_to_codes({1, count, rounded.data(), 0, {{in.data()}}}, coding);
  Doubles expected;
  expected.reserve(count);
  for (const float x : in) expected.push_back((code_of(x, coding) - coding.zero) * coding.scale);
  EXPECT_TRUE(is_close(back, expected, 0));
  EXPECT_TRUE(is_close(rounded, expected, 0));
}

TEST_P(NarrowTest, ExtremesHoldZeroAndKeepNaN) {
  for (const int64_t count : {1, 5, 64, 203}) {
    Floats in = random(count);
    for (float& x : in) x += count == 5 ? 2 : 0;
    const Extremes found = simd().extremes(in.data(), count);
    EXPECT_EQ(found.low, std::min(std::ranges::min(in), 0.0F));
    EXPECT_EQ(found.high, std::max(std::ranges::max(in), 0.0F));
    in[count / 2] = kNotANumber;
    EXPECT_TRUE(std::isnan(simd().extremes(in.data(), count).low));
  }
}

}  // namespace
}  // namespace yoke::cpu
