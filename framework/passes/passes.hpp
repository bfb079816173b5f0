// The device-neutral passes, each a function that changes a graph and keeps its results.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace yoke {

// Runs graphs of constants. The runtime lends the host's own plugin, so no kernel is written twice.
struct Calculator {
  std::function<std::vector<bool>(const Graph&)> accepts;  // for each node
  std::function<std::vector<Tensor>(Graph)> run;  // throws InputError if the values are at fault
};

// Computes what can be known before a run: constants, shapes, and shape arithmetic, whose nodes it
// removes.
void fold(Graph& graph, const Calculator& calculator);

// Removes nodes that change nothing, and merges those that compute the same.
void merge_redundant(Graph& graph);

// What is done to a whole graph before it is cut into stages.
void prepare(Graph& graph, const Calculator& calculator);

// The rewrites of one stage, in which every shape is known.
void simplify(Graph& graph, const Calculator& calculator);

// Whether a device that refuses the node can be offered something else: the same in a wider type,
// between casts, or else a composite's parts.
bool has_parts(const Graph& graph, const Node& node);

// Replaces each chosen node that has parts by them. Returns whether there was one.
bool decompose(Graph& graph, const std::function<bool(const Node&)>& chosen);

// Gives each reader of a DequantizeLinear one of its own, so that no two quantized operators are
// tied to one device.
void unshare_dequantize(Graph& graph);

class Site;
bool merge_reshapes(Site& site);
bool merge_transposes(Site& site);
bool raise_batched_transpose(Site& site);
bool leave_transpose_to_packing(Site& site);
bool fold_batch_norm(Site& site);
bool raise_gelu(Site& site);
bool raise_hard_gate(Site& site);
bool raise_swish(Site& site);
bool raise_layer_norm(Site& site);
bool raise_layer_norm_bias(Site& site);
bool raise_softmax(Site& site);
bool unwrap_softmax(Site& site);
bool raise_attention(Site& site);
bool raise_attention_heads(Site& site);
bool raise_shared_heads(Site& site);

}  // namespace yoke
