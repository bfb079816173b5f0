// Elementwise functions, copies and loop nests against the C library and plain loops.
#include <map>
#include <numbers>

#include "harness.hpp"
#include "kernels/nest.hpp"

namespace yoke::cpu {
namespace {

YOKE_FOR_EACH_VARIANT(MapTest);

constexpr Parameters kParameters{0.25F, 0.5F};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double clamp(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

// A unary function ignores y.
using Function = double (*)(double x, double y);

std::map<std::string_view, Function> plain_functions() {
  using D = double;
  constexpr D kAlpha = kParameters.alpha, kBeta = kParameters.beta;
  return {
      {"Abs", [](D x, D) { return std::abs(x); }},
      {"Add", [](D x, D y) { return x + y; }},
      {"Axpby", [](D x, D y) { return kAlpha * x + kBeta * y; }},
      {"Ceil", [](D x, D) { return std::ceil(x); }},
      {"Clip", [](D x, D) { return clamp(x, kAlpha, kBeta); }},
      {"Cos", [](D x, D) { return std::cos(x); }},
      {"Div", [](D x, D y) { return x / y; }},
      {"Elu", [](D x, D) { return x < 0 ? kAlpha * std::expm1(x) : x; }},
      {"Erf", [](D x, D) { return std::erf(x); }},
      {"Exp", [](D x, D) { return std::exp(x); }},
      {"Expm1", [](D x, D) { return std::expm1(x); }},
      {"Floor", [](D x, D) { return std::floor(x); }},
      {"Gelu",
       [](D x, D) { return x == -kInfinity ? 0 : x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {"GeluTanh",
       [](D x, D) {
         return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) /
                2;
       }},
      {"HardSigmoid", [](D x, D) { return clamp(kAlpha * x + kBeta, 0, 1); }},
      {"HardSwish", [](D x, D) { return x * clamp(x / 6 + 0.5, 0, 1); }},
      {"LeakyRelu", [](D x, D) { return x < 0 ? kAlpha * x : x; }},
      {"Log", [](D x, D) { return std::log(x); }},
      {"Log1p", [](D x, D) { return std::log1p(x); }},
      {"Max", [](D x, D y) { return x < y || std::isnan(y) ? y : x; }},
      {"Min", [](D x, D y) { return x > y || std::isnan(y) ? y : x; }},
      {"Mul", [](D x, D y) { return x * y; }},
      {"Neg", [](D x, D) { return -x; }},
      {"Pow", [](D x, D y) { return std::pow(x, y); }},
      {"PRelu", [](D x, D y) { return x < 0 ? x * y : x; }},
      {"Reciprocal", [](D x, D) { return 1 / x; }},
      {"Relu", [](D x, D) { return x < 0 ? 0 : x; }},
      {"Sigmoid", [](D x, D) { return sigmoid(x); }},
      {"Sin", [](D x, D) { return std::sin(x); }},
      {"Sqrt", [](D x, D) { return std::sqrt(x); }},
      {"Sub", [](D x, D y) { return x - y; }},
      {"Swish", [](D x, D) { return x * sigmoid(kAlpha * x); }},
      {"Tanh", [](D x, D) { return std::tanh(x); }},
  };
}

TEST_P(MapTest, EveryFunction) {
  Floats xs{0,    -0.0F, 1e-40F, 1e-20F,    88.5F,      89,
            -104, 1e6F,  -3e38F, kInfinity, -kInfinity, kNotANumber};
  for (const float size : {1.0F, 8.0F, 100.0F}) {
    for (const float x : random(1001, size)) xs.push_back(x);
  }
  Floats ys{2, 3, -0.5F, 0, kInfinity, kNotANumber};
  const auto functions = plain_functions();
  for (const auto& [name, map] : simd().maps) {
    // Each row has one y, broadcast along it.
    Floats out = unwritten(std::ssize(xs) * std::ssize(ys));
    map({std::ssize(ys),
         std::ssize(xs),
         out.data(),
         std::ssize(xs),
         {{xs.data(), 0, 1}, {ys.data(), 1, 0}},
         kParameters});
    Doubles expected;
    for (const float y : ys) {
      for (const float x : xs) expected.push_back(functions.at(name)(x, y));
    }
    EXPECT_TRUE(is_close(out, expected, 2e-6)) << name;
  }
}

TEST_P(MapTest, SmallResultsKeepTheirRelativeAccuracy) {
  const std::pair<const char*, float> cases[] = {
      {"Tanh", 1e-6F}, {"Erf", -1e-6F},  {"Exp", -80},    {"Sigmoid", -30},
      {"Sin", 1e-6F},  {"Expm1", 1e-6F}, {"Log1p", 1e-6F}};
  for (const auto& [name, x] : cases) {
    float y = 0;
    simd().find(name)({1, 1, &y, 0, {{&x}}});
    EXPECT_NEAR(y / plain_functions().at(name)(x, 0), 1, 1e-5) << name;
  }
}

TEST_P(MapTest, TanhIsAccurateAtEveryScale) {
  Floats xs{1e-30F};
  while (xs.back() < 100) xs.push_back(xs.back() * 1.001F);
  Floats ys = unwritten(std::ssize(xs));
  simd().find("Tanh")({1, std::ssize(xs), ys.data(), 0, {{xs.data()}}});
  for (size_t i = 0; i < xs.size(); ++i) {
    ASSERT_NEAR(ys[i] / std::tanh(double{xs[i]}), 1, 1e-6) << xs[i];
    ASSERT_LE(ys[i], 1) << xs[i];
  }
}

TEST_P(MapTest, PowersOfPositiveNumbersAreRoundedCorrectly) {
  Floats xs{1e-40F, 1e-20F, 3e38F};
  for (int i = 1; i <= 125; ++i) xs.push_back(static_cast<float>(i) / 4);
  for (const float y : {-1e30F, -1.0F, 0.0F, 0.5F, 1.0F, 1.7F, 4.0F, 60.0F, 1e30F}) {
    Floats out = unwritten(std::ssize(xs));
    simd().find("Pow")({1, std::ssize(xs), out.data(), 0, {{xs.data()}, {&y, 0, 0}}});
    for (size_t i = 0; i < xs.size(); ++i) {
      const double exact = std::pow(static_cast<double>(xs[i]), y);
      const auto rounded = static_cast<float>(exact);
      EXPECT_TRUE(out[i] == rounded ||
                  std::abs(out[i] - exact) <= 1.001 * std::abs(rounded - exact))
          << xs[i] << " ^ " << y << " gave " << out[i];
    }
  }
}

// The offset of the ith element of a row-major walk.
int64_t offset_of(int64_t i, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; i /= shape[axis]) {
    offset += i % shape[axis] * strides[axis];
  }
  return offset;
}

TEST_P(MapTest, EveryTransposition) {
  for (const Shape& from : {Shape{2, 3, 37, 5}, Shape{1, 21, 1, 4500}, Shape{4, 4, 0, 2}}) {
    const Floats in = random(sdk::element_count(from));
    Shape order{0, 1, 2, 3};
    do {
      Shape shape, strides;
      for (const int64_t axis : order) {
        shape.push_back(from[axis]);
        strides.push_back(sdk::dense_strides(from)[axis]);
      }
      Floats out = unwritten(std::ssize(in));
      const Nest nest(shape, {{sdk::dense_strides(shape), 4}, {strides, 4}});
      with_team([&](Team& team) { nest.run(team, copy_map(cpu(), 4), out.data(), {in.data()}); });
      Doubles expected(in.size());
      for (int64_t i = 0; i < std::ssize(in); ++i) expected[i] = in[offset_of(i, shape, strides)];
      ASSERT_TRUE(is_close(out, expected, 0)) << testing::PrintToString(shape);
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST_P(MapTest, Broadcasting) {
  const std::array<Shape, 3> cases[] = {
      {Shape{}, {}, {}},
      {Shape{3, 1, 19}, {5, 1}, {3, 5, 19}},
      {Shape{}, {20001}, {20001}},
      {Shape{2, 9000}, {2, 1}, {2, 9000}},
      {Shape{2, 7, 7, 40}, {2, 1, 1, 40}, {2, 7, 7, 40}},
  };
  for (const auto& shapes : cases) {
    const Shape& shape = shapes[2];
    const Floats x = random(sdk::element_count(shapes[0])),
                 y = random(sdk::element_count(shapes[1]));
    const Shape x_strides = sdk::broadcast_strides(shapes[0], shape.size());
    const Shape y_strides = sdk::broadcast_strides(shapes[1], shape.size());
    Floats out = unwritten(sdk::element_count(shape));
    const Nest nest(shape, {{sdk::dense_strides(shape), 4}, {x_strides, 4}, {y_strides, 4}});
    with_team([&](Team& team) {
      nest.run(team, simd().find("Sub"), out.data(), {x.data(), y.data()});
    });
    Doubles expected(out.size());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      expected[i] = x[offset_of(i, shape, x_strides)] - y[offset_of(i, shape, y_strides)];
    }
    EXPECT_TRUE(is_close(out, expected, 0)) << testing::PrintToString(shape);
  }
}

}  // namespace
}  // namespace yoke::cpu
