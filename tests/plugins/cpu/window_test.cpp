// Convolutions and pools against plain loops.
#include "harness.hpp"
#include "kernels/convolution.hpp"

namespace yoke::cpu {
namespace {

YOKE_FOR_EACH_VARIANT(WindowTest);

sdk::WindowAxis axis(int64_t input, int64_t kernel, int64_t stride = 1, int64_t before = 0,
                     int64_t after = 0, int64_t dilation = 1) {
  const int64_t output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
  return {input, output, kernel, stride, dilation, before, after};
}

int64_t input_pixels(const Window& w) { return w.images * w.y.input * w.x.input; }
int64_t output_pixels(const Window& w) { return w.images * w.y.output * w.x.output; }

// Calls body(tap, input pixel) for each tap of an output pixel that lies within the padded image.
// The pixel is -1 in the padding.
template <class Body>
void for_taps(const Window& w, int64_t pixel, Body body) {
  const int64_t line = pixel / w.x.output;
  for (int64_t tap = 0; tap < w.y.kernel * w.x.kernel; ++tap) {
    const int64_t y = line % w.y.output * w.y.stride - w.y.before + tap / w.x.kernel * w.y.dilation;
    const int64_t x =
        pixel % w.x.output * w.x.stride - w.x.before + tap % w.x.kernel * w.x.dilation;
    if (y >= w.y.input + w.y.after || x >= w.x.input + w.x.after) continue;
    const bool inside = y >= 0 && y < w.y.input && x >= 0 && x < w.x.input;
    body(tap, inside ? (line / w.y.output * w.y.input + y) * w.x.input + x : -1);
  }
}

struct Case {
  const char* name;
  Window window;
  int64_t features, groups = 1;
  bool planar = false;
  std::optional<Winograd::Kept> winograd;
};

Doubles plain_convolution(const Case& c, const Filter& f, const Floats& in, const Floats& weights) {
  const Window& w = c.window;
  const int64_t plane = w.y.input * w.x.input;
  Doubles out(output_pixels(w) * f.features);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const int64_t feature = i % f.features;
    for_taps(w, i / f.features, [&](int64_t tap, int64_t pixel) {
      for (int64_t k = 0; pixel >= 0 && k < f.group_channels; ++k) {
        const int64_t channel = feature / (f.features / f.groups) * f.group_channels + k;
        const int64_t at = c.planar ? (pixel / plane * w.channels + channel) * plane + pixel % plane
                                    : pixel * w.channels + channel;
        out[i] += double{in[at]} * weights[(feature * f.group_channels + k) * f.taps + tap];
      }
    });
  }
  return out;
}

TEST_P(WindowTest, Convolution) {
  const auto same = [](int64_t input, int64_t kernel, int64_t stride = 1) {
    return axis(input, kernel, stride, kernel / 2, kernel / 2);
  };
  const Winograd::Kept points{Scheme()}, taps;
  const auto split = [](Split y, Split x) { return Winograd::Kept{Scheme{y, x}}; };
  const auto dilated = [](int64_t input, int64_t kernel, int64_t dilation) {
    return axis(input, kernel, 1, kernel / 2 * dilation, kernel / 2 * dilation, dilation);
  };
  const Split none{1, 1};
  const Case cases[] = {
      {"pointwise", {2, 19, axis(5, 1), axis(7, 1)}, 70},
      {"strided pointwise", {2, 8, axis(9, 1, 2), axis(6, 1, 2)}, 17},
      {"3x3", {2, 13, same(9, 3), same(11, 3)}, 33},
      {"Winograd", {2, 67, same(23, 3), same(18, 3)}, 81, 1, false, points},
      {"Winograd, one square", {1, 1, same(1, 3), same(2, 3)}, 3, 1, false, points},
      {"Winograd, strips", {1, 300, same(9, 3), same(7, 3)}, 200, 1, false, points},
      {"Winograd, lopsided", {1, 16, axis(30, 3), axis(33, 3, 1, 7, 2)}, 64, 1, false, points},
      {"Winograd from taps", {1, 301, same(7, 3), same(8, 3)}, 200, 1, false, taps},
      {"Winograd from taps, bands", {3, 99, same(19, 3), axis(18, 3)}, 70, 1, false, taps},
      {"Winograd, groups", {2, 72, same(23, 3), same(18, 3)}, 57, 3, false, points},
      {"Winograd, many groups", {1, 289, same(9, 3), axis(12, 3)}, 272, 17, false, points},
      {"Winograd, strips of groups", {1, 140, same(7, 3), same(6, 3)}, 300, 2, false, points},
      {"Winograd from taps, groups", {1, 603, same(8, 3), same(8, 3)}, 420, 3, false, taps},
      {"Winograd, dilated", {2, 19, dilated(21, 3, 2), dilated(14, 3, 3)}, 70, 1, false, points},
      {"Winograd from taps, dilated",
       {1, 301, dilated(8, 3, 2), dilated(7, 3, 2)},
       200,
       1,
       false,
       taps},
      {"Winograd 5x5",
       {2, 37, same(9, 5), axis(12, 5, 1, 7, 0)},
       70,
       1,
       false,
       split({5, 5}, {5, 5})},
      {"Winograd 7x8, in parts",
       {2, 21, same(11, 7), dilated(13, 8, 2)},
       19,
       1,
       false,
       split({7, 3}, {8, 4})},
      {"Winograd 1x7", {2, 32, axis(5, 1), same(17, 7)}, 81, 1, false, split(none, {7, 4})},
      {"Winograd 7x1",
       {2, 35, same(17, 7), axis(5, 1, 2, 1, 1)},
       81,
       1,
       false,
       split({7, 5}, none)},
      {"Winograd across strided lines",
       {1, 9, same(9, 3, 2), same(10, 4)},
       17,
       1,
       false,
       split({3, 1}, {4, 3})},
      {"Winograd, signal", {3, 51, dilated(301, 11, 5), {}}, 57, 3, false, split({11, 3}, none)},
      {"Winograd, short signal",
       {1, 1100, axis(2, 3, 1, 18, 0, 9), {}},
       130,
       1,
       false,
       split({3, 3}, none)},
      {"deep", {1, 1100, same(3, 3), same(4, 3)}, 20},
      {"stem", {2, 3, same(21, 7, 2), same(37, 7, 2)}, 24, 1, true},
      {"planar patches", {1, 5, axis(8, 4, 4), axis(13, 4, 4)}, 9, 1, true},
      {"dilated, lopsided", {1, 6, axis(10, 3, 1, 0, 3, 2), axis(12, 2, 3, 4, 1, 3)}, 5},
      {"mostly padding", {2, 37, axis(13, 3, 1, 9, 9, 9), axis(17, 3, 2, 12, 30, 20)}, 70},
      {"mostly padding, deep", {1, 1100, axis(2, 2, 1, 3, 0, 2), axis(7, 3, 1, 4, 4, 4)}, 19},
      {"mostly padding, whole lines", {3, 40, dilated(7, 3, 4), dilated(7, 3, 4)}, 384},
      {"mostly padding, strided lines", {2, 33, axis(9, 3, 2, 6, 6, 5), axis(13, 1, 2)}, 40},
      {"some padding, deep", {2, 260, same(7, 3), same(7, 3)}, 40},
      {"evenly spaced pairs", {3, 5, axis(9, 1), axis(14, 2, 2)}, 18},
      {"one line", {3, 7, {}, axis(40, 5, 2, 2, 1)}, 18},
      {"grouped", {2, 12, same(6, 3), same(5, 3)}, 21, 3},
      {"one column", {3, 7, axis(40, 5, 2, 2, 1), {}}, 18},
      {"one planar column", {2, 7, axis(40, 3, 1, 2, 1, 4), {}}, 18, 1, true},
      {"groups of 2", {2, 38, same(6, 3), same(9, 3)}, 38, 19},
      {"groups of 4, stride 2", {1, 76, same(5, 3, 2), same(17, 3, 2)}, 76, 19},
      {"groups of 8, any", {1, 24, axis(5, 2), axis(11, 4, 1, 1, 1, 2)}, 24, 3},
      {"depthwise 3", {2, 35, same(9, 3), same(16, 3)}, 35, 35},
      {"depthwise 3, stride 2", {1, 70, same(9, 3, 2), same(30, 3, 2)}, 70, 70},
      {"depthwise 5", {1, 16, same(3, 5), same(2, 5)}, 16, 16},
      {"depthwise 5, stride 2", {1, 9, same(8, 5, 2), same(17, 5, 2)}, 9, 9},
      {"depthwise 7", {1, 130, same(7, 7), same(15, 7)}, 130, 130},
      {"depthwise 3, wide pads", {1, 17, same(4, 3), axis(9, 3, 1, 4, 2)}, 17, 17},
      {"depthwise 5, no pads", {1, 17, axis(7, 5), axis(13, 5)}, 17, 17},
      {"depthwise signal", {2, 21, {}, same(250, 17)}, 21, 21},
      {"depthwise, long lines", {1, 5, same(3, 3), same(351, 3, 2)}, 5, 5},
      {"depthwise, any", {2, 5, axis(9, 2, 2, 1, 0, 3), axis(31, 4, 3, 9, 5, 2)}, 5, 5},
      {"depthwise multiplier", {1, 6, same(5, 3), same(8, 3)}, 18, 6},
  };
  for (const Case& c : cases) {
    const Window& w = c.window;
    Filter filter{c.groups, c.features, w.channels / c.groups, w.y.kernel * w.x.kernel, c.winograd};
    filter.turns = filter.suits_turns(simd());
    const Floats in = random(input_pixels(w) * w.channels), bias = random(c.features);
    const Floats weights = random(c.features * filter.group_channels * filter.taps, 0.2F);
    const Floats panels =
        filter.turns ? filter.in_turns(simd(), weights) : packed(filter.packing(), weights);
    Floats out = unwritten(output_pixels(w) * c.features);
    const Floats residual = random(std::ssize(out));
    const Epilogue epilogue{out.data(),
                            c.features,
                            nullptr,
                            bias.data(),
                            residual.data(),
                            c.features,
                            {.map = simd().find("Abs")}};

    const Convolution convolution(cpu(), w, filter, {c.planar});
    Floats workspace = unwritten(convolution.workspace_floats(kThreads));
    with_team([&](Team& team) {
      convolution.run(cpu(), team, in.data(), {panels.data(), epilogue}, workspace.data());
    });
    Doubles expected = plain_convolution(c, filter, in, weights);
    for (size_t i = 0; i < out.size(); ++i) {
      expected[i] = std::abs(expected[i] + bias[i % c.features] + residual[i]);
    }
    EXPECT_TRUE(is_close(out, expected, 1e-4)) << c.name;
  }
}

Doubles plain_pool(const Window& w, Pooling pooling, const Floats& in) {
  Doubles out(output_pixels(w) * w.channels);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    double sum = 0, peak = -kInfinity, count = 0;
    for_taps(w, i / w.channels, [&](int64_t, int64_t pixel) {
      if (pixel >= 0 || pooling == Pooling::average_with_padding) ++count;
      if (pixel < 0) return;
      const double x = in[pixel * w.channels + i % w.channels];
      sum += x;
      if (x > peak || std::isnan(x)) peak = x;
    });
    out[i] = pooling == Pooling::max ? peak : sum / count;
  }
  return out;
}

TEST_P(WindowTest, Pools) {
  sdk::WindowAxis rounded_up = axis(8, 3, 2, 1, 1);
  ++rounded_up.output;
  for (const Window& w :
       {Window{2, 83, axis(9, 3, 2, 1, 1), axis(8, 3, 2)}, Window{1, 3, rounded_up, rounded_up},
        Window{1, 16, {}, axis(17, 3, 1, 2, 1, 2)}}) {
    Floats in = random(input_pixels(w) * w.channels);
    in[in.size() / 2] = kNotANumber;
    for (const Pooling pooling : {Pooling::max, Pooling::average, Pooling::average_with_padding}) {
      Floats out = unwritten(output_pixels(w) * w.channels);
      simd().pool(w, pooling, in.data(), out.data(), {0, w.images * w.y.output});
      EXPECT_TRUE(is_close(out, plain_pool(w, pooling, in))) << w.channels << " channels";
    }
  }
}

}  // namespace
}  // namespace yoke::cpu
