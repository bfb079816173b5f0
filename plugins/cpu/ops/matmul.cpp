// MatMul and Gemm.
#include "broadcast.hpp"
#include "coding.hpp"
#include "factors.hpp"
#include "fusion.hpp"
#include "kernels/plain_product.hpp"

namespace yoke::cpu {
namespace {

// The leading axes of b make groups; a vector is one column.
Packing packing_of(const Shape& b, bool transposed, Panels panels = {}) {
  if (b.size() == 1) return {1, b[0], 1};
  const size_t last = b.size() - 1;
  const int64_t groups = count_axes(b, 0, last - 1);
  return {.groups = groups,
          .depth = b[transposed ? last : last - 1],
          .columns = b[transposed ? last - 1 : last],
          .transposed = transposed,
          .panels = panels};
}

// Which matrix of a and which of b make each matrix of the result.
std::vector<std::array<int64_t, 2>> pair_matrices(Shape a, Shape b) {
  a.resize(std::max<size_t>(a.size(), 2) - 2);
  b.resize(b.size() - 2);
  const size_t rank = std::max(a.size(), b.size());
  const Shape a_strides = sdk::broadcast_strides(a, rank);
  const Shape b_strides = sdk::broadcast_strides(b, rank);
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  std::vector<std::array<int64_t, 2>> pairs{{0, 0}};
  for (size_t axis = rank; axis-- > 0;) {
    const int64_t size = a[axis] == 1 ? b[axis] : a[axis], inner = std::ssize(pairs);
    pairs.resize(size * inner);
    for (int64_t i = inner; i < size * inner; ++i) {
      pairs[i] = {pairs[i - inner][0] + a_strides[axis], pairs[i - inner][1] + b_strides[axis]};
    }
  }
  return pairs;
}

struct Batch {
  int64_t rows;  // of each product
  std::vector<std::array<int64_t, 2>> pairs;
};

Batch batch_of(const Shape& a, const Shape& b, const Packing& packing) {
  // With one b for all, a is one tall matrix.
  if (packing.groups == 1) return {count_axes(a, 0, a.size() - 1), {{0, 0}}};
  return {a.size() == 1 ? 1 : a[a.size() - 2], pair_matrices(a, b)};
}

struct Factors {
  Left a;
  Tensor b;
  bool transposed;
  Panels panels;

