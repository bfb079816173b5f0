// Convolutions that copy their windows into the rows of a matrix: those of four axes or more,
// those of float64, and DeformConv. Col2Im goes the other way. Depthwise ones need no matrix.
#include <cmath>

#include "general.hpp"
#include "kernels/plain_product.hpp"
#include "kernels/slider.hpp"

namespace yoke::cpu {
namespace {

constexpr int64_t kBlockRows = 48;  // how many windows a thread copies at a time

// Images are channels-last. The last two are those of DeformConv.
struct Inputs {
  Tensor x, weights, bias, offsets, mask;
};

Packing packing_of(const Shape& weights, int64_t groups) {
  const int64_t taps = count_axes(weights, 2, weights.size());
  return {groups, weights[1] * taps, weights[0] / groups, true, taps};
}

// Adds one output's window over one group's channels to a row of zeros.
template <class T>
struct Unfolding {
  Slider slider;
  int64_t channels, group_channels, offset_groups;

  // Packed floats are ordered [tap, channel], and doubles [channel, tap].
  void add(const T* pixel, T weight, int64_t tap, Range own, T* row) const {
    for (int64_t c = own.begin; c < own.end; ++c) {
      row[std::is_same_v<T, float> ? tap * group_channels + c : c * slider.taps() + tap] +=
          pixel[c] * weight;
    }
  }

  void regular(const T* image, int64_t output, T* row) const {
    slider.for_taps(output, [&](int64_t tap, int64_t input) {
      if constexpr (std::is_same_v<T, float>) {
        std::copy_n(image + input * channels, group_channels, row + tap * group_channels);
      } else {
        add(image + input * channels, 1, tap, {0, group_channels}, row);
      }
    });
  }

  // Each tap is moved by its offsets, and interpolated between the corners around it.
  void deformed(const T* image, int64_t output, int64_t first_channel, const T* offsets,
                const T* mask, T* row) const {
    const int64_t width = channels / offset_groups, rank = std::ssize(slider.axes());
    for (Range own; own.end < group_channels;) {
      const int64_t set = (first_channel + own.end) / width;
      own = {own.end, std::min((set + 1) * width - first_channel, group_channels)};
      for (int64_t tap = 0, entry = set * slider.taps(); tap < slider.taps(); ++tap, ++entry) {
        for (int64_t corner = 0; corner < int64_t{1} << rank; ++corner) {
          T weight = mask == nullptr ? 1 : mask[entry];
          const int64_t input = locate(output, tap, offsets + entry * rank, corner, weight);
          if (input >= 0) add(image + input * channels, weight, tap, own, row);
        }
      }
    }
  }

