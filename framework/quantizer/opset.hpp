// Rewrites a document's nodes for a later opset, which quantization needs.
#pragma once

#include "model/fresh_names.hpp"
#include "quantizer/float_model.hpp"

namespace yoke {

// To an opset up to 21. `model` tells of the main graph's values.
// Throws ModelError for a node that the later opset cannot express.
void raise_opset(OnnxProto& proto, int opset, const FloatModel& model, FreshNames& fresh);

}  // namespace yoke
