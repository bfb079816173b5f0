// The ranges that a model's values take on typical inputs.
#pragma once

#include <yoke/options.hpp>
#include <yoke/samples.hpp>

namespace yoke {

// How the range that codes will span is chosen. What lies outside it is clipped.
enum class RangeMethod {
  minmax,      // all that was seen
  percentile,  // all but the rarest elements at each end
};

std::string_view to_string(RangeMethod method);
RangeMethod range_method(std::string_view name);  // throws ConfigError

struct CalibrationOptions {
  RangeMethod method = RangeMethod::minmax;
  double percentile = 99.999;  // over 50, and at most 100
  // Every float32 value of the main graph, and not only those that may be quantized.
  bool every_value = false;
  // The bytes of values that may be held at once; if there are more, the samples are run several
  // times. With 0, the size of the model's weights or 512 MiB, whichever is larger.
  uint64_t value_bytes = 0;
  // The runs are exact, and on the host's device: only threads, cache, plugins and preprocess
  // count.
  Options session;
};

// Of one value, over all samples.
struct Statistics {
  float min = 0, max = 0;   // of its finite elements
  float low = 0, high = 0;  // the chosen range
  bool finite = true;       // whether all its elements were
  // If a product reads it: the mean and the largest magnitude of each channel along `axis`.
  int axis = 0;
  std::vector<float> means, peaks;

  bool operator==(const Statistics&) const = default;
};

struct Calibration {
  std::map<std::string, Statistics> values;  // by name
  std::string model;  // a digest of the nodes and weights that it is for; if empty, it suits any
  RangeMethod method = RangeMethod::minmax;
  size_t samples = 0;

  // The ranges that a model in QDQ form has for its values, whichever tool quantized it.
  static Calibration of(const Model& quantized);
  // Both throw InputError. Saving replaces the file in one step.
  static Calibration load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  bool operator==(const Calibration&) const = default;
};

// The result serves any QuantizeOptions. Throws InputError for a sample that is at fault.
Calibration calibrate(const Model& model, const Samples& samples,
                      const CalibrationOptions& options = {}, const Progress& progress = {});

}  // namespace yoke
