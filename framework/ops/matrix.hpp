// The rule that matrix products share.
#pragma once

#include "ops/inference.hpp"

namespace yoke {

// The shape of the product of the first two inputs, as MatMul has it.
Dims multiplied_shape(Inference& op);

}  // namespace yoke
