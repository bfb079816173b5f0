// Rewrites a document's nodes for a later opset, which quantization needs.
#pragma once

#include "quantizer/float_model.hpp"

namespace yoke {

// To an opset up to 21. `model` tells of the main graph's values, and `fresh` gives unused names.
// Throws ModelError for a node that the later opset cannot express.
void raise_opset(OnnxProto& proto, int opset, const FloatModel& model,
                 const std::function<std::string(const std::string&)>& fresh);

}  // namespace yoke
