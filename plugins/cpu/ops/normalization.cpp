// Softmax and the normalisations.
#include <cmath>

#include "operators.hpp"

namespace yoke::cpu {
namespace {

constexpr int64_t kCyclesPerRow = 40;

void emit_softmax(Builder& builder, const Node& node, const Tensor& in, const Tensor& out) {
  const Variant& simd = builder.cpu().simd;
  const auto routine = node.op == "LogSoftmax" ? simd.log_softmax : simd.softmax;
  builder.emit({in}, {out}, [=](const Binding& at) -> Task {
    const int64_t columns = at.size(in.dims.back()), rows = at.count(in) / columns;
    at.may_overwrite(in, out);
    return [=](const Frame& f) {
      f.team.split(rows, kCyclesPerRow + columns, [&](Range own) {
        const int64_t offset = own.begin * columns;
        routine(f.data(in) + offset, f.data(out) + offset, own.size(), columns);
      });
    };
  });
}

// The axis must be the last one stored. If neither layout makes it so, it is swapped there and
// back.
void lower_softmax(Builder& builder, const Node& node) {
  const int rank = builder.graph().out(node).rank();
  const int64_t axis = node.integer("axis");
  for (const Layout layout : {Layout::plain, Layout::channels_last}) {
    if (axis_order(rank, layout).back() != axis) continue;
    const Tensor in = builder.read(node.input(0), layout);
    return emit_softmax(builder, node, in, builder.write(node.output(), layout));
  }
  Shape order = axis_order(rank, Layout::plain);
  std::swap(order[axis], order.back());
  const Tensor swapped = builder.permuted(builder.read(node.input(0)), order);
  emit_softmax(builder, node, swapped, swapped);
  builder.permute(swapped, order, builder.write(node.output()));
}

std::string check_layer_norm(const Graph& graph, const Node& node) {
  if (node.output(1) >= 0 || node.output(2) >= 0) return "no kernel gives Mean or InvStdDev";
  const auto without_leading_ones = [](std::span<const yoke_dim> dims) {
    return Dims(std::ranges::find_if_not(dims, is_one), dims.end());
  };
  const Dims row =
      without_leading_ones(std::span(graph.in(node, 0).dims).subspan(node.integer("axis")));
  for (const int value : {node.input(1), node.input(2)}) {
    if (value >= 0 && without_leading_ones(graph.values[value].dims) != row) {
      return "the scale and the bias must have the shape of the normalised axes";
    }
  }
  return float32_only(graph, node);
}

std::string check_rms_norm(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 1).type;
  return type == YOKE_FLOAT32 ? check_layer_norm(graph, node) : no_kernel(type);
}

void lower_layer_norm(Builder& builder, const Node& node) {
  const Tensor in = builder.read(node.input(0));
  const Tensor scale = builder.read(node.input(1)), bias = builder.read(node.input(2));
  const Tensor out = builder.write(node.output());
  const float epsilon = node.real("epsilon");
  const bool centres = node.op == "LayerNormalization";
  builder.emit({in, scale, bias}, {out}, [=](const Binding& at) -> Task {
    const int64_t columns = at.count(scale), rows = at.count(in) / columns;
    at.may_overwrite(in, out);
    return [=](const Frame& f) {
      const LayerNorm norm{columns, f.data(scale), f.data(bias), epsilon, centres};
      f.team.split(rows, kCyclesPerRow + columns / 2, [&](Range own) {
        const int64_t offset = own.begin * columns;
        f.cpu.simd.layer_norm(norm, f.data(in) + offset, f.data(out) + offset, own.size());
      });
    };
  });
}

// InstanceNormalization of slabs [length, width], each column of which is one instance. A slab is
// a whole sample if channels are last, and else one channel. Each band of its rows has its own
// moments taken; they are then merged in float64, which is accurate however long the slab is.
class Instances {
 public:
  Instances(const Cpu& cpu, int64_t length, int64_t width)
      : cpu_(cpu),
        length_(length),
        width_(width),
        height_(std::max(kBand / width, kLeastRows)),
        bands_(divide_up(length, height_)) {}

  int64_t bands() const { return bands_; }  // in a slab
  int64_t band_size() const { return std::min(height_, length_) * width_; }
  int64_t moments_size() const { return 2 * width_; }  // for a band: means, then variances

