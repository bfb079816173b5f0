// GridSample, RoiAlign and MaxRoiPool. With the channels last, one position serves all of them.
#include <array>
#include <cmath>

#include "broadcast.hpp"
#include "choice.hpp"
#include "general.hpp"
#include "kernels/resampling.hpp"
#include "scalars.hpp"

namespace yoke::cpu {
namespace {

struct Sampled {
  const Node* node;
  Tensor image, places, batch_indices, out;
};

template <class T>
void add_scaled(const T* from, T weight, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) to[i] += from[i] * weight;
}

// The pixels along one axis that a position reads.
struct Stencil {
  int count = 0;
  std::array<int64_t, 4> pixels;
  std::array<double, 4> weights;

  void add(int64_t pixel, double weight) {
    pixels[count] = pixel;
    weights[count++] = weight;
  }
};

struct Grid {
  enum class Padding { zeros, border, reflection };

  Interpolation how;
  Padding padding;
  bool align_corners;
  Shape sizes;  // of the spatial axes

  // The pixel that stands for a position, or -1.
  int64_t padded(int64_t at, int64_t size) const {
    if (at >= 0 && at < size) return at;
    if (padding == Padding::zeros) return -1;
    if (padding == Padding::border || size == 1) return at < 0 ? 0 : size - 1;
    const int64_t gap = align_corners ? 0 : 1, period = 2 * (size - 1 + gap);
    at = (at % period + period) % period;
    return at < size ? at : period - gap - at;
  }

  template <class T>
  Stencil stencil(T normalized, int64_t size) const {
    constexpr double kFar = 0x1p50;
    const T extent = size;
    const T exact =
        align_corners ? (normalized + 1) / 2 * (extent - 1) : ((normalized + 1) * extent - 1) / 2;
    const double x = std::clamp<double>(exact, -kFar, kFar);
    Stencil s;
    const auto add = [&](double at, double weight) {
      if (const int64_t pixel = padded(static_cast<int64_t>(at), size); pixel >= 0) {
        s.add(pixel, weight);
      }
    };
    if (std::isnan(x)) {
      s.add(0, x);
    } else if (how.mode == Interpolation::Mode::nearest) {
      add(std::nearbyint(x), 1);
    } else {
      for (int k = 1 - how.radius(); k <= how.radius(); ++k) {
        add(std::floor(x) + k, how.weight(std::floor(x) + k - x));
      }
    }
    return s;
  }

  // Adds the pixels under the stencils of the axes from `axis` on.
  template <class T>
  void gather(const Stencil* stencils, size_t axis, int64_t pixel, double weight, const T* image,
              int64_t channels, T* to) const {
    if (axis == sizes.size()) return add_scaled<T>(image + pixel * channels, weight, channels, to);
    const Stencil& s = stencils[axis];
    for (int i = 0; i < s.count; ++i) {
      gather(stencils, axis + 1, pixel * sizes[axis] + s.pixels[i], weight * s.weights[i], image,
             channels, to);
    }
  }
};

template <class T>
Task bind_grid_sample(const Binding& at, const Sampled& s) {
  const Shape from = at.shape(s.image);
  const Node& node = *s.node;
  const Grid grid{
      {.mode = choice_of<Interpolation::Mode>(node.text("mode"), {"nearest", "linear", "cubic"})},
      choice_of<Grid::Padding>(node.text("padding_mode"), {"zeros", "border", "reflection"}),
      node.integer("align_corners") != 0,
      {from.begin() + 1, from.end() - 1}};
  const int64_t channels = from.back(), points = at.count(s.out) / channels;
  const int64_t each = points / from[0], image_size = count_axes(from, 1, from.size());
  return [=](const Frame& f) {
    f.team.split(points, 2 * channels + 64, [&](Range own) {
      constexpr size_t kMaxAxes = 32;
      std::array<Stencil, kMaxAxes> stencils;
      const size_t rank = grid.sizes.size();
      for (int64_t i = own.begin; i < own.end; ++i) {
        // A point lists its coordinates from the last axis to the first.
        const T* point = f.data<T>(s.places) + i * rank;
        for (size_t a = 0; a < rank; ++a) {
          stencils.at(a) = grid.stencil(point[rank - 1 - a], grid.sizes[a]);
        }
        T* to = f.data<T>(s.out) + i * channels;
        std::fill_n(to, channels, T{});
        grid.gather(stencils.data(), 0, 0, 1, f.data<T>(s.image) + i / each * image_size, channels,
                    to);
      }
    });
  };
}

// What RoiAlign and MaxRoiPool share: each region of an image is cut into bins.
struct Regions {
  Sampled s;
  Shape from, to;  // both [images or regions, height, width, channels]

  // Calls body(region, y, x, result) for each bin.
  template <class T, class Body>
  void for_bins(const Frame& f, const Body& body) const {
    f.team.split(to[0] * to[1] * to[2], 8 * to[3] + 128, [&](Range own) {
      for (int64_t i = own.begin; i < own.end; ++i) {
        body(i / to[2] / to[1], i / to[2] % to[1], i % to[2], f.data<T>(s.out) + i * to[3]);
      }
    });
  }

  template <class T>
  const T* image(const Frame& f, int64_t index) const {
    if (index < 0 || index >= from[0]) {
      throw sdk::Error("batch index " + std::to_string(index) + " is out of range for " +
                       std::to_string(from[0]) + " images");
    }
    return f.data<T>(s.image) + index * from[1] * from[2] * from[3];
  }
};

// The evenly spaced samples of one of RoiAlign's bins, along one axis.
template <class T>
struct Samples {
  T start, length;
  int64_t count, size;