  // The input at a corner, whose bits choose a side on each axis, or -1 if it is outside.
  int64_t locate(int64_t output, int64_t tap, const T* offsets, int64_t corner, T& weight) const {
    int64_t input = 0, stride = 1;
    for (size_t i = slider.axes().size(); i-- > 0; corner /= 2) {
      const sdk::WindowAxis& a = slider.axes()[i];
      const T x = offsets[i] + static_cast<T>(output % a.output * a.stride - a.before +
                                              tap % a.kernel * a.dilation);
      const double at = std::floor(static_cast<double>(x)) + static_cast<double>(corner % 2);
      if (!(at >= 0 && at < static_cast<double>(a.input))) return -1;
      weight *= static_cast<T>(1 - std::abs(at - x));
      input += static_cast<int64_t>(at) * stride;
      stride *= a.input;
      output /= a.output;
      tap /= a.kernel;
    }
    return input;
  }
};

template <class T>
Task bind_conv(const Binding& at, const Graph& graph, const Node& node, const Inputs& in,
               const Tensor& out) {
  const Shape weights = graph.in(node, 1).shape(at.symbols());
  const Packing packing = packing_of(weights, node.integer("group"));
  const Unfolding<T> u{Slider(sdk::window_of(graph, node, at.symbols())),
                       weights[1] * packing.groups, weights[1],
                       in.offsets ? node.integer("offset_group") : 1};
  const int64_t features = weights[0], rows = at.count(out) / features, depth = packing.depth;
  const Tensor workspace = workspace_of<T>(at, at.threads * kBlockRows * depth);

  return [=](const Frame& f) {
    const int64_t entries = u.offset_groups * u.slider.taps(), rank = std::ssize(u.slider.axes());
    const auto unfold = [&](int64_t row, int64_t group, T* to) {
      const int64_t first = group * u.group_channels, output = row % u.slider.outputs();
      const T* image =
          f.data<T>(in.x) + row / u.slider.outputs() * u.slider.inputs() * u.channels + first;
      if (!in.offsets) return u.regular(image, output, to);
      u.deformed(image, output, first, f.data<T>(in.offsets) + row * entries * rank,
                 in.mask ? f.data<T>(in.mask) + row * entries : nullptr, to);
    };
    const int threads = f.team.threads_for(rows * depth * (packing.groups + features / 8));
    f.team.run(threads, divide_up(rows, kBlockRows), [&](int64_t block, int thread) {
      const int64_t top = block * kBlockRows, count = std::min(kBlockRows, rows - top);
      T* windows = f.data<T>(workspace) + thread * kBlockRows * depth;
      T* y = f.data<T>(out) + top * features;
      for (int64_t group = 0; group < packing.groups; ++group) {
        std::fill_n(windows, count * depth, T{});
        for (int64_t i = 0; i < count; ++i) unfold(top + i, group, windows + i * depth);
        multiply_group(f.cpu, windows, depth, count, packing, f.data<T>(in.weights), group,
                       y + group * packing.columns, features);
      }
      const T* bias = f.data<T>(in.bias);
      for (int64_t i = 0; bias != nullptr && i < count; ++i, y += features) {
        for (int64_t c = 0; c < features; ++c) y[c] += bias[c];
      }
    });
  };
}

// Each feature reads one channel, which is too little for a product. The weights are [tap,
// channel].
template <class T>
Task bind_depthwise(const Binding& at, const Graph& graph, const Node& node, const Inputs& in,
                    const Tensor& out) {
  const Slider slider(sdk::window_of(graph, node, at.symbols()));
  const int64_t channels = node.integer("group");
  return [=, rows = at.count(out) / channels](const Frame& f) {
    f.team.split(rows, slider.taps() * (4 + channels / 4), [&](Range own) {
      for (int64_t row = own.begin; row < own.end; ++row) {
        const T* image = f.data<T>(in.x) + row / slider.outputs() * slider.inputs() * channels;
        T* y = f.data<T>(out) + row * channels;
        in.bias ? std::copy_n(f.data<T>(in.bias), channels, y) : std::fill_n(y, channels, T{});
        slider.for_taps(row % slider.outputs(), [&](int64_t tap, int64_t input) {
          const T *x = image + input * channels, *w = f.data<T>(in.weights) + tap * channels;
          for (int64_t c = 0; c < channels; ++c) y[c] += x[c] * w[c];
        });
      }
    });
  };
}

template <class T>
Task add_blocks(const Slider& slider, int64_t planes, const Tensor& in, const Tensor& out) {
  return [=](const Frame& f) {
    const int64_t blocks = slider.outputs(), count = blocks * slider.taps();
    f.team.split(planes, 4 * count, [&](Range own) {
      for (int64_t plane = own.begin; plane < own.end; ++plane) {
        const T* from = f.data<T>(in) + plane * count;
        T* to = f.data<T>(out) + plane * slider.inputs();
        std::fill_n(to, slider.inputs(), T{});
        for (int64_t block = 0; block < blocks; ++block) {
          slider.for_taps(block,
                          [&](int64_t tap, int64_t i) { to[i] += from[tap * blocks + block]; });
        }
      }
    });
  };
}

auto block_adder(yoke_type type) -> decltype(&add_blocks<float>) {
  if (type == YOKE_FLOAT32) return add_blocks<float>;
  if (type == YOKE_FLOAT64) return add_blocks<double>;
  if (type == YOKE_INT32 || type == YOKE_UINT32) return add_blocks<uint32_t>;
  return type == YOKE_INT64 || type == YOKE_UINT64 ? add_blocks<uint64_t> : nullptr;
}

std::string check_col2im(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  return block_adder(type) != nullptr ? "" : no_kernel(type);
}

void lower_col2im(Builder& builder, const Node& node) {
  const Tensor in = builder.read(node.input(0)), out = builder.write(node.output());
  builder.emit({in}, {out}, [=, &graph = builder.graph(), &node](const Binding& at) {
    const Shape shape = at.shape(out), block = graph.in(node, 2).ints(at.symbols());
    std::vector<sdk::WindowAxis> axes(block.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      sdk::WindowAxis& a = axes[i];
      a = {shape[i + 2],
           0,
           block[i],
           node.ints("strides")[i],
           node.ints("dilations")[i],
           node.ints("pads")[i],
           node.ints("pads")[i + axes.size()]};
      a.output = (a.before + a.input + a.after - (a.kernel - 1) * a.dilation - 1) / a.stride + 1;
    }
    return block_adder(in.type)(Slider(axes), shape[0] * shape[1], in, out);
  });
}

constexpr Operator kOperators[] = {
    {"Col2Im", check_col2im, lower_col2im},
    {"DeformConv", reals_only, lower_general_conv},
};

}  // namespace

void lower_general_conv(Builder& builder, const Node& node) {
  const bool deforms = node.op == "DeformConv";
  const auto read = [&](int value) { return builder.read(value, Layout::channels_last); };
  const int64_t groups = node.integer("group");
  const Dims& dims = builder.graph().in(node, 1).dims;
  const bool is_depthwise =
      !deforms && groups > 1 && dims[0] == yoke_dim{-1, groups} && is_one(dims[1]);
  Shape features_last = axis_order(static_cast<int>(dims.size()), Layout::plain);
  std::rotate(features_last.begin(), features_last.begin() + 1, features_last.end());
  const Inputs in{
      read(node.input(0)),
      is_depthwise ? builder.permuted(builder.read(node.input(1)), features_last)
                   : factor_of(builder, node.input(1),
                               [=](const Shape& s) { return packing_of(s, groups); }),
      builder.read(node.input(deforms ? 3 : 2)),
      read(deforms ? node.input(2) : -1),
      read(node.input(4)),
  };
  const Tensor out = builder.write(node.output(), Layout::channels_last);
  const auto floats = is_depthwise ? bind_depthwise<float> : bind_conv<float>;
  const auto doubles = is_depthwise ? bind_depthwise<double> : bind_conv<double>;
  const auto bind = out.type == YOKE_FLOAT32 ? floats : doubles;
  builder.emit({in.x, in.weights, in.bias, in.offsets, in.mask}, {out},
               [=, &graph = builder.graph(), &node](const Binding& at) {
                 return bind(at, graph, node, in, out);
               });
}

Operators unfold_operators() { return kOperators; }

}  // namespace yoke::cpu
