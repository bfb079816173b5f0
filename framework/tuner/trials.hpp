// Runs mixes of precisions against the exact model, for their error and their speed.
#pragma once

#include <deque>
#include <yoke/calibration.hpp>
#include <yoke/tune.hpp>

#include "runtime/engine.hpp"

namespace yoke {

struct Mix {
  enum class Codes : uint8_t {
    none,
    factors,     // products read int8
    everything,  // and write it, as an NPU needs
  };
  Precision precision = Precision::exact;  // of what is not quantized
  Codes codes = Codes::none;
  std::vector<std::string> exact, unquantized;
  // Indices of the devices, of which the first that accepts a node gets it. If there are none, the
  // placement is tuned.
  std::vector<size_t> order;

  std::string name() const;
  bool operator==(const Mix&) const = default;
};

struct Trial {
  // A node that may be narrowed. It stands for all that are merged with it.
  struct Product {
    std::string name, device;
    std::optional<std::string> computes_in;
    std::optional<double> predicted_us;
  };
  // Its time over the exact trial's: the median, and the ends of its 95% confidence interval.
  struct Pace {
    double low = 1, median = 1, high = 1;
  };

  Mix mix;
  Options options;  // that repeat it
  std::vector<std::string> devices;
  std::vector<Product> products;
  std::vector<double> errors;  // for the first of the search's samples
  Pace pace;
  bool is_idle = false;  // no device made use of its precision, so it was not timed

  double error() const;
};

class Trials {
 public:
  // It makes the exact trial. `model` has its preprocessing in it. Samples are named by index.
  Trials(Model model, Options options, Samples samples, std::vector<size_t> search,
         const Progress& progress);

  const std::deque<Trial>& all() const { return trials_; }
  const Trial& exact() const { return trials_.front(); }
  double exact_us() const;
  bool has_choice_of_devices() const { return has_choice_; }

  const std::vector<size_t>& search() const { return search_; }
  void add_to_search(std::span<const size_t> samples);

  // A mix that has been run before is run only on the samples that have since joined the search.
  const Trial& run(const Mix& mix);
  // The errors on those samples, up to the first that is above `limit`.
  std::vector<double> errors_of(const Trial& trial, std::span<const size_t> samples, double limit,
                                std::string_view step);
  // Untimed, and not recorded. With a choice of devices, the mix needs an order.
  std::vector<double> probe(const Mix& mix, std::span<const size_t> samples);

  // The devices by their share of those nodes in that trial. Empty if there is no choice.
  std::vector<size_t> order_in(const Trial& trial, const std::vector<std::string>& nodes) const;
  Model model_of(const Mix& mix);

 private:
  Options options_of(const Mix& mix) const;
  std::vector<Pin> tuned_pins(const Model& model, const Options& options, const std::string& name,
                              size_t* plans = nullptr) const;
  std::vector<double> errors_of(Engine& engine, std::span<const size_t> samples, double limit,
                                std::string_view step);
  Tensors expected(size_t sample, const Tensors& inputs);
  Trial::Pace pace_of(Engine& engine, const std::string& name);
  void report(std::string_view step, size_t done, size_t total) const;

  Model model_;
  Options options_;
  Samples samples_;
  std::vector<size_t> search_;
  const Progress& progress_;

  Tensors timed_inputs_;
  std::unique_ptr<Engine> exact_;
  std::vector<double> exact_times_;
  std::vector<DeviceChoice> devices_;
  bool has_choice_ = false;
  std::optional<Calibration> calibration_;
  std::map<size_t, Tensors> expected_;  // by sample, for as many as there is room
  size_t expected_bytes_ = 0;
  std::deque<Trial> trials_;
};

}  // namespace yoke
