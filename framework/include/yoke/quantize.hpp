// Turns a float32 model into standard QDQ ONNX, and measures what that costs.
#pragma once

#include <yoke/calibration.hpp>

namespace yoke {

struct QuantizeOptions {
  // Nodes to leave in float, by name, glob or op:Type. One that matches nothing is a ConfigError.
  std::vector<std::string> exact;
  bool signed_activations = false;  // int8 rather than uint8; the ranges are the same
  // Also quantizes the results of matrix products, and of all that can follow in codes. An NPU
  // takes no node whose result is a float.
  bool all_results = false;
  // Where a matrix product's input has a few large channels, a Mul damps them before the rounding.
  bool smooth = true;
};

struct WeightOptions {
  std::vector<std::string> exact;  // as above
  int bits = 4;                    // or 8
  int block = 32;                  // the weights that share a scale: a power of 2, from 16
};

// The Conv, Gemm and MatMul nodes whose weights and inputs `quantize` would turn into codes, in the
// order in which they run. They keep their names in the result.
std::vector<NodeInfo> quantizable_nodes(const Model& model, const QuantizeOptions& options = {});

// The result has the model's inputs and outputs, and reads the model's files until it is saved.
// Throws ModelError if there is nothing to quantize, and InputError for another model's
// calibration.
Model quantize(const Model& model, const Calibration& calibration,
               const QuantizeOptions& options = {});

// Only the weights of Gemm and MatMul nodes, which needs no samples.
Model quantize_weights(const Model& model, const WeightOptions& options = {});

// The Conv, Gemm and MatMul nodes of the main graph whose weights are codes.
std::vector<NodeInfo> quantized_nodes(const Model& model);

// The model's own file and those of its weights, none of which a result should replace.
std::vector<std::filesystem::path> source_files(const Model& model);

// Of one output, over the samples: the relative L2 error of floats, or else the share of elements
// that differ.
struct OutputError {
  std::string name;
  double mean = 0, worst = 0;
};

// How far `changed` is from `original`, for each output that is a tensor. Both run as `calibrate`
// would run them.
std::vector<OutputError> measure_error(const Model& original, const Model& changed,
                                       const Samples& samples, const Options& options = {},
                                       const Progress& progress = {});

}  // namespace yoke
