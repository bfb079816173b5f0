// Searches for the fastest mix of precisions within a tolerance. For each narrow type it tries all
// nodes, and if that errs too much, bisects for how many of the most harmful must be left out.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>
#include <yoke/quantize.hpp>
#include <yoke/tune.hpp>

#include "devices/probing.hpp"
#include "formats/compiled_file.hpp"
#include "model/document.hpp"
#include "tuner/harm.hpp"
#include "tuner/trials.hpp"

namespace yoke {
namespace {

using NodeNames = std::vector<std::string>;

constexpr size_t kHoldOutOneIn = 3;
constexpr double kClearlyFaster = 0.97;

// Spread over the whole, since files in the order of their names are often sorted by kind.
std::vector<size_t> part_of(size_t samples, bool held_out) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < samples; ++i) {
    if ((i % kHoldOutOneIn == kHoldOutOneIn - 1) == held_out) indices.push_back(i);
  }
  return indices;
}

bool is_measurably_faster(const Trial& a, const Trial& b) {
  return a.pace.median < kClearlyFaster * b.pace.median && a.pace.high < b.pace.low;
}

// Nodes that are kept out of int8 get the mix's precision.
Mix keeping(Mix mix, std::span<const std::string> nodes) {
  const bool has_both = mix.codes != Mix::Codes::none && mix.precision != Precision::exact;
  NodeNames& kept = has_both ? mix.unquantized : mix.exact;
  kept.insert(kept.end(), nodes.begin(), nodes.end());
  return mix;
}

class Search {
 public:
  Search(const Model& model, const Options& options, const Samples& samples, double tolerance,
         const Progress& progress)
      : samples_(samples),
        progress_(progress),
        tolerance_(tolerance),
        limit_(tolerance),
        unseen_(part_of(samples.size(), true)),
        trials_(model, options, samples, part_of(samples.size(), false), progress) {
    std::set<std::string> seen;
    for (NodeInfo& node : quantizable_nodes(model, {.exact = options.exact})) {
      if (seen.insert(node.name).second) quantizable_.push_back(std::move(node.name));
    }
  }

  PrecisionTuning run() {
    const Trial* best = nullptr;
    while (best == nullptr) {
      explore_all();
      best = verified(fastest());
    }
    result_.search_samples = trials_.search().size();
    result_.held_out_samples = unseen_.size();
    result_.options = best->options;
    if (best->mix.codes != Mix::Codes::none) result_.quantized = trials_.model_of(best->mix);
    note_doubt(*best);
    list_trials(*best);
    return std::move(result_);
  }

 private:
  void explore_all() {
    explore({Precision::bf16});
    explore({Precision::fp16});
    const Mix floats = fastest(true).mix;
    if (quantizable_.empty()) return note("int8 was not tried: there is nothing to quantize");
    explore({.codes = Mix::Codes::factors});
    if (floats.precision != Precision::exact)
      explore({floats.precision, Mix::Codes::factors, floats.exact});
    if (trials_.has_choice_of_devices()) explore({.codes = Mix::Codes::everything});
  }

  // A type that a device cannot manage must not cost the user the others.
  void explore(const Mix& whole) {
    if (failed_.contains(whole.name())) return;
    try {
      descend(whole);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      failed_.insert(whole.name());
      note(fmt::format("{} was given up: {}", whole.name(), error.what()));
    }
  }

  void descend(const Mix& whole) {
    const std::set<std::string_view> spared(whole.exact.begin(), whole.exact.end());
    const auto is_spared = [&](const std::string& node) { return spared.contains(node); };
    if (whole.codes != Mix::Codes::none && std::ranges::all_of(quantizable_, is_spared)) return;
    const Trial& all = trials_.run(whole);
    if (all.is_idle)
      return note(whole.name() + " was passed over: no device of its fastest plan computes in it");
    // Keeping nodes exact would only make it slower.
    if (all.error() <= limit_ || all.pace.median >= kClearlyFaster * fastest().pace.median) return;

    Mix fixed = whole;
    fixed.order = trials_.order_in(all, candidates_in(all));
    NodeNames ranked = ranking(all, fixed.order);
    std::erase_if(ranked, is_spared);
    size_t fails = 0;
    size_t holds = ranked.size();
    while (holds - fails > 1) {
      const size_t count = std::midpoint(fails, holds);
      const Trial& trial = trials_.run(keeping(fixed, std::span(ranked).first(count)));
      (trial.error() <= limit_ ? holds : fails) = count;
    }
    // The nodes that stay exact may be better off on another device.
    if (holds < ranked.size()) trials_.run(keeping(whole, std::span(ranked).first(holds)));
  }