  // Up to a pixel beyond the edge reads as the edge, and anything further as nothing.
  Stencil operator[](int64_t i) const {
    const T x = start + (static_cast<T>(i) + T{0.5}) * length / static_cast<T>(count);
    Stencil s;
    if (!(x >= -1 && x <= static_cast<T>(size))) return s;
    const double inside = std::clamp<double>(x, 0, static_cast<double>(size - 1));
    const auto low = static_cast<int64_t>(inside);
    s.add(low, 1 - (inside - std::floor(inside)));
    s.add(std::min(low + 1, size - 1), 1 - s.weights[0]);
    return s;
  }
};

template <class T>
Task bind_roi_align(const Binding& at, const Sampled& s) {
  const Regions r{s, at.shape(s.image), at.shape(s.out)};
  const bool half_pixel = s.node->text("coordinate_transformation_mode") == "half_pixel";
  const bool averages = s.node->text("mode") == "avg";
  const T scale = s.node->real("spatial_scale"), shift = half_pixel ? 0.5 : 0;
  const int64_t ratio = s.node->integer("sampling_ratio"), channels = r.from[3];

  const auto samples = [=](const T* bounds, size_t axis, int64_t bin) -> Samples<T> {
    const T start = bounds[0] * scale - shift, whole = bounds[2] * scale - shift - start;
    const T length = (half_pixel ? whole : std::max<T>(whole, 1)) / static_cast<T>(r.to[axis]);
    const int64_t count = ratio > 0 ? ratio : convert<int64_t>(std::ceil(std::max<T>(length, 0)));
    constexpr int64_t kSpare = 4096;
    if (count > r.from[axis] + kSpare) throw sdk::Error("a bin has far more samples than pixels");
    return {start + static_cast<T>(bin) * length, length, count, r.from[axis]};
  };
  return [=](const Frame& f) {
    r.for_bins<T>(f, [&](int64_t region, int64_t y, int64_t x, T* to) {
      const T* image = r.image<T>(f, f.data<int64_t>(s.batch_indices)[region]);
      const T* box = f.data<T>(s.places) + 4 * region;
      const Samples<T> down = samples(box + 1, 1, y), across = samples(box, 2, x);
      const int64_t count = down.count * across.count;
      std::fill_n(to, channels, averages || count == 0 ? 0 : -kInfinity);
      for (int64_t i = 0; i < count; ++i) {
        const Stencil v = down[i / across.count], u = across[i % across.count];
        const int corners = v.count * u.count;
        for (int64_t c = 0; !averages && corners == 0 && c < channels; ++c) {
          to[c] = larger<T>(to[c], 0);
        }
        for (int k = 0; k < corners; ++k) {
          const T* pixel = image + (v.pixels[k / 2] * r.from[2] + u.pixels[k % 2]) * channels;
          const T weight = v.weights[k / 2] * u.weights[k % 2];
          if (averages) add_scaled(pixel, weight / static_cast<T>(count), channels, to);
          // ONNX takes the largest of the weighted corners, not of the interpolated samples.
          for (int64_t c = 0; !averages && c < channels; ++c) {
            to[c] = larger(to[c], pixel[c] * weight);
          }
        }
      }
    });
  };
}

template <class T>
Task bind_max_roi_pool(const Binding& at, const Sampled& s) {
  const Regions r{s, at.shape(s.image), at.shape(s.out)};
  const T scale = s.node->real("spatial_scale");
  const auto pixels = [=](const T* bounds, size_t axis, int64_t bin) -> Range {
    const T start = std::round(bounds[0] * scale), end = std::round(bounds[2] * scale);
    const T length = std::max<T>(end - start + 1, 1) / static_cast<T>(r.to[axis]);
    const auto inside = [&](T x) {
      return std::clamp<int64_t>(convert<int64_t>(start + x), 0, r.from[axis]);
    };
    return {inside(std::floor(static_cast<T>(bin) * length)),
            inside(std::ceil(static_cast<T>(bin + 1) * length))};
  };
  return [=, channels = r.from[3]](const Frame& f) {
    r.for_bins<T>(f, [&](int64_t region, int64_t y, int64_t x, T* to) {
      const T* box = f.data<T>(s.places) + 5 * region;
      const T* image = r.image<T>(f, convert<int64_t>(box[0]));
      const Range rows = pixels(box + 2, 1, y), columns = pixels(box + 1, 2, x);
      std::fill_n(to, channels, rows.size() > 0 && columns.size() > 0 ? -kInfinity : 0);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t column = columns.begin; column < columns.end; ++column) {
          const T* pixel = image + (row * r.from[2] + column) * channels;
          for (int64_t c = 0; c < channels; ++c) to[c] = larger(to[c], pixel[c]);
        }
      }
    });
  };
}

using Bind = Task (*)(const Binding&, const Sampled&);

template <Bind kFloat, Bind kDouble>
void lower(Builder& builder, const Node& node) {
  const Tensor image = builder.read(node.input(0), Layout::channels_last);
  const Sampled s{&node, image, converted(builder, builder.read(node.input(1)), image.type),
                  builder.read(node.input(2)), builder.write(node.output(), Layout::channels_last)};
  builder.emit({s.image, s.places, s.batch_indices}, {s.out}, [=](const Binding& at) {
    return (image.type == YOKE_FLOAT32 ? kFloat : kDouble)(at, s);
  });
}

constexpr Operator kOperators[] = {
    {"GridSample", reals_only, lower<bind_grid_sample<float>, bind_grid_sample<double>>},
    {"MaxRoiPool", reals_only, lower<bind_max_roi_pool<float>, bind_max_roi_pool<double>>},
    {"RoiAlign", reals_only, lower<bind_roi_align<float>, bind_roi_align<double>>},
};

}  // namespace

Operators sampling_operators() { return kOperators; }

}  // namespace yoke::cpu
