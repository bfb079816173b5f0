// Which operators a model needs once its own functions are expanded, and how a call is bound.
#pragma once

#include "formats/onnx_proto.hpp"

namespace yoke {

// The model's function that the node calls, or nullptr.
const OnnxFunction* function_called(const OnnxProto& proto, const OnnxNode& node);

// Throws ModelError with every unknown operator that the nodes reach, or for an opset that yoke
// lacks, or for functions that are recursive or expand past the limits.
void check_operators(const OnnxProto& proto, std::span<const OnnxNode> nodes);

// A node of `function` with the attributes of `call` in place of its references.
OnnxNode bind_attributes(OnnxNode node, const OnnxFunction& function, const OnnxNode& call);

}  // namespace yoke
