// The rules of the header that no single run can show, each tried on the sample.
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <future>
#include <utility>

#include "conformance/examiner.hpp"

namespace yoke::conformance {
namespace {

using enum Variation;

Target::Instance instance_of(const Target& target, const Trial& trial) {
  return target.bind(target.compile(trial.of, trial.variation), trial.of, trial.variation);
}

// Programs may share weights by their ids, but none may need another to stay.
Verdict check_ownership(Examiner& e, const Case& sample) {
  const std::vector<Trial> trials = e.trials(sample, {usual});
  const Trial& trial = trials.front();
  e.begin(trial);
  std::optional first = instance_of(*e.target, trial);
  const Target::Instance second = instance_of(*e.target, trial);
  run(*e.target, *first, trial);
  first.reset();
  run(*e.target, second, trial);
  return {"nothing borrowed is kept, and a program outlives its twin"};
}

// The smallest parts into which the scheduler may cut it: hard groups, and single nodes.
std::vector<std::vector<size_t>> smallest_parts(const Target& target, const Case& whole) {
  std::vector<std::vector<size_t>> parts;
  std::map<int32_t, size_t> places;  // by hard group
  for (size_t node = 0; const yoke_answer& answer : target.query(whole, usual)) {
    const bool is_bound = answer.group != 0 && answer.group_is_hard != 0;
    const size_t place =
        is_bound ? places.try_emplace(answer.group, parts.size()).first->second : parts.size();
    parts.resize(std::max(parts.size(), place + 1));
    parts[place].push_back(node++);
  }
  return parts;
}

Verdict check_parts(Examiner& e, const Case& sample) {
  std::vector<Case> wholes{sample};
  if (std::optional<Case> quantized = e.random_graph(kQuantizedDraw, 2);
      quantized && quantized->steps > 0)
    wholes.push_back(std::move(*quantized));
  int count = 0;
  for (Case& cut : wholes) {
    for (const std::vector<size_t>& nodes : smallest_parts(*e.target, cut)) {
      cut.part = Subgraph::of(cut.graph, nodes, cut.graph.count_readers());
      try {
        e.examine(e.trials(cut, {usual}), {});
      } catch (const Fault& fault) {
        throw Fault(
            fmt::format("given a part of a graph that cuts no hard group, {}", fault.what()));
      }
      ++count;
    }
  }
  return {fmt::format("{} nodes and hard groups, each by itself", count)};
}

Verdict check_shapes(Examiner& e, const Case& sample) {
  if (sample.sizes.empty()) return skipped("it takes no graph whose sizes vary");
  e.examine(e.trials(sample, {usual, larger, ones, usual}), {});
  return {e.target->has_gears() ? "a program for each gear" : "one program, several shapes"};
}

Verdict check_empty(Examiner& e, const Case& sample) {
  const std::vector<Trial> trials = e.trials(sample, {usual, empty});
  if (trials.size() == 1) return skipped("it takes no graph with a size of 0");
  e.examine(trials, {});
  return {};
}

Verdict check_concurrency(Examiner& e, const Case& sample) {
  const Target& target = *e.target;
  const std::vector<Trial> trials =
      e.trials(sample, {usual, target.has_gears() ? usual : larger, usual, usual});
  e.begin(trials.front());
  const Target::Program shared = target.compile(sample, usual);
  const auto work = [&](const Trial& trial) {
    const bool is_last = &trial == &trials.back();
    if (!target.refusal(sample, usual).empty()) throw Fault("query changed its answer");
    const Target::Instance instance =
        is_last ? instance_of(target, trial) : target.bind(shared, sample, trial.variation);
    for (int i = 0; i < 12; ++i) run(target, instance, trial, {.dawdles = i % 2 == 0});
  };
  std::vector<std::future<void>> threads(trials.size());
  std::ranges::transform(trials, threads.begin(), [&](const Trial& trial) {
    return std::async(std::launch::async, work, std::cref(trial));
  });
  try {
    for (std::future<void>& thread : threads) thread.get();
  } catch (const Fault& fault) {
    throw Fault(fmt::format("while other threads ran the same program, {}", fault.what()));
  }
  return {fmt::format("{} threads", trials.size())};
}

// After each run in an unusual manner, the instance must serve an ordinary one.
Conduct run_in_each(Examiner& e, const Case& sample, std::initializer_list<Manner> manners) {
  const std::vector<Trial> trials = e.trials(sample, {usual, usual});
  e.begin(trials.front());
  const Target::Instance instance = instance_of(*e.target, trials.front());
  Conduct all;
  for (const Manner& manner : manners) {
    const Conduct conduct = run(*e.target, instance, trials.front(), manner);
    all = {all.was_cancelled || conduct.was_cancelled, all.took_over || conduct.took_over,
           all.traced || conduct.traced};
    try {
      run(*e.target, instance, trials.back());
    } catch (const Fault& fault) {
      throw Fault(fmt::format("in the instance's next run, {}", fault.what()));
    }
  }
  return all;
}

Verdict check_cancellation(Examiner& e, const Case& sample) {
  if (run_in_each(e, sample, {{.cancels_at = 1}, {.cancels_at = 2}}).was_cancelled) return {};
  if (sample.part.nodes.size() == 1) return skipped("it never asks `cancelled` for a single node");
  throw Fault("it never asked `cancelled`: ask between kernels or, with one kernel, before it");
}

Verdict check_failed_runs(Examiner& e, const Case& sample) {
  run_in_each(e, sample, {{.refuses_outputs = true}});
  return {"an output that the host refuses ends the run"};
}

// Whether it asked for room. If so, another instance must read inputs that lie in that room, as its
// outputs get the same, more or none.
bool uses_room(Examiner& e, const Case& given) {
  if (e.target->listed().has_own_memory) return false;
  const std::vector<Trial> trials = e.trials(given, {usual});
  const Trial& trial = trials.front();
  e.begin(trial);
  const Target::Program program = e.target->compile(given, usual);
  const auto run_with = [&](const Manner& manner) {
    try {
      return run(*e.target, e.target->bind(program, given, usual), trial, manner).rooms;
    } catch (const Fault& fault) {
      throw Fault(fmt::format("with leave_room{} on offer{}, {}",
                              manner.gives_up_inputs ? " and take_over" : "",
                              manner.rooms.empty() ? "" : " and inputs in `rooms`", fault.what()));
    }
  };
  bool has_asked = false;
  for (const bool gives_up : {false, true}) {
    const Rooms rooms = run_with({.gives_up_inputs = gives_up, .spare = 3});
    if (rooms.empty()) continue;
    has_asked = true;
    for (const int64_t spare : {3, 5, 0})
      run_with({.gives_up_inputs = gives_up, .spare = spare, .rooms = rooms});
  }
  return has_asked;
}

Verdict check_offers(Examiner& e, const Case& sample) {
  const Conduct conduct = run_in_each(
      e, sample, {{.offers_all = true}, {.wants_last_only = true}, {.gives_up_inputs = true}});
  bool has_room = uses_room(e, sample);
  for (const Case& cache : e.growing_caches()) has_room |= uses_room(e, cache);
  const auto use = [](bool was_used) { return was_used ? "" : " (unused)"; };
  return {fmt::format("wanted, trace{}, take_over and leave_room{}", use(conduct.traced),
                      use(has_room))};
}

int64_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// Caches and pools grow for a while and then rest. A leak grows in every round.
Verdict check_leaks(Examiner& e, const Case& sample) {
  constexpr int kRounds = 20, kRuns = 8, kRests = 2;
  struct Resource {
    std::string_view name;
    int64_t (*measure)();
    int64_t least;  // of growth in a round that counts
    int64_t now = measure();
    std::vector<int64_t> growth;
  };
  const auto heap = [] {
    const struct mallinfo2 info = mallinfo2();
    return static_cast<int64_t>(info.uordblks + info.hblkhd);
  };
  std::vector<Resource> resources{{"bytes of memory", heap, 256},
                                  {"open files", [] { return entries_in("/proc/self/fd"); }, 1},
                                  {"threads", [] { return entries_in("/proc/self/task"); }, 1}};
  const std::vector<Trial> trials = e.trials(sample, {usual});
  e.begin(trials.front());
  for (int round = 0; round < kRounds && !resources.empty(); ++round) {
    {
      const Target::Instance instance = instance_of(*e.target, trials.front());
      for (int i = 0; i < kRuns; ++i) run(*e.target, instance, trials.front());
    }
    for (Resource& r : resources) {
      const int64_t before = std::exchange(r.now, r.measure());
      r.growth.push_back(r.now - before);
    }
    std::erase_if(resources, [](const Resource& r) {
      return std::ranges::count_if(r.growth, [&](int64_t n) { return n < r.least; }) >= kRests;
    });
  }
  if (resources.empty()) return {"memory, files and threads"};
  Resource& leaked = resources.front();
  std::ranges::sort(leaked.growth);
  throw Fault(fmt::format("it leaks {} {} in each round of compile, bind, {} runs and release",
                          leaked.growth[kRounds / 2], leaked.name, kRuns));
}

// The second context finds what the first one left.
Verdict check_cache(Examiner& e, const Case& sample) {
  const std::vector<Trial> trials = e.trials(sample, {usual});
  e.begin(trials.front());
  for (int pass = 0; pass < 2; ++pass) {
    Services services = e.services;
    services.cache = Cache::open(e.order.folder);
    const Target target(e.found, e.order.options.device, services);
    run(target, instance_of(target, trials.front()), trials.front());
  }
  return {"a second context, beside the first and with a cache"};
}

Verdict check_session(Examiner& e, const Case& sample) {
  const std::vector<Trial> trials = e.trials(sample, {usual, larger});
  e.begin(trials.front());
  Options options{.devices = {e.target->listed().name},
                  .precision = e.order.options.precision,
                  .cache = false,
                  .strategy = Strategy::first_accepts,
                  .plugins = {e.order.manifest}};
  // For whatever the host's rewrites make of the graph.
  if (const std::string host = find_plugins({}).front().manifest.name;
      host != e.found.manifest.name)
    options.devices.emplace_back(host);
  for (const Trial& trial : trials) {
    for (const NamedTensor& input : trial.feeds)
      options.shapes[input.name].push_back(input.tensor().shape());
  }
  announce("inside a session");
  const Session session(sample.model, options);
  for (const Trial& trial : trials) {
    for (const NamedTensor& output : session.run(trial.feeds))
      trial.compare("the output " + output.name, output.tensor(), trial.results[output.name]);
  }
  return {"through the scheduler"};
}

}  // namespace

std::vector<std::pair<std::string, CheckFunction>> contract_checks() {
  const auto on_sample = [](Verdict (*check)(Examiner&, const Case&)) -> CheckFunction {
    return [check](Examiner& e) {
      const Case* sample = e.sample();
      return sample != nullptr ? check(e, *sample) : skipped("no operator has passed");
    };
  };
  return {{"ownership", on_sample(check_ownership)},
          {"partitions", on_sample(check_parts)},
          {"changing shapes", on_sample(check_shapes)},
          {"empty tensors", on_sample(check_empty)},
          {"concurrent runs", on_sample(check_concurrency)},
          {"cancellation", on_sample(check_cancellation)},
          {"failed runs", on_sample(check_failed_runs)},
          {"optional fields", on_sample(check_offers)},
          {"leaks", on_sample(check_leaks)},
          {"cache", on_sample(check_cache)},
          {"session", on_sample(check_session)}};
}

}  // namespace yoke::conformance
