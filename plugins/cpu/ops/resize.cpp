// Resize, in the layout that its input has.
#include <cmath>

#include "choice.hpp"
#include "kernels/resampling.hpp"

namespace yoke::cpu {
namespace {

constexpr size_t kRoi = 1, kScales = 2, kSizes = 3;

Interpolation interpolation_of(const Node& node) {
  return {
      choice_of<Interpolation::Mode>(node.text("mode"), {"nearest", "linear", "cubic"}),
      choice_of<Interpolation::Mapping>(
          node.text("coordinate_transformation_mode"),
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      choice_of<Interpolation::Rounding>(
          node.text("nearest_mode"),
          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "legacy"}),
      node.integer("antialias") != 0,
      node.integer("exclude_outside") != 0,
      node.real("cubic_coeff_a"),
      node.real("extrapolation_value"),
  };
}

std::string check_resize(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  const bool copies = node.text("mode") == "nearest" && node.input(kRoi) < 0;
  return copies || type == YOKE_FLOAT32 || type == YOKE_FLOAT64 ? "" : no_kernel(type);
}

// The node's axes with the scales that their sizes imply.
std::vector<ResizedAxis> axes_of(const Graph& graph, const Node& node, const int64_t* symbols) {
  const Shape from = graph.in(node, 0).shape(symbols), to = graph.out(node).shape(symbols);
  const auto ratio = [&](int64_t size, int64_t axis) {
    return static_cast<double>(size) / static_cast<double>(from[axis]);
  };
  std::vector<ResizedAxis> axes(from.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) axes[i] = {from[i], to[i], ratio(to[i], i)};

  const std::string& policy = node.text("keep_aspect_ratio_policy");
  const Shape& resized = node.ints("axes");
  if (node.input(kScales) >= 0 || policy == "stretch" || resized.empty()) return axes;
  const Shape sizes = graph.in(node, kSizes).ints(symbols);
  std::vector<double> scales(resized.size());
  std::ranges::transform(sizes, resized, scales.begin(), ratio);
  const double scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int64_t axis : resized) axes[axis].scale = scale;
  return axes;
}

// `scales` and `roi` may be null.
std::vector<ResizedAxis> as_stored(const Node& node, Layout layout, std::vector<ResizedAxis> axes,
                                   const float* scales, const float* roi) {
  const Shape& resized = node.ints("axes");
  for (size_t i = 0; i < resized.size(); ++i) {
    ResizedAxis& axis = axes[resized[i]];
    if (scales != nullptr) axis.scale = scales[i];
    if (!(axis.scale > 0) || std::isinf(axis.scale)) {
      throw sdk::Error("scales must be positive");
    }
    if (roi == nullptr) continue;
    axis.start = roi[i];
    axis.end = roi[i + resized.size()];
  }
  if (layout == Layout::channels_last && axes.size() > 2) {
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  }
  return axes;
}

void lower_resize(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const Interpolation how = interpolation_of(node);
  const Layout layout = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout);
  const Tensor roi = builder.read(node.input(kRoi)), scales = builder.read(node.input(kScales));
  const Tensor out = builder.write(node.output(), layout);
  // The tables are made at bind time, unless they depend on the run's data.
  const bool is_fixed = !roi && (!scales || graph.in(node, kScales).constant);
  const std::vector<float> fixed_scales =
      is_fixed && scales ? graph.in(node, kScales).read_all<float>() : std::vector<float>{};

  builder.emit({in, roi, scales}, {out}, [=, &graph, &node](const Binding& at) -> Task {
    const size_t bytes = in.element_bytes();
    const std::vector<ResizedAxis> axes = axes_of(graph, node, at.symbols());
    const std::vector<ResizedAxis> stored = as_stored(
        node, layout, axes, fixed_scales.empty() ? nullptr : fixed_scales.data(), nullptr);
    const Tensor workspace = at.workspace(Resampling::workspace_floats(stored, bytes));
    if (is_fixed) {
      return [=, resampling = Resampling(how, stored, bytes)](const Frame& f) {
        resampling.run(f.cpu, f.team, f.data<void>(in), f.data<void>(out), f.data(workspace));
      };
    }
    return [=, &node](const Frame& f) {
      Resampling(how, as_stored(node, layout, axes, f.data(scales), f.data(roi)), bytes)
          .run(f.cpu, f.team, f.data<void>(in), f.data<void>(out), f.data(workspace));
    };
  });
}

constexpr Operator kOperators[] = {{"Resize", check_resize, lower_resize}};

}  // namespace

Operators resize_operators() { return kOperators; }

}  // namespace yoke::cpu
