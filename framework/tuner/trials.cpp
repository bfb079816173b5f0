// Runs mixes of precisions against the exact model. Each is run with the very options that would
// be saved, so the result is what was measured.
#include "tuner/trials.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <yoke/quantize.hpp>
#include <yoke/verify.hpp>

#include "runtime/comparison.hpp"
#include "runtime/sample_runs.hpp"
#include "tensor/containers.hpp"
#include "tuner/race.hpp"

namespace yoke {
namespace {

size_t bytes_in(const Tensors& tensors) {
  size_t bytes = 0;
  for (const NamedTensor& item : tensors) {
    Datum value = item.value;
    for_each_tensor(value, [&](const Tensor& tensor) { bytes += tensor.bytes(); });
  }
  return bytes;
}

// Reading the others too finds a bad one before any long work.
size_t of_median_size(const Samples& samples, std::vector<size_t> among, const Progress& progress) {
  std::vector<size_t> bytes;
  for_each_sample(samples, "Reading the samples", progress,
                  [&](const Tensors& sample) { bytes.push_back(bytes_in(sample)); });
  std::ranges::stable_sort(among, {}, [&](size_t i) { return bytes[i]; });
  return among[among.size() / 2];
}

bool is_product(const Explanation::Node& node) {
  static const std::set<std::string_view> kProducts{"Conv",   "ConvTranspose", "Gemm", "MatMul",
                                                    "Einsum", "Attention",     "LSTM", "GRU"};
  return kProducts.contains(node.op);
}

// Fills in the devices and the products.
void describe(Trial& trial, Engine& engine) {
  const Explanation explanation = engine.explain();
  const auto& nodes = explanation.nodes;
  for (const Explanation::Partition& partition : explanation.partitions) {
    if (std::ranges::count(trial.devices, partition.device) == 0)
      trial.devices.push_back(partition.device);
  }
  std::set<std::string_view> seen;
  for (std::vector<int>& merged : engine.compiler().origins()) {
    const std::optional<double> time = nodes[merged.front()].predicted_us;
    std::ranges::sort(merged);
    auto main = std::ranges::find_if(merged, [&](int i) { return is_product(nodes[i]); });
    if (main == merged.end())
      main = std::ranges::find_if(merged, [&](int i) { return nodes[i].computes_in.has_value(); });
    if (main == merged.end()) continue;
    const Explanation::Node& node = nodes[*main];
    if (node.device && seen.insert(node.name).second)
      trial.products.push_back({node.name, *node.device, node.computes_in, time});
  }
}

std::multiset<std::string> narrow_types_in(const Trial& trial) {
  std::multiset<std::string> types;
  for (const Trial::Product& product : trial.products) {
    if (product.computes_in) types.insert(*product.computes_in);
  }
  return types;
}

}  // namespace

std::string Mix::name() const {
  std::string floats = precision == Precision::exact  ? "exact"
                       : precision == Precision::bf16 ? "bf16"
                                                      : "fp16";
  if (codes == Codes::none) return floats;
  return (codes == Codes::factors ? "int8" : "int8 throughout") +
         (precision == Precision::exact ? "" : " + " + floats);
}

double Trial::error() const { return errors.empty() ? 0 : std::ranges::max(errors); }

Trials::Trials(Model model, Options options, Samples samples, std::vector<size_t> search,
               const Progress& progress)
    : model_(std::move(model)),
      options_(std::move(options)),
      samples_(std::move(samples)),
      search_(std::move(search)),
      progress_(progress) {
  options_.precision = Precision::exact;
  options_.goal = Goal::latency;
  const Samples timed = samples_.subset({of_median_size(samples_, search_, progress)});
  timed_inputs_ = timed.at(0);
  {
    Engine unplaced(model_, options_);
    for_each_sample(timed, "Trying a sample", progress,
                    [&](const Tensors& inputs) { run_once(unplaced, inputs); });
  }

  Trial& exact = trials_.emplace_back(Trial{.options = options_});
  size_t plans = 0;
  exact.options.placement = tuned_pins(model_, options_, "exact", &plans);
  exact.errors.resize(search_.size());
  has_choice_ = plans > 1 || exact.options.placement.size() > 1;
  exact_ = std::make_unique<Engine>(model_, exact.options);
  // A sample that fails here would else be held against each mix in turn.
  size_t sample = 0;
  for_each_sample(samples_, "Running the exact model", progress,
                  [&](const Tensors& inputs) { expected(sample++, inputs); });
  run_once(*exact_, timed_inputs_);
  describe(exact, *exact_);
  devices_ = devices_of(options_, exact_->compiler().fleet().machine);
  exact_times_ = race(*exact_, nullptr, timed_inputs_, 3, 0).own;
}

double Trials::exact_us() const { return median(exact_times_); }

void Trials::add_to_search(std::span<const size_t> samples) {
  search_.insert(search_.end(), samples.begin(), samples.end());
  trials_.front().errors.resize(search_.size());
}

const Trial& Trials::run(const Mix& mix) {
  const std::string name =
      mix.exact.empty() && mix.unquantized.empty()
          ? mix.name()
          : fmt::format("{} but for {}", mix.name(), mix.exact.size() + mix.unquantized.size());
  const std::string step = "Measuring the error of " + name;
  if (const auto known = std::ranges::find(trials_, mix, &Trial::mix); known != trials_.end()) {
    const auto missing = std::span(search_).subspan(known->errors.size());
    if (!missing.empty() && !known->is_idle)
      std::ranges::copy(errors_of(*known, missing, kNever, step),
                        std::back_inserter(known->errors));
    return *known;
  }

  const Model model = model_of(mix);
  Trial trial{mix, options_of(mix)};
  if (has_choice_ && mix.order.empty())
    trial.options.placement = tuned_pins(model, trial.options, name);
  report(step, 0, search_.size());
  Engine engine(model, trial.options);
  trial.errors = errors_of(engine, search_, kNever, step);
  run_once(engine, timed_inputs_);
  describe(trial, engine);
  // A plugin need not say what it computes in, and then only the error tells.
  trial.is_idle = mix.codes == Mix::Codes::none &&
                  trial.error() <= tolerance_of(DataType::float32) &&
                  narrow_types_in(trial) == narrow_types_in(exact());
  if (!trial.is_idle) trial.pace = pace_of(engine, name);
  return trials_.emplace_back(std::move(trial));
}

std::vector<double> Trials::errors_of(const Trial& trial, std::span<const size_t> samples,
                                      double limit, std::string_view step) {
  report(step, 0, samples.size());
  Engine engine(model_of(trial.mix), trial.options);
  return errors_of(engine, samples, limit, step);
}

std::vector<double> Trials::probe(const Mix& mix, std::span<const size_t> samples) {
  Engine engine(model_of(mix), options_of(mix));
  return errors_of(engine, samples, kNever, "");
}

std::vector<size_t> Trials::order_in(const Trial& trial,
                                     const std::vector<std::string>& nodes) const {
  if (!has_choice_) return {};
  const std::set<std::string_view> counted(nodes.begin(), nodes.end());
  std::map<std::string, size_t> counts;
  for (const Trial::Product& product : trial.products)
    counts[product.device] += counted.count(product.name);
  Machine& machine = exact_->compiler().fleet().machine;
  std::vector<size_t> order(devices_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    const std::optional<int> index = machine.named(devices_[i].name, "devices");
    return index ? counts[machine[*index].listed.name] : 0;
  });
  return order;
}

