// Conv over three axes, by a direct kernel.
#include "indexing.hpp"
#include "ops/epilogue.hpp"
#include "ops/operators.hpp"
#include "sources.hpp"

namespace yoke::opencl {
namespace {

constexpr int kFiltersPerItem = 8;

Step lower_conv(Builder& builder, const Node& node) {
  Epilogue epilogue(builder, node, 1, 2);
  epilogue.add_bias(node);
  const Tensor y = epilogue.absorb_readers();
  const Expression expression = epilogue.expression();
  const Kernel* kernel = builder.kernel(Source{"convolve_volume"}
                                            .define("FILTERS", kFiltersPerItem)
                                            .add(expression.code())
                                            .add(sources::volume));
  const Tensor x = builder.input(node, 0);
  const Tensor weights = builder.input(node, 1);
  const int64_t groups = node.integer("group");
  return [=, &node](Binder& binder) {
    const Shape shape = binder.shape(y);
    const int filters = to_index(shape[1] / groups);
    const int64_t blocks = divide_up(filters, kFiltersPerItem);
    Launch& launch = binder.launch_items(kernel, {shape[0], groups, blocks, count_of(shape, 2, 5)});
    launch.pass(make_volume(binder.graph(), node, binder.symbols()), make_divisor(blocks),
                make_divisor(groups), to_index(binder.shape(weights)[1]), filters, weights, x, y);
    expression.pass(binder, launch, shape);
  };
}

}  // namespace

std::vector<Operator> volume_operators() { return {{"Conv", unless_float32_volumes, lower_conv}}; }

}  // namespace yoke::opencl
