// Finds the fastest plan by measuring, and fixes it in a deployment file.
#pragma once

#include <functional>
#include <yoke/model.hpp>
#include <yoke/options.hpp>
#include <yoke/samples.hpp>

namespace yoke {

struct Tuning {
  struct Trial {
    std::string name;  // "cpu alone", "predicted", "from measured times"
    std::optional<double> predicted_us;
    double measured_us = 0;  // the median run
  };
  std::vector<Trial> trials;
  size_t best = 0;
  Options options;  // the given ones, with the best trial's device pinned for every node
};

// Times each node on each device with those inputs, plans again from the measured times, and runs
// the plans against each other. `progress` hears the name of each trial as it starts.
Tuning tune(const Model& model, const Options& options, const Tensors& inputs,
            const std::function<void(const std::string&)>& progress = {});

// An error is the worst relative_error (see verify.hpp) of any output on any sample, against the
// exact trial. So it is infinite if an integer, a boolean, a string or a shape differs.
struct PrecisionTuning {
  struct Trial {
    std::string name;  // "exact", "bf16", "int8", "int8 + bf16"
    std::vector<std::string> devices;
    std::vector<std::string> exact;        // the nodes that it keeps in the model's own types
    std::vector<std::string> unquantized;  // those that it keeps in 16 bits rather than 8
    double measured_us = 0;                // the median run
    double speed = 1;                      // against the exact trial
    double error = 0;                      // on the samples of the search
    size_t samples = 0;                    // how many of those it was run on
    bool on_frontier = false;              // no other is both faster and as close
  };
  std::vector<Trial> trials;  // the exact one first
  size_t best = 0;
  size_t probes = 0;  // the further mixes that were run to find the harmful nodes

  size_t search_samples = 0;  // these include any held-out ones that made the search back off
  size_t held_out_samples = 0;
  std::optional<double> held_out_error;  // of the best trial; none if no sample was left
  std::vector<std::string> notes;        // of types that were passed over, and of backing off

  // These repeat the best trial. The quantized model has the option `preprocess` in it.
  Options options;
  std::optional<Model> quantized;

  // Writes a deployment file that names `model` or, if there is one, the quantized model, which
  // goes to quantized_path(file). See check_destination.
  void save(const std::filesystem::path& file,
            const std::optional<std::filesystem::path>& model) const;
};

// Finds the fastest mix of precisions and devices whose error is at most `tolerance`, on two thirds
// of the samples, and verifies it on the others. It sets `precision` itself, and adds to `exact`.
// Throws ConfigError for a bad tolerance, and InputError for too few samples or a bad one.
PrecisionTuning tune(const Model& model, const Options& options, const Samples& samples,
                     double tolerance, const Progress& progress = {});

// "deploy.int8.onnx" for "deploy.yaml".
std::filesystem::path quantized_path(const std::filesystem::path& deployment);

// Call it before long work. Throws InputError if `result` has no folder, or would replace a file of
// the model or one of `also_read`. With `may_quantize` it is a deployment file, and the same holds
// of its quantized model, which may replace only what an earlier tuning to that file wrote.
void check_destination(const std::filesystem::path& result, const Model& model,
                       std::vector<std::filesystem::path> also_read, bool may_quantize);

}  // namespace yoke
