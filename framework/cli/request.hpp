// What the command line asks for, and the deployment that it stands for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include <yoke/model.hpp>
#include <yoke/options.hpp>

namespace yoke::cli {

// As typed. Each replaces the key of the same name in a deployment file.
struct OptionFlags {
  std::optional<std::string> goal, precision, strategy, threads, queue, cache;
  std::vector<std::string> devices, exact, placement, shapes, memory, plugins, preprocess;
};

struct QuantizeFlags {
  std::optional<std::string> samples, calibration, save_calibration, method;
  std::optional<double> percentile;
  bool every_value = false, signed_activations = false, all_results = false, smooth = true;
  bool weights_only = false;
  int bits = 4, block = 32;
};

struct ClassifyFlags {
  std::optional<std::string> labels;
  int top = 1;
  bool softmax = false;
};

struct Request {
  std::string target;  // a model or a deployment file
  OptionFlags flags;
  QuantizeFlags quantize;
  ClassifyFlags classify;
  bool json = false;
  bool verbose = false;
  bool clear = false;
  bool every_node = false;
  bool every_value = false;
  bool ranges = false;
  std::vector<std::string> inputs;
  std::optional<std::string> output, trace, samples;
  uint32_t seed = 0;
  std::optional<double> tolerance;
  int warmup = 3;
  std::optional<int> runs;
  double seconds = 2;
  std::optional<int> concurrency;
  bool compare = true;
};

// The target's model and options, with the flags applied. Throws ConfigError.
Deployment deploy(const Request& request);
// The deployment's model. Throws ConfigError if it names none.
const std::filesystem::path& model_path(const Deployment& deployment, const Request& request);
// The model with the option `preprocess` moved into it, so that its inputs are those of a run.
Model load_model(Deployment& deployment, const Request& request);

}  // namespace yoke::cli
