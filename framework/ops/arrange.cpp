// Steps with which decompositions cut and lay out tensors.
#include "ops/arrange.hpp"

namespace yoke::arrange {
namespace {

// Sizes that are equal but not provably so become the same Dims, under a guard.
ValueId with_shape(Builder& b, ValueId x, const Dims& shape) {
  return b[x].shape == shape ? x : b.reshape(x, shape);
}

}  // namespace

ValueId filled(Builder& b, double number, DataType type, const Dims& shape) {
  return broadcast_to(b, b.scalar(number, type), shape);
}

ValueId index_scalar(Builder& b, const Dim& index) { return b.reshape(b.ints(Dims{index}), {}); }

ValueId positions(Builder& b, const Dim& count, size_t axes_after) {
  Dims shape(axes_after + 1, 1);
  shape[0] = count;
  return with_shape(
      b, b.emit("Range", {index_scalar(b, 0), index_scalar(b, count), index_scalar(b, 1)}), shape);
}

ValueId broadcast_to(Builder& b, ValueId x, const Dims& shape) {
  return b[x].shape == shape ? x : with_shape(b, b.emit("Expand", {x, b.ints(shape)}), shape);
}

ValueId unsqueeze(Builder& b, ValueId x, const Ints& axes) {
  return b.emit("Unsqueeze", {x, b.ints(axes)});
}

ValueId concat(Builder& b, std::vector<ValueId> parts, int64_t axis) {
  return b.emit("Concat", std::move(parts), {{"axis", axis}});
}

std::vector<ValueId> split(Builder& b, ValueId x, int64_t axis, const Dims& sizes) {
  return b.emit_many(sizes.size(), "Split", {x, b.ints(sizes)}, {{"axis", axis}});
}

ValueId slice(Builder& b, ValueId x, int64_t axis, const Dim& start, const Dim& count) {
  Dims shape = b.shape(x);
  if (axis >= std::ssize(shape)) b.fail("an input has too few axes");
  if (start == 0 && count == shape[axis]) return x;
  shape[axis] = count;
  const ValueId part =
      b.emit("Slice", {x, b.ints(Dims{start}), b.ints(Dims{start + count}), b.ints(Ints{axis})});
  return with_shape(b, part, shape);
}

ValueId without_negatives(Builder& b, ValueId indices) {
  const ValueId wide = b.cast(indices, DataType::int64);
  const ValueId is_negative = b.emit("Less", {wide, index_scalar(b, 0)});
  return b.emit("Where", {is_negative, index_scalar(b, int64_t{1} << 62), wide});
}

ValueId look_up(Builder& b, ValueId table, ValueId indices) {
  return b.emit("Gather", {table, without_negatives(b, indices)});
}

}  // namespace yoke::arrange
