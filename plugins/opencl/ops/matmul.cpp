// MatMul and Gemm.
#include "ops/matmul.hpp"

#include "indexing.hpp"
#include "layers.hpp"
#include "ops/attention.hpp"
#include "ops/linear.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// How the view moves along each axis of a result of rank `rank`, but for the last.
Shape leading_strides(const MatrixView& view, size_t rank) {
  Shape strides(rank - view.shape.size(), 0);
  for (size_t axis = 0; axis + 1 < view.shape.size(); ++axis) {
    strides.push_back(view.shape[axis] == 1 ? 0 : view.strides[axis]);
  }
  return strides;
}

// What a Gemm adds to a product.
void scale_and_add(Epilogue& epilogue, const Node& node) {
  if (node.op != "Gemm") return;
  const float alpha = node.real("alpha");
  const float beta = node.input(2) >= 0 ? node.real("beta") : 0;
  if (alpha != 1) epilogue.apply("{0} * {1}", {epilogue.parameter(alpha)});
  if (beta == 1) {
    epilogue.apply("{0} + {1}", {epilogue.load(node.input(2))});
  } else if (beta != 0) {
    epilogue.apply("{0} + {1} * {2}", {epilogue.parameter(beta), epilogue.load(node.input(2))});
  }
}

// As if all the rows shared one right operand.
ProductSize size_of(const Shape& a, bool transpose_a, const Shape& y) {
  const int64_t columns = y.empty() ? 1 : y.back();
  return {1, sdk::element_count(y) / std::max<int64_t>(columns, 1), columns,
          a.rbegin()[transpose_a ? 1 : 0]};
}

LikelySize likely_size(const Graph& graph, const Node& node) {
  return {size_of(likely_shape(graph, node.input(0)), is_transposed(graph, node, 0),
                  likely_shape(graph, node.output())),
          shape_varies(graph, node.output())};
}

Step lower_linear(Builder& builder, const Node& node) {
  const sdk::Value& result = builder.graph().out(node);
  const yoke_type type = builder.factor_type(node);
  const Stored x = builder.forms().read_rows(node.input(0), {.type = type});
  const Forms::Packed weights = builder.forms().pack({node.input(1)}, type, by_column, node);
  BlockEpilogue epilogue(builder, node, result.rank() - 1, result.rank(),
                         is_whole_blocks(result.dims.back()));
  scale_and_add(epilogue, node);
  const Writer writer = epilogue.finish();
  const LinearKernel kernel(builder, {x.form.type, type}, writer,
                            likely_size(builder.graph(), node));
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape({node.output()});
    kernel.launch(binder, x.tensor, weights(binder),
                  size_of(binder.shape({node.input(0)}), false, shape), 1, writer, shape);
  };
}

// A vector on the left is one row, and on the right one column. The result lacks that axis.
Step lower_strided(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const int rank = graph.out(node).rank();
  const bool transpose_a = is_transposed(graph, node, 0),
             transpose_b = is_transposed(graph, node, 1);
  Epilogue epilogue(builder, node, graph.in(node, 1).rank() > 1 ? rank - 1 : rank, rank);
  scale_and_add(epilogue, node);
  const Tensor a = builder.input(node, 0);
  const Tensor b = builder.input(node, 1);
  const Tensor y = epilogue.absorb_readers();
  const MatMulKernel kernel(builder, epilogue.expression(), likely_size(graph, node));
  return [=](Binder& binder) {
    Shape left = binder.shape(a);
    Shape right = binder.shape(b);
    Shape result = binder.shape(y);
    if (right.size() == 1) {
      right.push_back(1);
      result.push_back(1);
    }
    if (left.size() == 1) {
      left.insert(left.begin(), 1);
      result.insert(result.end() - 1, 1);
    }
    const auto view = [](Tensor tensor, const Shape& shape, bool transpose) {
      const MatrixView dense = MatrixView::dense(tensor, shape);
      return transpose ? dense.transposed() : dense;
    };
    kernel.launch(binder, view(a, left, transpose_a), view(b, right, transpose_b),
                  MatrixView::dense(y, result));
  };
}

Step lower_product(Builder& builder, const Node& node) {
  if (const Node* end = end_of_joint_projection(builder.graph(), node)) {
    builder.absorb(*end);
    return {};
  }
  return (is_linear(builder.graph(), node) ? lower_linear : lower_strided)(builder, node);
}

}  // namespace

MatrixView MatrixView::dense(Tensor tensor, const Shape& shape) {
  return {tensor, shape, sdk::dense_strides(shape)};
}

MatrixView MatrixView::transposed() const {
  MatrixView view = *this;
  std::swap(view.shape.rbegin()[0], view.shape.rbegin()[1]);
  std::swap(view.strides.rbegin()[0], view.strides.rbegin()[1]);
  return view;
}

MatMulKernel::MatMulKernel(Builder& builder, const Expression& epilogue, const LikelySize& likely)
    : writer_{.result = {.index = Writer::Port::plain}, .expression = epilogue},
      kernel_(builder, Source{"matmul"}.add(sources::matmul), {}, writer_, likely) {}

void MatMulKernel::launch(Binder& binder, const MatrixView& a, const MatrixView& b,
                          const MatrixView& y) const {
  // Rows are one more batch axis, along which b stands still. Merging the axes then folds a batch
  // that shares one b into the rows, where it fills tiles.
  const size_t rank = y.shape.size();
  Shape batch = axes_of(y.shape, 0, rank - 1);
  std::vector strides{leading_strides(a, rank), leading_strides(b, rank), leading_strides(y, rank)};
  strides[1].back() = 0;
  sdk::merge_axes(batch, strides);
  if (strides[1].back() != 0) {  // a single row, which merging dropped
    batch.push_back(1);
    for (Shape& operand : strides) operand.push_back(0);
  }
  const int64_t rows = batch.back();
  batch.pop_back();

  const auto matrices = [&](const Shape& leading, int64_t row_stride, const MatrixView& view) {
    return Matrices{.batch = make_walk({batch, axes_of(leading, 0, batch.size())}),
                    .row_stride = to_index(row_stride),
                    .column_stride = to_index(view.strides.back())};
  };
  const MatMul problem{.a = matrices(strides[0], strides[0].back(), a),
                       .b = matrices(strides[1], b.strides.rbegin()[1], b),
                       .y = matrices(strides[2], strides[2].back(), y)};
  Writer writer = writer_;
  writer.result.tensor = y.tensor;
  const ProductSize size{sdk::element_count(batch), rows, y.shape.back(), a.shape.back()};
  kernel_.launch(binder, size, [&](Launch& launch) {
    writer.pass(binder, launch.pass(problem, a.tensor, b.tensor), binder.shape(y.tensor));
  });
}

std::vector<Operator> matmul_operators() {
  return {{"Gemm", unless_float32, lower_product}, {"MatMul", unless_float32, lower_product}};
}

}  // namespace yoke::opencl
