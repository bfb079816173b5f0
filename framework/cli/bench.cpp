// `yoke bench`: what a plan costs, beside each device alone and the plan of first acceptance.
#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <fstream>
#include <numeric>
#include <yoke/text_file.hpp>
#include <yoke/yoke.hpp>

#include "commands.hpp"
#include "report.hpp"
#include "timing.hpp"

namespace yoke::cli {
namespace {

// Every contender has a turn in each round, so that a change in the machine's pace falls on all.
constexpr size_t rounds = 5;
constexpr size_t traced_runs = 3;

struct Contender {
  std::string name;
  Options options;
  std::optional<Session> session;  // none once it has failed
  std::string failure;
  std::optional<double> predicted_us;
  size_t partitions = 0;
  Timings timings;

  void note_plan(const Explanation& plan) {
    predicted_us = plan.predicted_us;
    partitions = plan.partitions.size();
  }

  // A rival that fails says why, and takes no further part.
  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const Error& error) {
      failure = error.what();
      session.reset();
    }
  }
};

// Not from getrusage, whose figure starts at that of the process that launched this one.
uint64_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  uint64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

// Those listed, or else those that are used by default and any other that the plan has.
std::vector<DeviceChoice> devices_allowed(const Options& options, const Explanation& plan) {
  if (!options.devices.empty()) return options.devices;
  std::vector<DeviceChoice> choices;
  for (const DeviceInfo& device : devices(options)) {
    const auto is_there = [&](const auto& partition) { return partition.device == device.name; };
    if (device.available &&
        (device.reason.empty() || std::ranges::any_of(plan.partitions, is_there))) {
      choices.emplace_back(device.name);
    }
  }
  return choices;
}

// With `match`, a choice may turn out to be any device of its plugin.
bool may_name(const std::string& name, const DeviceChoice& choice) {
  const auto parts = [](const std::string& text) {
    const size_t colon = text.find(':');
    return std::pair(boost::to_lower_copy(text.substr(0, colon)),
                     colon == std::string::npos ? ":0" : text.substr(colon));
  };
  return choice.match.empty() ? parts(name) == parts(choice.name)
                              : parts(name).first == parts(choice.name).first;
}

// They have no pins. There are none where the plan has only one device to choose from.
std::vector<Contender> rivals_of(const Options& options, const std::vector<DeviceChoice>& choices) {
  std::vector<Contender> rivals;
  if (choices.size() < 2) return rivals;
  Options unpinned = options;
  unpinned.placement.clear();
  for (const DeviceChoice& choice : choices) {
    Options alone = unpinned;
    alone.devices = {choice};
    alone.devices[0].optional = false;
    std::erase_if(alone.memory, [&](const auto& limit) { return !may_name(limit.first, choice); });
    const std::string match = choice.match.empty() ? "" : fmt::format(" ({})", choice.match);
    rivals.push_back({fmt::format("{}{} alone", choice.name, match), std::move(alone)});
  }
  if (options.strategy != Strategy::first_accepts || !options.placement.empty()) {
    unpinned.strategy = Strategy::first_accepts;
    rivals.push_back({"first that accepts", std::move(unpinned)});
  }
  return rivals;
}

// Enough requests that each core and each device has one to run and one waiting.
std::optional<size_t> requests_in_flight(const Request& request, const Options& options) {
  if (request.concurrency) return *request.concurrency;
  if (options.goal != Goal::throughput) return {};
  return 2 * (thread_count(options.threads) + std::max<size_t>(options.devices.size(), 1));
}

// Concurrent requests may each need working memory and programs of their own.
void warm_up(const Session& session, const Load& load, const Request& request) {
  if (request.warmup == 0) return;
  Timings().extend(session, load, std::max<size_t>(request.warmup, load.in_flight.value_or(1)));
}

void take_turn(Contender& contender, const Load& load, const Request& request, size_t round,
               bool shares_the_machine) {
  show_progress(fmt::format("Round {} of {}: {}", round, rounds, contender.name));
  Timings& timings = contender.timings;
  // The last turn left the caches cold and the device asleep, which only a short run feels.
  constexpr double short_run_us = 50e3;
  if (shares_the_machine && request.warmup > 0 &&
      (timings.latencies_us.empty() || timings.latencies_us.back() < short_run_us)) {
    Timings().extend(*contender.session, load, 1);
  }
  const size_t runs = request.runs ? *request.runs * round / rounds : round;
  timings.extend(*contender.session, load, runs,
                 request.runs ? 0 : request.seconds * 1e6 * round / rounds);
}

// The plan comes first.
void race(std::vector<Contender>& contenders, const Load& load, const Request& request) {
  for (size_t round = 1; round <= rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      const size_t index = (i + round - 1) % contenders.size();
      Contender& contender = contenders[index];
      const auto turn = [&] { take_turn(contender, load, request, round, contenders.size() > 1); };
      if (contender.session) index == 0 ? turn() : contender.attempt(turn);
    }
  }
}

Json figures_of(const Contender& contender) {
  std::vector<double> sorted = contender.timings.latencies_us;
  std::sort(sorted.begin(), sorted.end());
  const auto percentile = [&](size_t percent) {
    return sorted[(sorted.size() * percent + 99) / 100 - 1];
  };
  return {{"partitions", contender.partitions},
          {"predicted_us", contender.predicted_us ? Json(*contender.predicted_us) : Json()},
          {"runs", sorted.size()},
          {"runs_per_second", contender.timings.runs_per_second()},
          {"latency_us",
           {{"min", sorted.front()},
            {"p50", percentile(50)},
            {"p90", percentile(90)},
            {"p99", percentile(99)},
            {"max", sorted.back()},
            {"mean", std::accumulate(sorted.begin(), sorted.end(), 0.0) / sorted.size()}}}};
}

