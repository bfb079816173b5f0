// The limit on a tensor's size, for a shape that is known only in part.
#pragma once

#include <yoke/data_type.hpp>

#include "tensor/dim.hpp"

namespace yoke {

// Whether the fixed sizes above 0 leave it within kMaxTensorBytes. So no product of them overflows.
bool is_within_limit(DataType type, const Dims& shape);

}  // namespace yoke
