// How work-items share rows, and the operators that normalise them.
#include "ops/rows.hpp"

#include <bit>

#include "ops/epilogue.hpp"
#include "ops/fusion.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

// A lane must have enough to do to pay for the barriers that it adds. They cost a CPU far more.
constexpr int kElementsPerCpuLane = 256;
constexpr int kHeldByGpuLane = 8;
constexpr int kLeastPerGpuLane = 2;
constexpr int kLeastPerCutLane = 16;  // to pay for a second launch
constexpr int kBusyItems = 1 << 16;   // work-items that hide a large GPU's latency
constexpr int kCoalescedItems = 16;   // neighbours whose floats fill a cache line

Step lower_softmax(Builder& builder, const Node& node) {
  const Expression prologue = Fusion::reading(builder, node, kRowArgumentBytes);
  const RowKernel kernel(builder, YOKE_FLOAT32,
                         Source{"softmax"}
                             .define("LOGARITHM", node.op == "LogSoftmax" ? 1 : 0)
                             .add(prologue.code())
                             .add(sources::softmax));
  const size_t axis = node.integer("axis");
  const Tensor y = builder.output(node);
  return [=](Binder& binder) {
    const Shape shape = binder.shape(y);
    prologue.pass(binder, kernel.launch(binder, shape, axis, axis + 1).pass(y), shape);
  };
}

std::string refuse_normalization(const Graph& graph, const Node& node) {
  if (node.output(1) >= 0 || node.output(2) >= 0) return "no kernel for Mean and InvStdDev";
  const yoke_type type = graph.out(node).type;
  return type == YOKE_FLOAT32 ? unless_float32(graph, node) : no_kernel_for(type);
}

// A residual sum has later readers too, so the kernel that normalises it also stores it.
bool should_keep_input(const Builder& builder, const Node& node) {
  const sdk::Value& x = builder.graph().in(node, 0);
  return builder.is_pending(node.input(0)) && x.readers.size() > 1 &&
         builder.graph().nodes[x.producer].op == "Add";
}

Step lower_normalization(Builder& builder, const Node& node) {
  const int axis = static_cast<int>(node.integer("axis"));
  const int rank = builder.graph().in(node, 0).rank();
  const float epsilon = node.real("epsilon");
  Epilogue epilogue(builder, node, axis, rank);
  epilogue.scale_and_shift(node);
  const Tensor y = epilogue.absorb_readers();
  const Expression expression = epilogue.expression();

  // The epilogue has asked for all that it reads, so none of that can wait for this kernel.
  const size_t used_bytes = kRowArgumentBytes + expression.argument_bytes();
  const bool keeps = should_keep_input(builder, node);
  const Expression prologue = keeps ? Fusion::computing(builder, node.input(0), used_bytes)
                                    : Fusion::reading(builder, node, used_bytes);
  const Tensor kept = keeps ? builder.store(node.input(0)) : y;
  const RowKernel kernel(builder, YOKE_FLOAT32,
                         Source{"normalize_rows"}
                             .define("CENTRES", node.op == "LayerNormalization" ? 1 : 0)
                             .define("KEEPS", keeps)
                             .add(prologue.code())
                             .add(expression.code())
                             .add(sources::normalize));
  return [=](Binder& binder) {
    const Shape shape = binder.shape(y);
    Launch& launch = kernel.launch(binder, shape, axis, rank).pass(epsilon, y, kept);
    prologue.pass(binder, launch, shape);
    expression.pass(binder, launch, shape);
  };
}

}  // namespace

RowKernel::RowKernel(Builder& builder, yoke_type type, const Source& source)
    : cpu_like_(builder.traits().cpu_like),
      kernel_(builder.kernel(Source{source.entry}
                                 .define("T", arithmetic_type(type))
                                 .define("HELD", cpu_like_ ? 1 : kHeldByGpuLane)
                                 .add(sources::geometry)
                                 .add(sources::rows)
                                 .add(source.text))) {}

// Where rows lie side by side, it is their neighbours that work-items must read together with.
int RowKernel::lanes_for(int count, int length, bool side_by_side) const {
  const auto up_to = [](int64_t wanted, int most) {
    return static_cast<int>(std::bit_ceil<unsigned>(std::clamp<int64_t>(wanted, 1, most)));
  };
  if (cpu_like_) return up_to(length / kElementsPerCpuLane, kernel_->group);
  const int neighbours = side_by_side ? up_to(count, kCoalescedItems) : 1;
  const int most = std::max(kernel_->group / neighbours, 1);
  int lanes = side_by_side ? 1 : up_to(divide_up(length, kHeldByGpuLane), most);
  while (lanes < most && int64_t{count} * lanes < kBusyItems &&
         2 * lanes * kLeastPerGpuLane <= length) {
    lanes *= 2;
  }
  return lanes;
}

Rows RowKernel::rows_of(const Shape& shape, const std::vector<bool>& along, bool may_cut) const {
  const Shape strides = sdk::dense_strides(shape);
  sdk::View starts, row;
  bool side_by_side = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    sdk::View& view = along[axis] ? row : starts;
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
    if (shape[axis] > 1) side_by_side = !along[axis];
  }
  const int count = count_of(starts.shape);
  const int length = count_of(row.shape);
  const int lanes = lanes_for(count, length, side_by_side);
  const int idle = kBusyItems / lanes / std::max(count, 1);
  const int pieces = may_cut ? std::max(std::min(idle, length / lanes / kLeastPerCutLane), 1) : 1;
  return {.count = make_divisor(count),
          .length = length,
          .pieces = pieces,
          .piece_length = to_index(divide_up(length, pieces)),
          .lanes = lanes,
          .pitch = side_by_side ? kernel_->group / lanes : 1,
          .start = make_walk(starts),
          .along = make_walk(row)};
}

Launch& RowKernel::launch(Binder& binder, const Rows& rows) const {
  const int64_t items = int64_t{rows.count.value} * rows.pieces * rows.lanes;
  return binder.launch_groups(kernel_, divide_up(items, kernel_->group)).pass(rows);
}

Launch& RowKernel::launch(Binder& binder, const Shape& shape, size_t begin, size_t end) const {
  std::vector<bool> along(shape.size());
  std::fill(along.begin() + begin, along.begin() + end, true);
  return launch(binder, rows_of(shape, along));
}

std::vector<Operator> row_operators() {
  return {
      {"LayerNormalization", refuse_normalization, lower_normalization},
      {"LogSoftmax", unless_float32, lower_softmax},
      {"RMSNormalization", refuse_normalization, lower_normalization},
      {"Softmax", unless_float32, lower_softmax},
  };
}

}  // namespace yoke::opencl
