// The families of operators. Each has a file that ends in its table.
#pragma once

#include "ops/op.hpp"

namespace yoke {

std::vector<Op> activation_ops();
std::vector<Op> attention_ops();
std::vector<Op> channel_norm_ops();
std::vector<Op> constant_ops();
std::vector<Op> container_ops();
std::vector<Op> control_flow_ops();
std::vector<Op> conv_transpose_ops();
std::vector<Op> einsum_ops();
std::vector<Op> elementwise_ops();
std::vector<Op> expert_ops();
std::vector<Op> indexing_ops();
std::vector<Op> linear_attention_ops();
std::vector<Op> mask_ops();
std::vector<Op> matrix_ops();
std::vector<Op> microsoft_attention_ops();
std::vector<Op> microsoft_fused_ops();
std::vector<Op> ml_feature_ops();
std::vector<Op> ml_linear_ops();
std::vector<Op> ml_tree_ops();
std::vector<Op> normalization_ops();
std::vector<Op> packing_ops();
std::vector<Op> padding_ops();
std::vector<Op> quantization_ops();
std::vector<Op> quantized_gather_ops();
std::vector<Op> quantized_microsoft_ops();
std::vector<Op> quantized_product_ops();
std::vector<Op> quantized_weight_ops();
std::vector<Op> random_ops();
std::vector<Op> rearrangement_ops();
std::vector<Op> rectifier_ops();
std::vector<Op> recurrent_ops();
std::vector<Op> reduction_ops();
std::vector<Op> resize_ops();
std::vector<Op> rotary_ops();
std::vector<Op> sampling_ops();
std::vector<Op> scatter_ops();
std::vector<Op> selection_ops();
std::vector<Op> shape_ops();
std::vector<Op> signal_ops();
std::vector<Op> text_ops();
std::vector<Op> training_ops();
std::vector<Op> window_ops();

}  // namespace yoke
