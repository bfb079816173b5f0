// Operators that move elements in a fixed pattern, or need not move them at all.
#include <cstring>

#include "cache.hpp"
#include "kernels/nest.hpp"

namespace yoke::cpu {
namespace {

// A Reshape that splits the channels in two axes, a Transpose that swaps those and a Reshape that
// joins them again shuffle the channels of each pixel, which can stay last.
bool lower_shuffle(Builder& builder, const Node& split) {
  const Graph& graph = builder.graph();
  if (builder.layout_of(split.input(0)) != Layout::channels_last) return false;
  const Dims &dims = graph.in(split, 0).dims, &groups = graph.out(split).dims;
  const Node* swap = graph.sole_reader(split.output());
  const Node* join =
      swap != nullptr && swap->op == "Transpose" ? graph.sole_reader(swap->output()) : nullptr;
  if (join == nullptr || join->op != "Reshape" || join->input(0) != swap->output() ||
      graph.out(*join).dims != dims || dims.size() < 3 || groups.size() < 4 ||
      groups[0] != dims[0]) {
    return false;
  }
  Shape order = axis_order(static_cast<int>(groups.size()), Layout::plain);
  std::swap(order[1], order[2]);
  if (swap->ints("perm") != order ||
      !std::ranges::all_of(std::array{dims[1], groups[1], groups[2]}, sdk::is_static) ||
      groups[1].value * groups[2].value != dims[1].value) {
    return false;
  }
  const Tensor in = builder.read(split.input(0), Layout::channels_last);
  Dims stored(in.dims.begin(), in.dims.end() - 1);
  stored.insert(stored.end(), {groups[1], groups[2]});
  order = axis_order(static_cast<int>(stored.size()), Layout::plain);
  std::swap(order[stored.size() - 2], order.back());
  builder.alias(join->output(), Layout::channels_last,
                builder.permuted(builder.reshaped(in, stored), order));
  builder.groups().join(split, *swap);
  builder.groups().join(split, *join);
  return true;
}

// Regrouping only the spatial axes is free in either layout.
void lower_reshape(Builder& builder, const Node& node) {
  if (lower_shuffle(builder, node)) return;
  const Dims &from = builder.graph().in(node, 0).dims, &to = builder.graph().out(node).dims;
  const bool is_spatial = from.size() > 2 && to.size() > 2 && from[0] == to[0] && from[1] == to[1];
  const Layout layout = is_spatial ? builder.layout_of(node.input(0)) : Layout::plain;
  builder.alias(node.output(), layout, builder.read(node.input(0), layout));
}

// Whether two orders of axes give the same bytes: axes of size 1 may be anywhere.
bool store_alike(Shape a, Shape b, const Dims& dims) {
  const auto is_unit = [&](int64_t axis) { return is_one(dims[axis]); };
  std::erase_if(a, is_unit);
  std::erase_if(b, is_unit);
  return a == b;
}

// A Transpose is free if the input, as it is stored, is the result in one of the layouts.
void lower_transpose(Builder& builder, const Node& node) {
  const Value& value = builder.graph().in(node, 0);
  const Shape& perm = node.ints("perm");
  const Layout from = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), from);
  const Shape stored = axis_order(value.rank(), from);
  for (const Layout to : {Layout::plain, Layout::channels_last}) {
    Shape wanted = axis_order(value.rank(), to);
    for (int64_t& axis : wanted) axis = perm[axis];
    if (store_alike(stored, wanted, value.dims)) return builder.alias(node.output(), to, in);
  }
  Shape order = perm;
  for (int64_t& axis : order) axis = std::ranges::find(stored, axis) - stored.begin();
  builder.permute(in, order, builder.write(node.output()));
}

// Copies a rectangular part of one tensor into a rectangular part of another.
Task copy_task(const Cpu& cpu, const Tensor& in, const sdk::View& from, const Tensor& out,
               const sdk::View& to) {
  const size_t size = in.element_bytes();
  const Nest nest(from.shape, {{to.strides, size}, {from.strides, size}});
  return [=, copy = copy_map(cpu, size), source = from.offset * size,
          target = to.offset * size](const Frame& f) {
    nest.run(f.team, copy, f.data<std::byte>(out) + target, {f.data<std::byte>(in) + source});
  };
}

sdk::View whole(const Shape& shape) { return {shape, sdk::dense_strides(shape)}; }

