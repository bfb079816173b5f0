// Appends rows to a cache of keys or values.
#include "ops/key_cache.hpp"

#include "ops/arrange.hpp"
#include "ops/inference.hpp"

namespace yoke {
namespace {

using namespace arrange;

enum Input : uint8_t { kPast, kNew, kKept, kTotal };

void infer_append(Inference& op) {
  Dims shape = op.shape(kNew);
  for (const size_t axis : {0, 1, 3}) {
    op.require_equal(op.shape(kPast)[axis], shape[axis],
                     "the past and the new rows must agree in batch, heads and head size");
  }
  const Dim total = op.elements(kTotal)[0];
  shape[2] = max(total, op.shape(kPast)[2]);
  op.set_shape(shape);
  shape[2] = total;
  op.set_shape(std::move(shape), 1);
}

void decompose_append(Builder& b, const Node& node) {
  const ValueId past = node.inputs[kPast], x = node.inputs[kNew];
  const Dims d = b.shape(x);
  const Dim old = b.shape(past)[2];
  const Dim total = known_elements(b.graph, node.inputs[kTotal])[0];
  const Dim capacity = max(total, old);
  const ValueId all = concat(b, {past, x, filled(b, 0, b[x].type, {d[0], d[1], 1, d[3]})}, 2);

  const ValueId row = unsqueeze(b, positions(b, capacity), {1});
  const ValueId start = unsqueeze(b, node.inputs[kKept], {1, 2, 3});
  const ValueId new_row = b.emit("Min", {b.emit("Sub", {row, start}), b.ints(Dims{d[2]})});
  const ValueId source = b.emit(
      "Where", {b.emit("Less", {row, start}), row, b.emit("Add", {new_row, b.ints(Dims{old})})});
  const ValueId rows = b.emit("GatherND", {all, broadcast_to(b, source, {d[0], d[1], capacity, 1})},
                              {{"batch_dims", int64_t{2}}});
  const ValueId present = b.reshape(rows, {d[0], d[1], capacity, d[3]});
  b.give(node.output(1), slice(b, present, 2, 0, total));
  b.give(node.output(0), present);
}

}  // namespace

std::vector<ValueId> append_to_cache(Builder& b, ValueId past, ValueId kept, ValueId x,
                                     const Dim& total) {
  const Dims d = b.shape(x);
  if (past == kOmitted) past = filled(b, 0, b[x].type, {d[0], d[1], 0, d[3]});
  return b.emit_many(2, "yoke.Append", {past, x, kept, b.ints(Dims{total})});
}

Op append_op() {
  return {.name = "yoke.Append",
          .inputs = {4, 4},
          .outputs = {2, 2},
          .infer = infer_append,
          .decompose = decompose_append,
          .keeps_types = true};
}

}  // namespace yoke
