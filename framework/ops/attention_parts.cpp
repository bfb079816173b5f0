// What all forms of attention share: heads, masks, and the way to "yoke.Attention".
#include "ops/attention_parts.hpp"

#include <cmath>

#include "ops/arrange.hpp"

namespace yoke {
namespace {

using namespace arrange;

// The query heads that share a key head become one head with more rows, so that no key or value is
// copied: [B,H,S,N] is viewed as [B,H/G,G*S,N].
class Groups {
 public:
  Groups(Builder& b, ValueId q, ValueId k) : b_(b), queries_(b.shape(q)), shared_(b.shape(k)[1]) {
    if (queries_[1] != shared_) size_ = floor_div(queries_[1], max(shared_, 1));
  }

  ValueId fold(ValueId x, const Dim& last) const {
    return size_ == 1 ? x : b_.reshape(x, {queries_[0], shared_, size_ * queries_[2], last});
  }
  ValueId unfold(ValueId x, const Dim& last) const {
    return size_ == 1 ? x : b_.reshape(x, {queries_[0], queries_[1], queries_[2], last});
  }

  ValueId fold_bias(ValueId bias) const {
    if (bias == kOmitted || size_ == 1) return bias;
    Dims shape = b_.shape(bias);
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    if (shape[1] == 1 && shape[2] == 1) return bias;
    const Dim heads = shape[1] == 1 ? 1 : shared_;
    const ValueId full = broadcast_to(b_, bias, {shape[0], heads * size_, queries_[2], shape[3]});
    return b_.reshape(full, {shape[0], heads, size_ * queries_[2], shape[3]});
  }

 private:
  Builder& b_;
  Dims queries_;
  Dim shared_;
  Dim size_ = 1;
};

// Decided by the bias alone, so that a NaN among the inputs still shows.
ValueId zero_hidden_rows(Builder& b, const Attention& a, ValueId x) {
  if (!a.zeroes_hidden_rows || a.bias == kOmitted) return x;
  const ValueId best =
      b.rank(a.bias) == 0 ? a.bias : b.emit("ReduceMax", {a.bias, b.ints(Ints{-1})});
  const ValueId hidden = b.emit("Equal", {best, b.scalar(Mask::kHidden, b[best].type)});
  return b.emit("Where", {hidden, b.scalar(0, b[x].type), x});
}

ValueId weights_by_stages(Builder& b, const Attention& a, ValueId scores) {
  using enum Attention::Stage;
  const auto tap = [&](Attention::Stage stage, ValueId x) { return a.tap ? a.tap(stage, x) : x; };
  ValueId x = tap(scaled, scores);
  if (a.softcap > 0) {
    const ValueId cap = b.scalar(a.softcap, b[x].type);
    x = b.emit("Mul", {b.emit("Tanh", {b.emit("Div", {x, cap})}), cap});
  }
  x = tap(capped, x);
  if (a.bias != kOmitted) x = b.emit("Add", {x, a.bias});
  return tap(weights, zero_hidden_rows(b, a, b.emit("Softmax", {tap(biased, x)})));
}

}  // namespace

int64_t expect_heads(const Inference& op, const std::string& key) {
  const int64_t heads = op.node.attributes.contains(key) ? op.node.integer(key) : 0;
  op.check(heads >= 1 && heads <= kMaxSymbol, key + " must be at least 1");
  return heads;
}

void await_shapes(const Inference& op) {
  for (size_t i = 0; i < op.node.inputs.size() - op.node.captures; ++i) {
    if (op.has(i)) op.shape(i);
  }
}

ValueId split_heads(Builder& b, ValueId x, int64_t heads) {
  const Dims& d = b.shape(x);
  if (d.size() == 4) return x;
  return b.transpose(b.reshape(x, {d[0], d[1], heads, floor_div(d[2], heads)}), {0, 2, 1, 3});
}

ValueId join_heads(Builder& b, ValueId x) {
  const Dims& d = b.shape(x);
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {d[0], d[2], d[1] * d[3]});
}

ValueId after_past(Builder& b, ValueId past, ValueId x) {
  return past == kOmitted ? x : concat(b, {past, x}, 2);
}

