// Matrix products.
#include "ops/matrix.hpp"

#include <numeric>

#include "ops/builder.hpp"
#include "ops/op.hpp"
#include "ops/term.hpp"

namespace yoke {
namespace {

constexpr std::string_view kInnerSizes = "the inner sizes must be equal";

void infer_matmul(Inference& op) {
  op.expect(0, Types::numbers);
  op.expect_same_type({0, 1});
  op.set_shape(multiplied_shape(op));
}

void infer_gemm(Inference& op) {
  op.expect(0, Types::numbers);
  op.expect_same_type({0, 1, 2});
  op.expect_rank(1, 2);
  Dims shape = op.shape(0);
  Dims b = op.shape(1);
  op.check(!shape.empty(), "A must not be a scalar");
  if (op.node.integer("transA") != 0 && shape.size() > 1) {
    std::swap(shape.back(), shape[shape.size() - 2]);
  }
  if (op.node.integer("transB") != 0) std::swap(b[0], b[1]);
  op.require_equal(shape.back(), b[0], kInnerSizes);
  shape.back() = b[1];
  if (op.has(2)) op.require_broadcasts_to(op.shape(2), shape, "C must broadcast to the product");
  op.set_shape(std::move(shape));
}

void decompose_gemm(Builder& b, const Node& node) {
  const auto operand = [&](size_t input, std::string_view flag) {
    const ValueId x = node.inputs[input];
    Ints perm(b[x].rank());
    if (node.integer(flag) == 0 || perm.size() < 2) return x;
    std::iota(perm.begin(), perm.end(), 0);
    std::swap(perm.back(), perm[perm.size() - 2]);
    return b.emit("Transpose", {x}, {{"perm", perm}});
  };
  const float alpha = node.get<float>("alpha");
  const float beta = node.input(2) == kOmitted ? 0 : node.get<float>("beta");
  const Term product(b, b.emit("MatMul", {operand(0, "transA"), operand(1, "transB")}));
  Term y = product.holding(alpha).holding(beta) * alpha;
  if (beta != 0) y = y + Term(b, node.inputs[2]).cast(y.type()) * beta;
  y.give(node.output());
}

}  // namespace

Dims multiplied_shape(Inference& op) {
  const Dims& a = op.shape(0);
  const Dims& b = op.shape(1);
  op.check(!a.empty() && !b.empty(), "an operand must not be a scalar");
  const auto batch = [](const Dims& x) {
    return Dims(x.begin(), x.end() - std::min<ptrdiff_t>(std::ssize(x), 2));
  };
  op.require_equal(a.back(), b[b.size() == 1 ? 0 : b.size() - 2], kInnerSizes);
  Dims shape = op.broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

std::vector<Op> matrix_ops() {
  return {
      {.name = "MatMul", .inputs = {2, 2}, .infer = infer_matmul},
      {.name = "Gemm",
       .since = 29,
       .inputs = {2, 3},
       .attributes =
           {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", int64_t{0}}, {"transB", int64_t{0}}},
       .infer = infer_gemm,
       .decompose = decompose_gemm},
  };
}

}  // namespace yoke
