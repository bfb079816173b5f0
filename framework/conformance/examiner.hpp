// What the checks share: the device, the cases that it accepts, and the trying of one.
#pragma once

#include "conformance/draft.hpp"
#include "conformance/run.hpp"
#include "devices/check_order.hpp"

namespace yoke::conformance {

// A check's word when nothing is wrong. What is wrong, it throws.
struct Verdict {
  std::string detail;
  Check::Result result = Check::Result::passed;
};

inline Verdict skipped(std::string why) { return {std::move(why), Check::Result::skipped}; }

inline constexpr const char* kGraphsCheck = "random graphs";

// Of each four random graphs, this one is quantized if the device takes that.
inline constexpr int kQuantizedDraw = 3;

class Examiner {
 public:
  // Throws ConfigError. The plugin is not loaded yet.
  explicit Examiner(CheckOrder given);

  CheckOrder order;
  const FoundPlugin found;
  const Services services;
  const std::vector<Recipe> recipes;  // those that the user wants, and likewise the kinds
  const std::vector<Kind> kinds;
  std::optional<Target> target;
  std::string current;  // the check's name

  // The cases of that operator and kind that the device takes. If it refuses any, `why` may be set.
  std::vector<Case> accepted(const Recipe& recipe, const Kind& kind, std::string& why) const;
  // Of operators that have passed by themselves. None if the device takes no such graph, or has
  // failed on one.
  std::optional<Case> random_graph(int draw, int nodes) const;
  // Keys and values that each grow along an inner axis, alone and under attention, as far as those
  // operators have passed and the device takes the graphs.
  std::vector<Case> growing_caches() const;
  // On which the contract is checked: a graph if there is one, and else any case that has passed.
  const Case* sample();

  // Those of `wanted` that fit the case and the device, each with new inputs. Throws unless the
  // usual sizes, if wanted, do.
  std::vector<Trial> trials(const Case& given, std::initializer_list<Variation> wanted) const;
  // Tells the parent, and saves the model if the user asked for that.
  void begin(const Trial& trial) const;
  void forget_saved() const;
  // Runs each trial with an instance of its own, all of one program if the device has no gears.
  // Then the first instance again, in `manner`.
  Conduct examine(const std::vector<Trial>& all, const Manner& manner) const;

 private:
  std::vector<const Recipe*> passed_recipes() const;
  std::filesystem::path saved(const char* extension) const;

  Options reference_;
  std::optional<Case> sample_;
};

using CheckFunction = std::function<Verdict(Examiner&)>;
// The rules of the header, by name. They come after the operators.
std::vector<std::pair<std::string, CheckFunction>> contract_checks();

}  // namespace yoke::conformance
