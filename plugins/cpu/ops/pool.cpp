// Pools of any rank and type, with MaxPool's indices, over channels-last data.
#include <cmath>

#include "general.hpp"
#include "kernels/slider.hpp"
#include "scalars.hpp"

namespace yoke::cpu {
namespace {

struct Pool {
  Slider slider;
  int64_t images, channels;
  Tensor in, out, indices;

  // Calls body(image, output, row) for each output; `row` is the offset of its channels.
  template <class Body>
  void for_outputs(Team& team, const Body& body) const {
    team.split(images * slider.outputs(), slider.taps() * (channels + 8), [&](Range own) {
      for (int64_t i = own.begin; i < own.end; ++i) {
        body(i / slider.outputs(), i % slider.outputs(), i * channels);
      }
    });
  }

  int64_t column_major(int64_t input) const {
    int64_t result = 0;
    for (size_t i = slider.axes().size(); i-- > 0; input /= slider.axes()[i].input) {
      result = result * slider.axes()[i].input + input % slider.axes()[i].input;
    }
    return result;
  }
};

// The first of equal maxima wins, and NaN beats all. A window that is all padding has index -1.
template <class T>
Task take_maxima(const Pool& p, const Node& node) {
  return [p, by_columns = node.integer("storage_order") != 0](const Frame& f) {
    using Limits = std::numeric_limits<T>;
    const int64_t channels = p.channels, plane = p.slider.inputs();
    p.for_outputs(f.team, [&](int64_t image, int64_t output, int64_t row) {
      T* best = f.data<T>(p.out) + row;
      int64_t* where = p.indices ? f.data<int64_t>(p.indices) + row : nullptr;
      std::fill_n(best, channels, Real<T> ? -Limits::infinity() : Limits::lowest());
      if (where != nullptr) std::fill_n(where, channels, -1);
      p.slider.for_taps(output, [&](int64_t, int64_t input) {
        const T* x = f.data<T>(p.in) + (image * plane + input) * channels;
        for (int64_t c = 0; where != nullptr && c < channels; ++c) {
          if (where[c] >= 0 && (x[c] <= best[c] || is_nan(best[c]))) continue;
          where[c] = (image * channels + c) * plane + (by_columns ? p.column_major(input) : input);
        }
        for (int64_t c = 0; c < channels; ++c) best[c] = larger(best[c], x[c]);
      });
    });
  };
}

// AveragePool and LpPool.
template <class T>
Task take_sums(const Pool& p, const Node& node) {
  const auto power = static_cast<T>(node.has("p") ? node.integer("p") : 0);
  const bool counts_padding = power == 0 && node.integer("count_include_pad") != 0;
  return [=](const Frame& f) {
    const int64_t channels = p.channels;
    p.for_outputs(f.team, [&](int64_t image, int64_t output, int64_t row) {
      T* sums = f.data<T>(p.out) + row;
      std::fill_n(sums, channels, T{});
      int64_t count = 0;
      p.slider.for_taps(output, [&](int64_t, int64_t input) {
        const T* x = f.data<T>(p.in) + (image * p.slider.inputs() + input) * channels;
        for (int64_t c = 0; c < channels; ++c) {
          sums[c] += power == 0 ? x[c] : std::pow(std::abs(x[c]), power);
        }
        ++count;
      });
      const auto area = static_cast<T>(counts_padding ? p.slider.padded_taps(output) : count);
      for (int64_t c = 0; c < channels; ++c) {
        sums[c] = power == 0 ? sums[c] / area : std::pow(sums[c], 1 / power);
      }
    });
  };
}

auto pooler(const Node& node, yoke_type type) -> Task (*)(const Pool&, const Node&) {
  const bool max = node.op == "MaxPool";
  if (type == YOKE_FLOAT32) return max ? take_maxima<float> : take_sums<float>;
  if (type == YOKE_FLOAT64) return max ? take_maxima<double> : take_sums<double>;
  if (max && type == YOKE_UINT8) return take_maxima<uint8_t>;
  return max && type == YOKE_INT64 ? take_maxima<int64_t> : nullptr;
}

}  // namespace

std::string check_pool(const Graph& graph, const Node& node) {
  const yoke_type type = graph.in(node, 0).type;
  return pooler(node, type) != nullptr ? "" : no_kernel(type);
}

void lower_general_pool(Builder& builder, const Node& node) {
  const Tensor in = builder.read(node.input(0), Layout::channels_last);
  const Tensor out = builder.write(node.output(), Layout::channels_last);
  const Tensor indices = builder.write(node.output(1), Layout::channels_last);
  builder.emit({in}, {out, indices}, [=, &graph = builder.graph(), &node](const Binding& at) {
    const Shape shape = at.shape(in);
    const Slider slider(sdk::window_of(graph, node, at.symbols()));
    return pooler(node, in.type)({slider, shape[0], shape.back(), in, out, indices}, node);
  });
}

}  // namespace yoke::cpu
