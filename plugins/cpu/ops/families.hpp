// The families of operators. Each has a file that ends in its table.
#pragma once

#include "operators.hpp"

namespace yoke::cpu {

Operators cast_operators();
Operators coding_operators();
Operators cumulative_operators();
Operators elementwise_operators();
Operators forest_operators();
Operators gather_operators();
Operators matmul_operators();
Operators ml_operators();
Operators movement_operators();
Operators normalization_operators();
Operators packing_operators();
Operators padding_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators scatter_operators();
Operators selection_operators();
Operators sequence_operators();
Operators signal_operators();
Operators suppression_operators();
Operators text_operators();
Operators unfold_operators();
Operators window_operators();

}  // namespace yoke::cpu
