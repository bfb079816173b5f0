// Attention over sequences.
#include "cache.hpp"
#include "kernels/attention.hpp"

namespace yoke::cpu {
namespace {

void lower_attention(Builder& builder, const Node& node) {
  const Tensor q = builder.read(node.input(0)), k = read_cache(builder, node.input(1));
  const Tensor v = read_cache(builder, node.input(2)), mask = builder.read(node.input(3));
  const Tensor out = builder.write(node.output());
  const yoke_dim keys = builder.graph().in(node, 1).dims[k.dims.size() - 2];
  builder.emit({q, k, v, mask}, {out}, [=, &node](const Binding& at) -> Task {
    const int64_t heads = node.integer("heads");
    // The shape as [batch, heads, rows, depth].
    const auto by_head = [&](const Tensor& tensor) {
      const Shape s = at.shape(tensor);
      return heads == 0 ? s : Shape{s[0], heads, s[1], s[2] / heads};
    };
    const Shape queries = by_head(q), values = by_head(v);
    const Shape mask_strides = sdk::broadcast_strides(at.shape(mask), 4);
    const Attention attention{
        .batch = queries[0],
        .heads = queries[1],
        .queries = queries[2],
        .keys = at.size(keys),
        .depth = queries[3],
        .value_depth = values[3],
        .mask = {mask_strides[0], mask_strides[1], mask_strides[2]},
        .mask_step = mask_strides[3],
        .scale = node.real("scale"),
        .heads_last = heads > 0,
        .nan_to_zero = node.integer("nan_to_zero") != 0,
    };
    const Tensor workspace = at.workspace(attention.workspace_floats(at.cpu, at.threads));
    const int64_t floats = attention.batch * attention.heads * attention.keys *
                           (attention.depth + attention.value_depth);
    return [=, key_rows = by_head(k)[2], value_rows = values[2]](const Frame& f) {
      attention.run(f.cpu, f.team,
                    {f.data(q), f.data(k), f.data(v), f.data(mask), f.data(out),
                     f.room(k, key_rows), f.room(v, value_rows), f.bypasses(floats)},
                    f.data(workspace));
    };
  });
}

constexpr Operator kOperators[] = {
    {"yoke.Append", any_type, lower_append},
    {"yoke.Attention", float32_only, lower_attention},
};

}  // namespace

Operators sequence_operators() { return kOperators; }

}  // namespace yoke::cpu
