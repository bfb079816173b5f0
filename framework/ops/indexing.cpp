// Operators that pick, cut and join parts of tensors.
#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/arrange.hpp"
#include "ops/builder.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"
#include "tensor/memory.hpp"

namespace yoke {
namespace {

// A model's wider Concat or Split is cut up, as devices find a part's place by adding up the
// others.
constexpr size_t kMostParts = 1024;
constexpr std::string_view kWideSplit = "yoke.WideSplit";

void infer_concat(Inference& op) {
  const size_t count = op.node.inputs.size();
  for (size_t i = 1; i < count; ++i) op.expect_same_type({0, i});
  Dims shape = op.shape(0);
  const size_t axis = op.axis_attribute(op.rank(0));
  for (size_t i = 1; i < count; ++i) {
    op.expect_rank(i, op.rank(0));
    for (size_t d = 0; d < shape.size(); ++d) {
      const Dim& size = op.shape(i)[d];
      shape[d] = d == axis ? shape[d] + size
                           : op.require_equal(shape[d], size, "only `axis` may differ in size");
    }
  }
  op.set_shape(std::move(shape));
  op.follow([&] {
    Dims result;
    for (size_t i = 0; i < count; ++i) {
      result.insert(result.end(), op.elements(i).begin(), op.elements(i).end());
    }
    return result;
  });
}

void upgrade_concat(Builder& b, Node node, int /*opset*/) {
  while (node.inputs.size() > kMostParts) {
    const std::vector<ValueId> parts = std::exchange(node.inputs, {});
    for (size_t first = 0; first < parts.size(); first += kMostParts) {
      const auto end = parts.begin() + std::min(first + kMostParts, parts.size());
      node.inputs.push_back(b.emit("Concat", {parts.begin() + first, end}, node.attributes));
    }
  }
  b.add(std::move(node));
}

Dims part_sizes(Graph& graph, const Node& node, const Dim& whole) {
  if (node.input(1) != kOmitted) return known_elements(graph, node.inputs[1]);
  const int64_t count = std::ssize(node.outputs);
  Dims sizes(count, ceil_div(whole, count));
  if (node.attributes.contains("num_outputs")) sizes.back() = whole - sizes.back() * (count - 1);
  return sizes;
}

void infer_split(Inference& op) {
  Dims shape = op.shape(0);
  const size_t axis = op.axis_attribute(op.rank(0));
  const int64_t count = std::ssize(op.node.outputs);
  op.expect(1, Types::indices);
  if (!op.has(1) && op.node.attributes.contains("num_outputs"))
    op.check(op.node.integer("num_outputs") == count, "num_outputs must count the outputs");
  const Dims sizes = part_sizes(op.graph, op.node, shape[axis]);
  op.check(std::ssize(sizes) == count, "`split` needs one size for each output");
  op.require_equal(std::accumulate(sizes.begin(), sizes.end(), Dim()), shape[axis],
                   "the parts must add up to the axis");
  for (size_t i = 0; i < sizes.size(); ++i) {
    shape[axis] = sizes[i];
    op.set_shape(shape, i);
  }
}

void upgrade_split(Builder& b, Node node, int opset) {
  if (opset < 13) b.move_to_input(node, "split", 1);
  if (node.outputs.size() > kMostParts) node.op = kWideSplit;
  b.add(std::move(node));
}

void decompose_wide_split(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0];
  const int64_t axis = node.integer("axis");
  const Dims sizes = part_sizes(b.graph, node, b.shape(x)[axis]);
  Dim start = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    b.give(node.outputs[i], arrange::slice(b, x, axis, start, sizes[i]));
    start = start + sizes[i];
  }
}

// A slice's bound, counted from the front and clamped.
Dim slice_bound(const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  if (Dim(kMaxTensorBytes).at_most(given)) return high;
  if (given.at_most(-kMaxTensorBytes)) return min(low, high);
  const Dim near = Dim(-kMaxTensorBytes).at_most(given)
                       ? given
                       : clamp(given, -kMaxTensorBytes, kMaxTensorBytes);
  return clamp(near + is_positive(0 - near) * size, low, high);
}