// Slice and Split keep the layout that they are given.
void lower_view(Builder& builder, const Node& node) {
  const Layout layout = node.op == "Expand" ? Layout::plain : builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Tensor out = builder.write(node.output(i), layout);
    builder.emit({in}, {out}, [=, &graph = builder.graph(), &node](const Binding& at) {
      const Shape stored = sdk::dense_strides(at.shape(in));
      const Shape order = axis_order(graph.out(node, i).rank(), layout);
      Shape strides(stored.size());
      for (size_t d = 0; d < stored.size(); ++d) strides[order[d]] = stored[d];
      const sdk::View view = sdk::view_of(graph, node, i, at.symbols_of(graph, node), strides);
      sdk::View from{at.shape(out), order, view.offset};
      for (int64_t& axis : from.strides) axis = view.strides[axis];
      return copy_task(at.cpu, in, from, out, whole(from.shape));
    });
  }
}

// For the first part of a Concat, which may lie where the result does. Its slabs then move apart.
// If they move little, each sets aside what the one before will cover, and all move at once.
Task extend_task(const Binding& at, const Tensor& in, const Tensor& out, size_t axis, Task copy) {
  at.may_extend(in, out);
  const Shape from = at.shape(in), to = at.shape(out);
  const auto size = static_cast<int64_t>(in.element_bytes());
  const int64_t slabs = count_axes(from, 0, axis),
                bytes = count_axes(from, axis, from.size()) * size;
  const int64_t stride = count_axes(to, axis, to.size()) * size, covered = slabs * (stride - bytes);
  const Tensor aside =
      4 * covered < bytes ? at.workspace(divide_up(slabs * covered, sizeof(float))) : Tensor();
  return [=, copy = std::move(copy)](const Frame& f) {
    auto* data = f.data<std::byte>(out);
    if (data != f.data<std::byte>(in)) return copy(f);
    if (slabs == 1 || covered == 0) return;
    if (!aside) return move_slabs(data, slabs, bytes, bytes, stride);
    auto* saved = f.data<std::byte>(aside);
    for (int64_t i = 1; i < slabs; ++i) std::memcpy(saved + i * covered, data + i * bytes, covered);
    f.team.split(slabs, bytes / 8, [&](Range own) {
      for (int64_t i = std::max<int64_t>(own.begin, 1); i < own.end; ++i) {
        std::memmove(data + i * stride + covered, data + i * bytes + covered, bytes - covered);
        std::memcpy(data + i * stride, saved + i * covered, covered);
      }
    });
  };
}

void lower_concat(Builder& builder, const Node& node) {
  if (lower_cache_concat(builder, node)) return;
  const Graph& graph = builder.graph();
  const auto is_channels_last = [&](int value) {
    return builder.layout_of(value) == Layout::channels_last;
  };
  Layout layout =
      std::ranges::any_of(node.inputs, is_channels_last) ? Layout::channels_last : Layout::plain;
  if (builder.is_stored(node.output())) layout = builder.layout_of(node.output());
  const Tensor out = builder.write(node.output(), layout);
  const int64_t axis = node.integer("axis");
  const Shape order = axis_order(graph.out(node).rank(), layout);
  const int64_t stored_axis = std::ranges::find(order, axis) - order.begin();

  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (builder.is_embedded(node.input(i))) continue;
    const Tensor in = builder.read(node.input(i), layout);
    builder.emit({in}, {out}, [=, &graph, &node](const Binding& at) {
      sdk::View place = whole(at.shape(out));
      for (size_t before = 0; before < i; ++before) {
        place.offset += at.size(graph.in(node, before).dims[axis]) * place.strides[stored_axis];
      }
      Task copy = copy_task(at.cpu, in, whole(at.shape(in)), out, place);
      return i == 0 ? extend_task(at, in, out, stored_axis, std::move(copy)) : copy;
    });
  }
}

constexpr Operator kOperators[] = {
    {"Concat", any_type, lower_concat},       {"Expand", any_type, lower_view},
    {"Flatten", any_type, lower_reshape},     {"Identity", any_type, lower_reshape},
    {"Reshape", any_type, lower_reshape},     {"Slice", any_type, lower_view},
    {"Split", any_type, lower_view},          {"Squeeze", any_type, lower_reshape},
    {"Transpose", any_type, lower_transpose}, {"Unsqueeze", any_type, lower_reshape},
};

}  // namespace

Operators movement_operators() { return kOperators; }

}  // namespace yoke::cpu