  void measure(int64_t band, const float* in, float* moments) const {
    float* means = moments + band * moments_size();
    cpu_.simd.column_moments(in + start_of(band), rows_in(band), width_, means, means + width_);
  }

  // Leaves the instance's mean and factor in place of its first band's moments.
  void merge(int64_t instance, float scale, float epsilon, float* moments) const {
    float* first = moments + instance / width_ * bands_ * moments_size() + instance % width_;
    double sum = 0, squares = 0;  // of the distances from the first band's mean
    for (int64_t band = 0; band < bands_; ++band) {
      const float* own = first + band * moments_size();
      const auto rows = static_cast<double>(std::min(height_, length_ - band * height_));
      const double distance = static_cast<double>(own[0]) - first[0];
      sum += rows * distance;
      squares += rows * (own[width_] + distance * distance);
    }
    const double shift = sum / static_cast<double>(length_);
    const double variance = squares / static_cast<double>(length_) - shift * shift;
    first[0] = static_cast<float>(first[0] + shift);
    first[width_] = static_cast<float>(scale / std::sqrt(variance + epsilon));
  }

  void normalise(int64_t band, const float* in, const float* moments, const float* bias,
                 float* out) const {
    const float* means = moments + band / bands_ * bands_ * moments_size();
    const int64_t start = start_of(band);
    cpu_.simd.column_norm({width_, means, means + width_, bias}, in + start, out + start,
                          rows_in(band));
  }

 private:
  static constexpr int64_t kBand = 4096;  // floats, which stay in the nearest cache for two passes
  static constexpr int64_t kLeastRows = 32;  // so that the moments are few beside the data

  int64_t rows_in(int64_t band) const {
    return std::min(height_, length_ - band % bands_ * height_);
  }
  int64_t start_of(int64_t band) const {
    return (band / bands_ * length_ + band % bands_ * height_) * width_;
  }

  const Cpu& cpu_;
  int64_t length_, width_, height_, bands_;
};

void lower_instance_norm(Builder& builder, const Node& node) {
  const Layout layout = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout);
  const Tensor scale = builder.read(node.input(1)), bias = builder.read(node.input(2));
  const Tensor out = builder.write(node.output(), layout);
  const float epsilon = node.real("epsilon");
  builder.emit({in, scale, bias}, {out}, [=](const Binding& at) -> Task {
    const int64_t channels = at.count(scale), count = at.size(in.dims[0]) * channels;
    const int64_t width = layout == Layout::plain ? 1 : channels;
    const Instances instances(at.cpu, at.count(in) / count, width);
    const int64_t bands = count / width * instances.bands(), size = instances.band_size();
    const Tensor moments = at.workspace(bands * instances.moments_size());
    at.may_overwrite(in, out);
    return [=](const Frame& f) {
      const int64_t cycles = kCyclesPerRow + size / 2;
      f.team.split(bands, cycles, [&](Range own) {
        for (int64_t band = own.begin; band < own.end; ++band) {
          instances.measure(band, f.data(in), f.data(moments));
        }
      });
      f.team.split(count, kCyclesPerRow + 4 * instances.bands(), [&](Range own) {
        for (int64_t i = own.begin; i < own.end; ++i) {
          instances.merge(i, f.data(scale)[i % channels], epsilon, f.data(moments));
        }
      });
      f.team.split(bands, cycles, [&](Range own) {
        for (int64_t band = own.begin; band < own.end; ++band) {
          const int64_t channel = band / instances.bands() * width % channels;
          instances.normalise(band, f.data(in), f.data(moments), f.data(bias) + channel,
                              f.data(out));
        }
      });
    };
  });
}

constexpr Operator kOperators[] = {
    {"InstanceNormalization", float32_only, lower_instance_norm},
    {"LayerNormalization", check_layer_norm, lower_layer_norm},
    {"LogSoftmax", float32_only, lower_softmax},
    {"RMSNormalization", check_rms_norm, lower_layer_norm},
    {"Softmax", float32_only, lower_softmax},
};

}  // namespace

Operators normalization_operators() { return kOperators; }

}  // namespace yoke::cpu