// The calibration is made once, so that a mix stays the same model when samples join the search.
Model Trials::model_of(const Mix& mix) {
  if (mix.codes == Mix::Codes::none) return model_;
  if (!calibration_)
    calibration_ = calibrate(model_, samples_.subset(search_), {.session = options_}, progress_);
  QuantizeOptions how{.exact = options_.exact, .all_results = mix.codes == Mix::Codes::everything};
  for (const auto* kept : {&mix.exact, &mix.unquantized})
    how.exact.insert(how.exact.end(), kept->begin(), kept->end());
  return quantize(model_, *calibration_, how);
}

Options Trials::options_of(const Mix& mix) const {
  Options options = has_choice_ ? options_ : exact().options;
  options.precision = mix.precision;
  options.exact.insert(options.exact.end(), mix.exact.begin(), mix.exact.end());
  if (mix.precision == Precision::exact) options.exact.clear();
  if (mix.order.empty()) return options;
  options.strategy = Strategy::first_accepts;
  options.devices.clear();
  for (const size_t i : mix.order) options.devices.push_back(devices_[i]);
  return options;
}

std::vector<Pin> Trials::tuned_pins(const Model& model, const Options& options,
                                    const std::string& name, size_t* plans) const {
  Tuning tuning = tune(model, options, timed_inputs_, [&](const std::string& plan) {
    report(fmt::format("Placing {}: {}", name, plan), 0, 1);
  });
  if (plans != nullptr) *plans = tuning.trials.size();
  return std::move(tuning.options.placement);
}