  NodeNames candidates_in(const Trial& all) const {
    if (all.mix.codes != Mix::Codes::none) return quantizable_;
    const bool tells =
        std::ranges::any_of(all.products, [](auto& p) { return p.computes_in.has_value(); });
    NodeNames names;
    for (const Trial::Product& product : all.products) {
      if (product.computes_in || !tells) names.push_back(product.name);
    }
    return names;
  }

  // Probes run on the samples that suffer most. An infinite error counts as 1, so that how many
  // samples have one still tells stretches apart.
  const NodeNames& ranking(const Trial& all, const std::vector<size_t>& order) {
    constexpr size_t kSamples = 6;
    const Mix::Codes codes = all.mix.codes;
    const Mix plain{
        codes == Mix::Codes::none ? all.mix.precision : Precision::exact, codes, {}, {}, order};
    if (const auto known = rankings_.find(plain.name()); known != rankings_.end())
      return known->second;

    std::vector<size_t> worst(all.errors.size());
    std::iota(worst.begin(), worst.end(), 0);
    std::ranges::stable_sort(worst, std::greater(), [&](size_t i) { return all.errors[i]; });
    worst.resize(std::min(worst.size(), kSamples));
    for (size_t& sample : worst) sample = trials_.search()[sample];

    const NodeNames nodes = candidates_in(all);
    const std::string step = "Finding the nodes that " + plain.name() + " harms";
    size_t done = 0;
    const auto probe = [&](size_t begin, size_t end) {
      if (progress_) progress_(step, done++, most_probes(nodes.size()));
      ++result_.probes;
      const Mix mix =
          keeping(keeping(plain, std::span(nodes).first(begin)), std::span(nodes).subspan(end));
      double harm = 0;
      for (const double error : trials_.probe(mix, worst)) harm += std::min(error * error, 1.0);
      return harm / static_cast<double>(worst.size());
    };
    // Where a single sample with a changed integer fails the mix, that must not seem bearable.
    const double bearable = std::min(limit_ * limit_, 1.0 / kSamples) / 2;
    NodeNames ranked;
    ranked.reserve(nodes.size());
    for (const size_t i : rank_by_harm(times_of(nodes), bearable, probe))
      ranked.push_back(nodes[i]);
    return rankings_[plain.name()] = std::move(ranked);
  }

  std::vector<double> times_of(const NodeNames& nodes) const {
    constexpr double kLeast = 0.01;
    std::unordered_map<std::string_view, double> known;
    for (const Trial::Product& product : trials_.exact().products)
      known[product.name] = product.predicted_us.value_or(0);
    std::vector<double> times(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) times[i] = std::max(known[nodes[i]], kLeast);
    return times;
  }

  // From the least error upwards, each has to be measurably faster than the best so far.
  const Trial& fastest(bool floats_only = false) {
    std::vector<const Trial*> within;
    for (const Trial& trial : trials_.all()) {
      if (trial.is_idle || trial.error() > limit_) continue;
      if (!floats_only || trial.mix.codes == Mix::Codes::none) within.push_back(&trial);
    }
    std::ranges::stable_sort(within, {}, &Trial::error);
    const Trial* best = &trials_.exact();
    for (const Trial* trial : within) {
      // It may not have met the samples that have joined the search.
      if (is_measurably_faster(*trial, *best) && trials_.run(trial->mix).error() <= limit_)
        best = trial;
    }
    return *best;
  }