Mask::Mask(Builder& b, ValueId queries, ValueId keys)
    : b_(b), type_(b[queries].type), queries_(b.shape(queries)[2]), keys_(b.shape(keys)[2]) {}

void Mask::add(ValueId bias) {
  if (bias == kOmitted) return;
  if (b_.rank(bias) > 4) b_.fail("a mask must have at most 4 axes");
  bias = b_.cast(bias, type_);
  bias_ = bias_ == kOmitted ? bias : b_.emit("Add", {bias_, bias});
}

void Mask::keep_where(ValueId flags, double otherwise) {
  add(b_.emit("Where", {flags, b_.scalar(0, type_), b_.scalar(otherwise, type_)}));
}

void Mask::keep_keys(const std::string& comparison, ValueId bounds, double otherwise) {
  keep_where(b_.emit(comparison, {positions(b_, keys_), by_sequence(bounds)}), otherwise);
}

void Mask::keep_window(ValueId first, int64_t left, int64_t right) {
  if (left < 0 && right < 0) return;
  const ValueId own =
      b_.emit("Add", {unsqueeze(b_, positions(b_, queries_), {1}), by_sequence(first)});
  const ValueId ahead = b_.emit("Sub", {positions(b_, keys_), own});
  if (left >= 0) keep_where(b_.emit("GreaterOrEqual", {ahead, b_.ints(Ints{-left})}));
  if (right >= 0) keep_where(b_.emit("LessOrEqual", {ahead, b_.ints(Ints{right})}));
}

ValueId Mask::by_sequence(ValueId numbers) {
  return unsqueeze(b_, b_.cast(numbers, DataType::int64), {1, 2, 3});
}

ValueId over_root(Builder& b, ValueId x, const Dim& depth) {
  const DataType wide = b[x].type == DataType::float64 ? DataType::float64 : DataType::float32;
  const ValueId root = b.emit("Sqrt", {b.cast(b.ints(Dims{depth}), wide)});
  return b.emit("Div", {x, b.cast(root, b[x].type)});
}

ValueId attend_fused(Builder& b, const Attention& operands, Attributes attributes) {
  const Groups groups(b, operands.q, operands.k);
  const Dim depth = b.shape(operands.q)[3];
  const Dim value_depth = b.shape(operands.v)[3];
  const ValueId y = b.emit(
      "yoke.Attention",
      {groups.fold(operands.q, depth), operands.k, operands.v, groups.fold_bias(operands.bias)},
      std::move(attributes));
  return groups.unfold(y, value_depth);
}

ValueId attend(Builder& b, const Attention& a) {
  const DataType type = b[a.q].type;
  const Dim depth = b.shape(a.q)[3];
  const Dim keys = b.shape(a.k)[2];
  const Dim value_depth = b.shape(a.v)[3];

  ValueId q = a.q;
  float scale = a.scale.value_or(1);
  // The attribute is a float32, which would cost float64 half of its digits.
  if (!a.scale && depth.is_static() && type != DataType::float64) {
    scale /= std::sqrt(static_cast<float>(max(depth, 1).value()));
  } else if (!a.scale) {
    q = over_root(b, q, depth);
  }

  if (!a.tap && a.softcap <= 0) {
    const ValueId y = attend_fused(b, {q, a.k, b.cast(a.v, type), a.bias}, {{"scale", scale}});
    return zero_hidden_rows(b, a, y);
  }
  const Groups groups(b, q, a.k);
  q = groups.fold(q, depth);
  // Scaled first, since a narrow type's product might overflow.
  const ValueId scores =
      b.emit("MatMul", {b.emit("Mul", {q, b.scalar(scale, type)}), b.transpose(a.k, {0, 1, 3, 2})});
  const ValueId weights = weights_by_stages(b, a, groups.unfold(scores, keys));
  const ValueId y = b.emit("MatMul", {groups.fold(weights, keys), b.cast(a.v, b[weights].type)});
  return b.cast(groups.unfold(y, value_depth), type);
}

}  // namespace yoke