std::vector<double> Trials::errors_of(Engine& engine, std::span<const size_t> samples, double limit,
                                      std::string_view step) {
  std::vector<double> errors;
  for (const size_t sample : samples) {
    if (!step.empty()) report(step, errors.size(), samples.size());
    const Tensors inputs = samples_.at(sample);
    const Tensors given = run_once(engine, inputs);
    const Tensors wanted = expected(sample, inputs);
    double& error = errors.emplace_back(0);
    for (size_t i = 0; i < given.size(); ++i)
      error = std::max(error, worst_error(given.at(i).value, wanted.at(i).value));
    if (error > limit) break;
  }
  return errors;
}

Tensors Trials::expected(size_t sample, const Tensors& inputs) {
  constexpr size_t kRoom = size_t{256} << 20;
  if (const auto kept = expected_.find(sample); kept != expected_.end()) return kept->second;
  Tensors outputs = run_once(*exact_, inputs);
  if (const size_t bytes = bytes_in(outputs); expected_bytes_ + bytes <= kRoom) {
    expected_bytes_ += bytes;
    expected_.emplace(sample, outputs);
  }
  return outputs;
}

// On a busy machine it takes more rounds to pin the median down.
Trial::Pace Trials::pace_of(Engine& engine, const std::string& name) {
  constexpr size_t kLeastTurns = 15, kMostRounds = 4;
  constexpr double kBudget = 250'000, kNarrowEnough = 1.1;
  const std::string step = "Timing " + name;
  const auto between = [&](size_t turn) {
    if (turn < kLeastTurns) report(step, turn, kLeastTurns);
  };
  std::vector<double> paces;
  for (size_t round = 1;; ++round) {
    const Race times = race(engine, exact_.get(), timed_inputs_, kLeastTurns, kBudget, between);
    exact_times_.insert(exact_times_.end(), times.other.begin(), times.other.end());
    std::ranges::transform(times.own, times.other, std::back_inserter(paces), std::divides());
    std::ranges::sort(paces);
    // The true median lies, 19 times in 20, within sqrt(n) places of the middle.
    const size_t middle = paces.size() / 2;
    const auto reach = static_cast<size_t>(std::ceil(std::sqrt(paces.size())));
    const Trial::Pace pace{paces[middle - reach], paces[middle], paces[middle + reach]};
    if (round == kMostRounds || pace.high < kNarrowEnough * pace.low) return pace;
  }
}

void Trials::report(std::string_view step, size_t done, size_t total) const {
  if (progress_) progress_(step, done, total);
}

}  // namespace yoke
