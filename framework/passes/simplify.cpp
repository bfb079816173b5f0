// The order of the passes.

#include "passes/passes.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace yoke {

void prepare(Graph& graph, const Calculator& calculator) {
  rewrite(graph, {leave_transpose_to_packing});
  fold(graph, calculator);
}

void simplify(Graph& graph, const Calculator& calculator) {
  fold(graph, calculator);
  merge_redundant(graph);
  normalize_quantized(graph, calculator);
  rewrite(graph, {raise_batched_transpose, fold_batch_norm, raise_gelu, raise_hard_gate,
                  raise_swish, raise_layer_norm, raise_layer_norm_bias, raise_softmax,
                  unwrap_softmax, raise_attention});
  rewrite(graph, {merge_reshapes, merge_transposes});
  merge_redundant(graph);
  if (rewrite(graph, {raise_shared_heads})) merge_redundant(graph);  // layers share their masks
  rewrite(graph, {raise_attention_heads});
}

}  // namespace yoke