std::string format_rate(double runs_per_second) {
  return fmt::format("{:.{}f} runs/s", runs_per_second, runs_per_second < 100 ? 2 : 0);
}

void add_durations(Table& table, std::string title, const Json& microseconds) {
  for (const auto& item : microseconds.items()) {
    std::string name = item.key();
    std::replace(name.begin(), name.end(), '_', ' ');
    table.push_back({std::exchange(title, ""), name, format_duration(item.value())});
  }
}

void add_figures(Report& report, const Contender& plan, const Load& load) {
  report.json["concurrency"] = load.in_flight.value_or(1);
  report.json.update(figures_of(plan));
  report.table.push_back({"latency", "runs", report.json["runs"].dump()});
  add_durations(report.table, "", report.json["latency_us"]);
  if (plan.predicted_us) {
    // The prediction is for a run that has the devices to itself.
    const double error = *plan.predicted_us / report.json["latency_us"]["p50"].get<double>() - 1;
    report.table.push_back(
        {"", "predicted",
         format_duration(*plan.predicted_us) +
             (load.in_flight ? ", for one run alone"
                             : fmt::format(", {:+.0f}% from p50", 100 * error))});
  }
  report.table.push_back({"throughput", fmt::format("{} at a time", load.in_flight.value_or(1)),
                          format_rate(plan.timings.runs_per_second())});
}

// By the median run or, with requests in flight, by throughput.
Report compare(const std::vector<Contender>& contenders, const Load& load) {
  Report report{Json::array(),
                {{"", "partitions", "predicted", "p50", "p99", "throughput", "speed"}}};
  std::optional<double> plans_speed;
  for (const Contender& contender : contenders) {
    Json& json = report.json.emplace_back(Json{{"name", contender.name}, {"error", nullptr}});
    if (!contender.session) {
      json["error"] = contender.failure;
      report.table.push_back({contender.name, "cannot run: " + contender.failure});
      continue;
    }
    json.update(figures_of(contender));
    const double p50 = json["latency_us"]["p50"], rate = contender.timings.runs_per_second();
    const double speed = load.in_flight ? rate : 1 / p50;
    if (!plans_speed) plans_speed = speed;
    json["speed"] = speed / *plans_speed;
    report.table.push_back({contender.name, std::to_string(contender.partitions),
                            contender.predicted_us ? format_duration(*contender.predicted_us) : "-",
                            format_duration(p50), format_duration(json["latency_us"]["p99"]),
                            format_rate(rate), fmt::format("{:.3g}x", speed / *plans_speed)});
  }
  return report;
}

}  // namespace

void bench_command(const Request& request) {
  Deployment deployment = deploy(request);
  const Options& options = deployment.options;
  Report report;
  show_progress("Compiling");
  Stopwatch watch;
  const Model model = load_model(deployment, request);
  const double reading = watch.lap();
  if (request.trace)
    check_writable("--trace", *request.trace, {".json"}, request, deployment, model);
  const Tensors inputs = gather_inputs(request, model, options, report);
  watch.lap();
  Session session(model, options);
  const double compile = watch.lap();
  session.run(inputs);
  const double first_run = watch.lap();
  report.json["startup_us"] = {{"load", reading},
                               {"compile", compile},
                               {"first_run", first_run},
                               {"total", reading + compile + first_run}};
  add_durations(report.table, "start-up", report.json["startup_us"]);

  show_progress("Warming up");
  const Load load{inputs, requests_in_flight(request, options)};
  warm_up(session, load, request);
  // Before any rival is compiled, or a device is measured for the prediction's sake.
  const uint64_t peak = peak_memory_bytes();

  const Explanation plan = session.explain();
  std::vector<Contender> contenders;
  if (request.compare) contenders = rivals_of(options, devices_allowed(options, plan));
  for (Contender& rival : contenders) {
    show_progress("Compiling " + rival.name);
    rival.attempt([&] {
      const Session& compiled = rival.session.emplace(model, rival.options);
      compiled.run(inputs);
      rival.note_plan(compiled.explain());
      warm_up(compiled, load, request);
    });
  }
  Contender& own =
      *contenders.insert(contenders.begin(), {"this plan", options, std::move(session)});
  own.note_plan(plan);
  race(contenders, load, request);

  add_figures(report, own, load);
  report.json["peak_memory_bytes"] = peak;
  report.table.push_back({"memory", "peak", format_bytes(peak)});
  if (request.trace) {
    // Tracing takes time, so these runs are not among the timed ones.
    Trace trace;
    Timings().extend(*own.session, {inputs, load.in_flight, &trace},
                     traced_runs * load.in_flight.value_or(1));
    save_text(*request.trace, trace.to_json());
    report.json["trace"] = *request.trace;
    report.table.push_back({"trace", "saved in", *request.trace});
  }
  const Report comparison = compare(contenders, load);
  report.json["comparison"] = comparison.json;
  report.print(request);
  if (request.json || contenders.size() == 1) return;
  print("\n");
  print_table(comparison.table);
}

}  // namespace yoke::cli