  // Null if the search must go on. Every sample that a failed check has looked at is spent, even
  // one that passed: to keep just those would be to choose the evidence.
  const Trial* verified(const Trial& trial) {
    constexpr double kMoreCaution = 0.9;
    if (&trial == &trials_.exact()) {
      result_.held_out_error = 0;
      return &trial;
    }
    const std::vector<double> errors =
        trials_.errors_of(trial, unseen_, tolerance_, "Verifying " + trial.mix.name());
    if (errors.back() <= tolerance_) {
      result_.held_out_error = std::ranges::max(errors);
      return &trial;
    }
    note(fmt::format(
        "backed off: {} had an error of {:.3g} on the held-out {}, so {} of the "
        "held-out samples joined the search",
        trial.mix.name(), errors.back(), samples_.name(unseen_[errors.size() - 1]), errors.size()));
    trials_.add_to_search(std::span(unseen_).first(errors.size()));
    unseen_.erase(unseen_.begin(), unseen_.begin() + std::ssize(errors));
    trials_.run(trial.mix);
    limit_ *= kMoreCaution;
    if (!unseen_.empty()) return nullptr;
    note("no unseen sample is left to verify another mix, so all stays exact. Give more samples.");
    return &trials_.exact();
  }

  void note_doubt(const Trial& best) {
    const auto seems_better = [&](const Trial& trial) {
      return trial.error() <= limit_ && trial.pace.median < kClearlyFaster * best.pace.median &&
             !trial.is_idle && !is_measurably_faster(trial, best);
    };
    if (std::ranges::any_of(trials_.all(), seems_better))
      note(
          "another mix seemed faster, but the times varied too much to tell. Is the machine busy?");
  }

  void list_trials(const Trial& best) {
    const double exact_us = trials_.exact_us();
    for (const Trial& trial : trials_.all()) {
      if (trial.is_idle) continue;
      if (&trial == &best) result_.best = result_.trials.size();
      result_.trials.push_back({trial.mix.name(), trial.devices, trial.mix.exact,
                                trial.mix.unquantized, exact_us * trial.pace.median,
                                1 / trial.pace.median, trial.error(), trial.errors.size()});
    }
    for (PrecisionTuning::Trial& trial : result_.trials) {
      trial.on_frontier = std::ranges::none_of(result_.trials, [&](const auto& other) {
        return other.speed > trial.speed && other.error <= trial.error;
      });
    }
  }

  void note(std::string text) {
    if (std::ranges::count(result_.notes, text) == 0) result_.notes.push_back(std::move(text));
  }

  const Samples& samples_;
  const Progress& progress_;
  double tolerance_;
  double limit_;  // what the search aims at
  std::vector<size_t> unseen_;
  Trials trials_;
  NodeNames quantizable_;
  std::map<std::string, NodeNames> rankings_;  // by the name of a mix
  std::set<std::string> failed_;               // likewise
  PrecisionTuning result_;
};

}  // namespace

PrecisionTuning tune(const Model& model, const Options& options, const Samples& samples,
                     double tolerance, const Progress& progress) {
  if (!std::isfinite(tolerance) || tolerance < 0)
    throw ConfigError(fmt::format("tolerance: expected a number from 0, got {}", tolerance));
  if (samples.size() < kHoldOutOneIn) {
    throw InputError(fmt::format(
        "too few samples: got {}, and tuning needs at least {}, since one in {} is held out. A "
        "sample is the inputs of one run, such as a file in a folder.",
        samples.size(), kHoldOutOneIn, kHoldOutOneIn));
  }
  // No deployment file could undo it.
  if (options_for(model.state(), {}).precision != Precision::exact)
    throw ConfigError("the compiled file has a precision of its own. Tune its ONNX model instead.");

  Options settled = options_for(model.state(), options);
  const auto preprocess = std::exchange(settled.preprocess, {});
  const Probing probing;
  PrecisionTuning tuning =
      Search(preprocessed(model, preprocess), settled, samples, tolerance, progress).run();
  tuning.options.goal = settled.goal;
  if (!tuning.quantized) tuning.options.preprocess = preprocess;
  return tuning;
}

}  // namespace yoke
