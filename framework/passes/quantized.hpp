// The rewrites of quantized models.
#pragma once

#include "passes/passes.hpp"

namespace yoke {

// Brings a stage to the form in which devices look for quantized work: products that read
// DequantizeLinear results, whose weights are that node's own constant inputs.
void normalize_quantized(Graph& graph, const Calculator& calculator);

// The DequantizeLinear of constants that gives `value`; else null.
const Node* weights_behind(const Site& site, ValueId value);

}  // namespace yoke
