// Shapes and strides in the 32-bit forms that kernels take. Whatever does not fit throws.
#pragma once

#include <yoke_sdk/geometry.hpp>

#include "kernels/geometry.h"
#include "plan.hpp"

namespace yoke::opencl {

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

int to_index(int64_t value);
int count_of(const Shape& shape);

// Axes [begin, end) of a shape or of its strides.
inline Shape axes_of(const Shape& shape, size_t begin, size_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

// The number of elements in axes [begin, end).
inline int count_of(const Shape& shape, size_t begin, size_t end) {
  return count_of(axes_of(shape, begin, end));
}

// Of one of a batch's images, or of one filter's window.
inline int64_t pixels_of(const Shape& shape) {
  return sdk::element_count(axes_of(shape, 2, shape.size()));
}
inline sdk::View dense_view(const Shape& shape) { return {shape, sdk::dense_strides(shape)}; }

Divisor make_divisor(int64_t size);
// Axes [begin, end) are the middle.
Middle make_middle(const Shape& shape, size_t begin, size_t end);
Walk make_walk(const sdk::View& view);
// The window of a 1-D or 2-D Conv or pool. A 1-D input is an image of height 1.
Window make_window(const Graph& graph, const Node& node, const int64_t* symbols);
// The same for up to three axes.
Volume make_volume(const Graph& graph, const Node& node, const int64_t* symbols);

}  // namespace yoke::opencl