  Factors(Builder& builder, const Node& node)
      : transposed(node.op == "Gemm" && node.integer("transB") != 0),
        panels(panels_of(builder.cpu(), builder.graph(), node)) {
    a = Left::read(builder, node, panels.form, Layout::plain);
    if (format_of(a.data) != panels.left()) {
      Tensor& copy = builder.narrow_copy(node.input(0));
      if (!copy) {
        copy = builder.temporary(YOKE_BFLOAT16, {a.data.dims.begin(), a.data.dims.end()});
        emit_conversion(builder, builder.cpu().simd.encode, {Format::bf16}, a.data, copy);
      }
      a.data = copy;
    }
    b = builder.packed(node.input(1), [turned = transposed, form = panels](const Shape& shape) {
      return packing_of(shape, turned, form);
    });
  }
};

void emit_product(Builder& builder, const Node& node, const Factors& factors, const Tail& tail) {
  const Value& b_value = builder.graph().in(node, 1);
  const Left& a = factors.a;
  // Attention shares out the heads of a single sequence, which are columns here.
  const bool has_heads = tail.reader != nullptr && tail.reader->op == "yoke.Attention";
  const auto bind = [=, &b_value](const Binding& at) -> Task {
    const Shape a_shape = at.shape(a.data), b_shape = at.shape(b_value.dims);
    const Packing packing = packing_of(b_shape, factors.transposed, factors.panels);
    const int64_t depth = packing.left_words(), columns = packing.columns;
    const int64_t stride = tail.bind(at);
    const Batch batch = batch_of(a_shape, b_shape, packing);
    return [=, b = factors.b, by_columns = has_heads && a_shape[0] == 1, rows = batch.rows,
            pairs = batch.pairs](const Frame& f) {
      Product first{.a = {f.data(a.data), depth, depth},
                    .b = f.data(b),
                    .rows = rows,
                    .columns = columns,
                    .epilogue = tail.epilogue(f, f.data(tail.out), columns, stride),
                    .panels = packing.panels,
                    .offsets = a.offsets(f),
                    .is_read_by_columns = by_columns};
      first.bypasses = rows == 1 && f.bypasses(std::ssize(pairs) * first.b_words());
      multiply(f.cpu, f.team, first, std::ssize(pairs), [&](int64_t i, Product& p) {
        p.a.data += pairs[i][0] * rows * depth;
        p.b += pairs[i][1] * packing.group_floats(f.cpu.simd);
        p.epilogue = p.epilogue.from(i * rows, 0);
      });
    };
  };
  builder.emit(tail.reads(a, factors.b), {tail.out}, bind);
}

template <class T>
Task bind_plain(const Binding& at, const Tensor& a, const Tensor& b, const Tensor& out) {
  static constexpr int64_t kBlock = 128;  // rows and columns of a thread's piece
  const Shape a_shape = at.shape(a), b_shape = at.shape(b);
  const Packing packing = packing_of(b_shape, false);
  const int64_t depth = packing.depth, columns = packing.columns;
  const Batch batch = batch_of(a_shape, b_shape, packing);
  const int64_t rows = batch.rows, bands = divide_up(rows, kBlock);
  const int64_t strips = divide_up(columns, kBlock), count = std::ssize(batch.pairs);
  return [=](const Frame& f) {
    const int threads = f.team.threads_for(count * rows * columns * depth);
    f.team.run(threads, count * bands * strips, [&](int64_t piece, int) {
      const int64_t i = piece / (bands * strips);
      const int64_t top = piece / strips % bands * kBlock, left = piece % strips * kBlock;
      const PlainProduct<T> product{f.data<T>(a) + batch.pairs[i][0] * rows * depth,
                                    depth,
                                    {f.data<T>(b) + batch.pairs[i][1] * depth * columns, columns},
                                    f.data<T>(out) + i * rows * columns,
                                    columns,
                                    depth};
      product.run({top, std::min(top + kBlock, rows)}, {left, std::min(left + kBlock, columns)});
    });
  };
}

auto plain_binder(yoke_type type) -> decltype(&bind_plain<double>) {
  if (type == YOKE_FLOAT64) return bind_plain<double>;
  if (type == YOKE_INT32 || type == YOKE_UINT32) return bind_plain<uint32_t>;
  return type == YOKE_INT64 || type == YOKE_UINT64 ? bind_plain<uint64_t> : nullptr;
}

std::string check_matmul(const Graph& graph, const Node& node) {
  return plain_binder(graph.in(node, 0).type) != nullptr ? "" : float32_only(graph, node);
}

// A product with a vector has no columns.
std::optional<Head> matmul_head(const Graph& graph, const Node& node) {
  if (graph.in(node, 0).type != YOKE_FLOAT32 || graph.in(node, 1).rank() == 1) return {};
  return Head{Layout::plain};
}

void lower_matmul(Builder& builder, const Node& node) {
  if (const auto bind = plain_binder(builder.graph().in(node, 0).type)) {
    const Tensor a = builder.read(node.input(0)), b = builder.read(node.input(1));
    const Tensor out = builder.write(node.output());
    return builder.emit({a, b}, {out}, [=](const Binding& at) { return bind(at, a, b, out); });
  }
  const Factors factors(builder, node);
  const Tail tail = matmul_head(builder.graph(), node)
                        ? fuse_tail(builder, node)
                        : Tail{.out = builder.write(node.output()), .out_stride = {-1, 1}};
  emit_product(builder, node, factors, tail);
}

bool is_row_of(const Dims& dims, const yoke_dim& columns) {
  return !dims.empty() && dims.back() == columns &&
         std::all_of(dims.begin(), dims.end() - 1, is_one);
}

int addend_of(const Node& gemm) { return gemm.real("beta") == 0 ? -1 : gemm.input(2); }

std::optional<Head> gemm_head(const Graph& graph, const Node& node) {
  const int c = addend_of(node);
  const bool is_bias = c < 0 || (node.real("beta") == 1 &&
                                 is_row_of(graph.values[c].dims, graph.out(node).dims.back()));
  if (node.real("alpha") != 1 || !is_bias) return {};
  return Head{Layout::plain, c};
}

void lower_gemm(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  Factors factors(builder, node);
  if (const int rank = graph.in(node, 0).rank(); node.integer("transA") != 0 && rank > 1) {
    Shape order = axis_order(rank, Layout::plain);
    std::swap(order[rank - 2], order[rank - 1]);
    factors.a.data = builder.permuted(factors.a.data, order);
  }
  if (gemm_head(graph, node)) return emit_product(builder, node, factors, fuse_tail(builder, node));
  const int c = addend_of(node);
  const Tensor out = builder.write(node.output());
  emit_product(builder, node, factors, {.out = out, .out_stride = out.dims.back()});
  const Tensor addend = c < 0 ? builder.constant({0}) : builder.read(c);
  emit_map(builder, builder.cpu().simd.find("Axpby"), {{out, addend}, out},
           {node.real("alpha"), c < 0 ? 0 : node.real("beta")});
}

constexpr Operator kOperators[] = {
    {"Gemm", float32_only, lower_gemm, gemm_head},
    {"MatMul", check_matmul, lower_matmul, matmul_head},
};

}  // namespace

Operators matmul_operators() { return kOperators; }

}  // namespace yoke::cpu
