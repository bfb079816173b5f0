// The gathers and scatters: three layouts for two kernels.
#include <fmt/ranges.h>

#include "indexing.hpp"
#include "ops/movement.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

struct Layout {
  // For each axis of the result, how it moves in the data and in the indices.
  Shape data_strides, index_strides;
  // The axes [begin, end) of the data that a tuple of indices picks from.
  size_t begin, end;
};

// The result is [data's axes before `begin`, axes that count the tuples, data's axes from `end`].
// The first `shared` axes of the data are the indices' too.
Layout slices(const Shape& data, const Shape& tuple_strides, size_t shared, size_t begin,
              size_t end) {
  const Shape strides = sdk::dense_strides(data);
  Layout layout{axes_of(strides, 0, begin), Shape(begin - shared, 0), begin, end};
  layout.index_strides.insert(layout.index_strides.end(), tuple_strides.begin(),
                              tuple_strides.end());
  layout.data_strides.resize(layout.index_strides.size(), 0);
  layout.data_strides.insert(layout.data_strides.end(), strides.begin() + end, strides.end());
  layout.index_strides.resize(layout.data_strides.size(), 0);
  return layout;
}

Layout along_axis(const Node& node, const Shape& data, const Shape& indices) {
  const size_t axis = node.integer("axis");
  return slices(data, sdk::dense_strides(indices), 0, axis, axis + 1);
}

Layout by_tuple(const Node& node, const Shape& data, const Shape& indices) {
  const size_t shared = node.has("batch_dims") ? node.integer("batch_dims") : 0;
  const Shape tuple_strides = axes_of(sdk::dense_strides(indices), 0, indices.size() - 1);
  return slices(data, tuple_strides, shared, shared, shared + indices.back());
}

Layout by_element(const Node& node, const Shape& data, const Shape& indices) {
  const size_t axis = node.integer("axis");
  Layout layout{sdk::dense_strides(data), sdk::dense_strides(indices), axis, axis + 1};
  layout.data_strides[axis] = 0;
  return layout;
}

IndexedAxes indexed_axes(const Shape& data, const Layout& layout) {
  const Shape strides = sdk::dense_strides(data);
  IndexedAxes axes{};
  for (size_t axis = layout.begin; axis < layout.end; ++axis, ++axes.count) {
    axes.sizes[axes.count] = to_index(data[axis]);
    axes.strides[axes.count] = to_index(strides[axis]);
  }
  return axes;
}

Fault out_of_range(const Shape& data, const Layout& layout) {
  const Shape sizes = axes_of(data, layout.begin, layout.end);
  return {fmt::format("index {{}} is out of range for {} of size {}",
                      sizes.size() == 1 ? "an axis" : "axes", fmt::join(sizes, " x "))};
}

using LayoutFunction = Layout (*)(const Node&, const Shape& data, const Shape& indices);

Source indexed_source(std::string entry, const Graph& graph, const Node& node, bool computes) {
  const yoke_type type = graph.in(node, 0).type;
  return Source{std::move(entry)}
      .define("T", computes ? arithmetic_type(type) : storage_type(sdk::type_info(type).bytes))
      .define("INDEX", arithmetic_type(graph.in(node, 1).type))
      .add(sources::geometry)
      .add(sources::indexed);
}

template <LayoutFunction LayoutOf>
Step lower_gather(Builder& builder, const Node& node) {
  const Kernel* kernel =
      builder.kernel(indexed_source("gather", builder.graph(), node, false).add(sources::gather));
  const Tensor x = builder.input(node, 0);
  const Tensor indices = builder.input(node, 1);
  const Tensor y = builder.output(node);
  return [=, &node](Binder& binder) {
    const Shape data = binder.shape(x);
    const Shape shape = binder.shape(y);
    const Layout layout = LayoutOf(node, data, binder.shape(indices));
    binder.launch_items(kernel, shape)
        .pass(x, make_walk({shape, layout.data_strides}), indices,
              make_walk({shape, layout.index_strides}), indexed_axes(data, layout), y,
              out_of_range(data, layout));
  };
}

bool reduces(const Node& node) { return node.text("reduction") != "none"; }

std::string refuse_scatter(const Graph& graph, const Node& node) {
  if (!reduces(node)) return unless_movable(graph, node);
  const yoke_type type = graph.in(node, 0).type;
  return type == YOKE_BOOL ? no_kernel_for(type) : unless_arithmetic(graph, node);
}

// The axes [first, second) of the updates along which two may meet in one element.
std::pair<size_t, size_t> contended_axes(const Node& node, const Shape& indices) {
  if (!reduces(node)) return {0, 0};
  if (node.op == "ScatterND") return {0, indices.size() - 1};
  return {node.integer("axis"), node.integer("axis") + 1};
}

template <LayoutFunction LayoutOf>
Step lower_scatter(Builder& builder, const Node& node) {
  constexpr std::string_view kUpdates[] = {"(b)", "(a) + (b)", "(a) * (b)", "MAXIMUM(a, b)",
                                           "MINIMUM(a, b)"};
  const int reduction = choice_of(node.text("reduction"), {"none", "add", "mul", "max", "min"});
  const Kernel* kernel =
      builder.kernel(indexed_source("scatter", builder.graph(), node, reduces(node))
                         .define("UPDATE(a, b)", kUpdates[reduction])
                         .add(sources::scatter));
  const CopyKernel copy(builder, builder.graph().in(node, 0).type);
  const Tensor x = builder.input(node, 0);
  const Tensor indices = builder.input(node, 1);
  const Tensor updates = builder.input(node, 2);
  const Tensor y = builder.output(node);
  builder.allow_in_place(node.output(), node.input(0));
  return [=, &node](Binder& binder) {
    const Shape data = binder.shape(x);
    const Shape shape = binder.shape(updates);
    const Layout layout = LayoutOf(node, data, binder.shape(indices));
    const auto [begin, end] = contended_axes(node, binder.shape(indices));
    const int inner = count_of(shape, end, shape.size());
    copy.launch(binder, x, dense_view(data), y, dense_view(data));
    binder.launch_items(kernel, {count_of(shape, 0, begin), inner})
        .pass(make_divisor(inner), count_of(shape, begin, end), updates,
              make_walk({shape, layout.data_strides}), indices,
              make_walk({shape, layout.index_strides}), indexed_axes(data, layout), y,
              out_of_range(data, layout));
  };
}

}  // namespace

std::vector<Operator> gather_operators() {
  return {{"Gather", unless_movable, lower_gather<along_axis>},
          {"GatherElements", unless_movable, lower_gather<by_element>},
          {"GatherND", unless_movable, lower_gather<by_tuple>},
          {"ScatterElements", refuse_scatter, lower_scatter<by_element>},
          {"ScatterND", refuse_scatter, lower_scatter<by_tuple>}};
}

}  // namespace yoke::opencl
