// Why a model cannot be quantized. Those that expect something throw ModelError.
#pragma once

#include "quantizer/float_model.hpp"

namespace yoke {

// Null unless the model is quantized already.
const NodeInfo* first_quantized(const Model& model);
void expect_floats(const Model& model);

// Given how many products of these `kinds` were found, says what is beyond reach: in a warning or,
// if that is all there is, in an error.
void expect_products(const FloatModel& model, size_t found, std::string_view kinds);

void expect_finite(const Tensor& rows, const OnnxNode& node);

}  // namespace yoke