void infer_slice(Inference& op) {
  op.expect(1, Types::indices);
  op.expect(2, Types::indices);
  Dims shape = op.shape(0);
  const Dims& starts = op.elements(1);
  const Dims& ends = op.elements(2);
  Ints axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (op.has(3)) axes = op.ints(3);
  const Ints steps = op.has(4) ? op.ints(4) : Ints(starts.size(), 1);
  op.check(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts, ends, axes and steps must have the same length");
  op.axis_set(axes, op.rank(0));

  Dims firsts(shape.size());
  Ints strides(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = op.axis(axes[i], op.rank(0));
    Dim& size = shape[axis];
    const int64_t step = strides[axis] = std::clamp(steps[i], -kMaxTensorBytes, kMaxTensorBytes);
    op.check(step != 0, "a step must not be 0");
    const Dim high = step > 0 ? size : size - 1;
    const Dim first = firsts[axis] = slice_bound(starts[i], size, 0, high);
    const Dim last = slice_bound(ends[i], size, step > 0 ? 0 : -1, high);
    size = max(ceil_div(step > 0 ? last - first : first - last, std::abs(step)), 0);
  }
  op.set_shape(shape);
  const auto first = static_values(firsts);
  if (!first) return;
  op.follow([&] {
    const Dims& elements = op.elements(0);
    Dims result(product(shape).value());
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      int64_t offset = 0, stride = 1;
      for (int64_t d = op.rank(0), rest = i; d-- > 0; rest /= shape[d].value()) {
        offset += ((*first)[d] + rest % shape[d].value() * strides[d]) * stride;
        stride *= op.fixed_size(0, d);
      }
      result[i] = elements.at(offset);
    }
    return result;
  });
}

void upgrade_slice(Builder& b, Node node, int opset) {
  if (opset < 10) {
    b.move_to_input(node, "starts", 1);
    b.move_to_input(node, "ends", 2);
    b.move_to_input(node, "axes", 3);
  }
  b.add(std::move(node));
}

void infer_gather(Inference& op) {
  op.expect(1, Types::indices);
  Dims shape = op.shape(0);
  const size_t axis = op.axis_attribute(op.rank(0));
  shape.insert(shape.erase(shape.begin() + axis), op.shape(1).begin(), op.shape(1).end());
  op.set_shape(std::move(shape));
  if (op.rank(0) != 1 || !op.value(0).elements) return;
  op.follow([&] {
    const Dims& data = op.elements(0);
    Dims result;
    for (const int64_t index : op.ints(1)) {
      op.check(index >= -std::ssize(data) && index < std::ssize(data), "an index is out of range");
      result.push_back(data[index < 0 ? index + data.size() : index]);
    }
    return result;
  });
}

void infer_gather_elements(Inference& op) {
  op.expect(1, Types::indices);
  op.expect_rank(1, op.rank(0));
  const size_t axis = op.axis_attribute(op.rank(0));
  for (size_t d = 0; d < op.shape(0).size(); ++d) {
    if (d == axis) continue;
    op.require_at_least(op.shape(0)[d], op.shape(1)[d], "the indices are larger than the data");
  }
  op.set_shape(op.shape(1));
}

void infer_gather_nd(Inference& op) {
  op.expect(1, Types::indices);
  const Dims& data = op.shape(0);
  Dims shape = op.shape(1);
  const int64_t batch = op.node.integer("batch_dims");
  op.check(batch >= 0 && batch < std::min(op.rank(0), op.rank(1)),
           "batch_dims must be below both ranks");
  const Dim depth = op.fixed_size(1, shape.size() - 1);
  op.check(depth.value() >= 1 && depth.value() <= op.rank(0) - batch,
           "an index must have from 1 to rank - batch_dims parts");
  shape.pop_back();
  for (int64_t d = 0; d < batch; ++d) {
    shape[d] = op.require_equal(shape[d], data[d], "the batch sizes must be equal");
  }
  shape.insert(shape.end(), data.begin() + batch + depth.value(), data.end());
  op.set_shape(std::move(shape));
}

}  // namespace

std::vector<Op> indexing_ops() {
  const AttributeSpec axis{"axis", int64_t{0}};
  const Op split{.name = "Split",
                 .since = 18,
                 .inputs = {1, 2},
                 .outputs = {1, kMany},
                 .attributes = {axis, {"num_outputs", int64_t{}, Presence::optional}},
                 .infer = infer_split,
                 .upgrade = upgrade_split};
  Op wide_split = split;
  wide_split.name = kWideSplit;
  wide_split.decompose = decompose_wide_split;
  wide_split.runs = Runs::as_parts;
  return {
      {.name = "Concat",
       .since = 4,
       .inputs = {1, kMany},
       .attributes = {{"axis", int64_t{}, Presence::required}},
       .infer = infer_concat,
       .upgrade = upgrade_concat},
      {.name = "Gather",
       .since = 11,
       .inputs = {2, 2},
       .attributes = {axis},
       .infer = infer_gather},
      {.name = "GatherElements",
       .since = 11,
       .inputs = {2, 2},
       .attributes = {axis},
       .infer = infer_gather_elements},
      {.name = "GatherND",
       .since = 12,
       .inputs = {2, 2},
       .attributes = {{"batch_dims", int64_t{0}}},
       .infer = infer_gather_nd},
      {.name = "Slice",
       .since = 11,
       .inputs = {3, 5},
       .infer = infer_slice,
       .upgrade = upgrade_slice},
      split,
      wide_split,
  };
}

}  // namespace yoke
