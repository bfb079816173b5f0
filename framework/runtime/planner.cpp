// Places and compiles one stage.
#include "runtime/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "scheduler/choice.hpp"
#include "scheduler/reasons.hpp"
#include "scheduler/starts.hpp"

namespace yoke {
namespace {

// Each route has its own packed weights, so another one must earn its place.
constexpr double kWorthARoute = 0.97;
constexpr size_t kMaxRoutes = 6;

bool has_symbols(const Graph& graph, const Node& node) {
  const auto varies = [](const Dim& dim) { return !dim.is_static() && !dim.is_unknown(); };
  const auto has_one = [&](ValueId id) {
    if (id == kOmitted) return false;
    const Value& value = graph.values[id];
    return std::ranges::any_of(value.dims(), varies) ||
           (value.elements && std::ranges::any_of(*value.elements, varies));
  };
  return std::ranges::any_of(node.inputs, has_one) || std::ranges::any_of(node.outputs, has_one);
}

// What the working values may gain before the inputs have doubled. Attention's grow fourfold.
double growth_of(const Problem& problem) {
  return 3 * std::ranges::max_element(problem.units, {}, &Problem::Unit::live_bytes)->live_bytes;
}

// Whether the plugin gave a time for every node that it has.
bool has_own_times(const Route& route, int device) {
  for (const Schedule::Partition& partition : route.schedule.partitions) {
    if (partition.device != device) continue;
    for (const int unit : partition.units) {
      for (const size_t i : route.units->nodes[unit]) {
        if (route.offers[device]->answers[i].microseconds == 0) return false;
      }
    }
  }
  return true;
}

std::vector<Explanation::Alternative> alternatives_of(const Problem& problem,
                                                      const Machine& machine) {
  std::vector<Explanation::Alternative> alternatives;
  Timeline timeline(problem);
  const auto add = [&](std::string name, const Schedule& schedule) {
    if (schedule.fits) alternatives.push_back({std::move(name), schedule.time});
  };
  for (int device = 0; device < problem.device_count(); ++device) {
    const Assignment assignment = all_on(problem, device);
    if (is_alone(assignment, device))
      add(machine[device].listed.name + " alone", timeline.schedule(assignment));
  }
  add("first that accepts", in_list_order(problem));
  return alternatives;
}

}  // namespace

Planner::Planner(Graph graph, Fleet& fleet, const Policy& policy, Gears gears)
    : graph_(std::move(graph)), fleet_(fleet), policy_(policy), gears_(std::move(gears)) {
  if (fleet.has_other_devices()) unshare_dequantize(graph_);
  fleet.tenants.push_back(this);
}

Planner::~Planner() {
  const std::lock_guard lock(fleet_.mutex);
  std::erase(fleet_.tenants, static_cast<Tenant*>(this));
}

// Gears share their weights, and other routes do not.
double Planner::bytes_on(int device) const {
  double general = device < std::ssize(claimed_) ? claimed_[device] : 0;
  double geared = 0;
  for (const auto& route : routes_) {
    if (device >= std::ssize(route->schedule.memory)) continue;
    const double bytes = route->schedule.memory[device];
    if (route->gear == kNoGear) general += bytes;
    if (route->gear != kNoGear) geared = std::max(geared, bytes);
  }
  return general + geared;
}

bool Planner::needs(int device) const {
  return std::ranges::any_of(routes_, [&](auto& route) { return route->units->need(device); });
}

void Planner::leave(int device) {
  claimed_.clear();
  ++departures_;
  std::erase_if(routes_, [&](auto& route) { return devices_in(route->schedule).contains(device); });
}

bool Planner::serves_any_shape() const {
  return std::ranges::any_of(routes_, [](auto& route) { return route->gear == kNoGear; });
}

void Planner::release_weights() {
  std::map<uint64_t, std::shared_ptr<const Constant>> stand_ins;
  const auto release = [&](Graph& graph) {
    for (Value& value : graph.values) {
      if (!value.constant) continue;
      auto& stand_in = stand_ins[value.constant->id()];
      if (!stand_in) {
        stand_in =
            std::make_shared<const Constant>(value.constant->bytes(), [](size_t, size_t, void*) {
              throw ModelError("the session no longer has the model's weights");
            });
      }
      value.constant = stand_in;
    }
  };
  release(graph_);
  for (const auto& entry : offers_) release(const_cast<Offer&>(*entry.second).parts);
}

Sizing Planner::sizing_for(int device, const Situation& situation, int gear) const {
  return {situation.symbols,
          gear != kNoGear && fleet_.machine[device].listed.is(YOKE_STATIC_SHAPES)};
}

std::string Planner::objection(int device, const Node& node, int gear) const {
  if (node.device != kNoDevice && node.device != device) return "it is pinned to another device";
  if (gear != kNoGear || !fleet_.machine[device].listed.is(YOKE_STATIC_SHAPES) ||
      !has_symbols(graph_, node)) {
    return "";
  }
  if (!policy_.lists_shapes) return "it needs static shapes; list them in `shapes`";
  if (gears_.symbols.empty()) return "it needs static shapes, and `shapes` does not settle these";
  return "it needs static shapes, and its gears are " + gears_.text;
}

// A device that is not open is taken to accept all, to use any narrower type that it may, and to
// fuse as the first one does. It is opened only if it would get work even so.
Offers Planner::offers_for(const Situation& situation, int gear) {
  Offers offers;
  for (int device = 0; device < fleet_.machine.size(); ++device) {
    const Machine::Candidate& candidate = fleet_.machine[device];
    auto& offer = offers_[{device, candidate.listed.is(YOKE_STATIC_SHAPES) ? gear : kNoGear}];
    const auto objects = [&](const Node& node) { return objection(device, node, gear); };
    if (candidate.device && (!offer || offer->is_guess)) {
      offer = std::make_shared<Offer>(
          ask(*candidate.device, graph_, sizing_for(device, situation, gear), objects));
    } else if (!offer) {
      Offer guess{.in_parts = std::vector<bool>(graph_.nodes.size()), .is_guess = true};
      for (size_t i = 0; i < graph_.nodes.size(); ++i) {
        Answer& answer = guess.answers.emplace_back(Answer{objects(graph_.nodes[i])});
        if (graph_.nodes[i].precision != Precision::exact) answer.computes_in = DataType::float16;
        if (device == 0) continue;
        const Answer& first = offers[0]->answers[i];
        answer.group = first.group;
        if (first.computes_in != DataType::undefined) answer.computes_in = first.computes_in;
      }
      offer = std::make_shared<Offer>(std::move(guess));
    }
    offers.push_back(offer);
  }
  return offers;
}

Costs Planner::costs_of(const Offers& offers, const Units& units, const Situation& situation,
                        const std::vector<bool>& timed) {
  std::vector<Speed> speeds(offers.size());
  for (int device = 0; device < std::ssize(offers); ++device) {
    if (timed[device]) speeds[device] = fleet_.speed(device);
  }
  Costs costs(graph_, fleet_.machine, offers, units, speeds, situation);
  for (int device = 0; device < std::ssize(offers); ++device)
    costs.problem.devices[device].capacity = fleet_.spare(device, *this);
  return costs;
}

Schedule Planner::predict(const Route& route, const Situation& situation) {
  const Units& units = *route.units;
  const bool is_timed = policy_.strategy == Strategy::fastest;
  const Costs costs = costs_of(route.offers, units, situation,
                               is_timed ? units.competes : std::vector<bool>(route.offers.size()));
  return Timeline(costs.problem).replay(route.schedule);
}

Planner::Choice Planner::plan(const Situation& situation, int gear) {
  claimed_.clear();  // of a route that failed to compile
  for (;;) {
    const Offers offers = offers_for(situation, gear);
    const auto units = std::make_shared<const Units>(graph_, fleet_.machine, offers);
    const bool is_timed = policy_.strategy == Strategy::fastest;
    const Costs costs = costs_of(offers, *units, situation,
                                 is_timed ? units->competes : std::vector<bool>(offers.size()));
    const std::vector<Schedule> schedules =
        choose(costs.problem, *units, policy_.goal, policy_.strategy);

    bool is_settled = true;
    for (const Schedule& schedule : schedules) {
      for (const int device : devices_in(schedule))
        is_settled &= fleet_.try_open(device) && !offers[device]->is_guess;
    }
    if (!is_settled || make_room(schedules.front(), *units)) continue;

    Choice choice;
    for (const Schedule& schedule : schedules) {
      const bool is_geared = std::ranges::any_of(devices_in(schedule), [&](int device) {
        return sizing_for(device, situation, gear).is_fixed;
      });
      const auto route = route_for({offers, units, schedule, is_geared ? gear : kNoGear},
                                   costs.problem, situation, choice.routes.empty());
      const auto is_it = [&](const auto& earlier) { return earlier.lock() == route; };
      if (!route || std::ranges::any_of(choice.routes, is_it)) continue;
      choice.routes.push_back(route);
      Schedule& taken = choice.schedules.emplace_back(
          is_same(route->schedule, schedule) ? schedule : predict(*route, situation));
      for (const int device : devices_in(taken)) {
        route->schedule.memory[device] =
            std::max(route->schedule.memory[device], taken.memory[device]);
        choice.is_tight |= !has_room(device, growth_of(costs.problem), costs.problem);
      }
      taken.partitions = {};
    }
    const auto is_emulated = [&](int device) {
      return fleet_.machine[device].listed.is(YOKE_EMULATED);
    };
    const auto fastest = choice.routes.front().lock();
    choice.rests_on_profiles = is_timed && policy_.goal == Goal::latency &&
                               policy_.style == Policy::Style::tuned &&
                               fastest->units->has_choice() &&
                               std::ranges::none_of(devices_in(fastest->schedule), is_emulated);
    choice.departures = departures_;
    return choice;
  }
}

// Whether other stages had to give way. Throws if the schedule is too large even without them.
bool Planner::make_room(const Schedule& schedule, const Units& units) {
  for (const int device : devices_in(schedule)) {
    const double allowed = fleet_.allowed(device, *this);
    if (schedule.memory[device] <= allowed) continue;
    if (units.need(device) && fleet_.make_room(device, *this)) return true;
    constexpr double kMebibyte = 1 << 20;
    const ListedDevice& listed = fleet_.machine[device].listed;
    throw DeviceError(fmt::format(
        "the model does not fit: device \"{}\" has {:.1f} MiB of memory for it, and what {} needs "
        "{:.1f} MiB. Raise `memory`, change the pins or add a device",
        listed.name, std::max(allowed, 0.0) / kMebibyte,
        listed.is(YOKE_EMULATED) ? "it accepts" : "no other device can take",
        schedule.memory[device] / kMebibyte));
  }
  return false;
}

bool Planner::has_room(int device, double more, const Problem& problem) const {
  return more <= 0 || bytes_on(device) + more <= problem.devices[device].capacity;
}

// One that exists, if it is nearly as good or there is no way to make another. Only the first of a
// choice may take the place of others; a further one that has no room is null.
std::shared_ptr<Route> Planner::route_for(Route wanted, const Problem& problem,
                                          const Situation& situation, bool is_first) {
  std::shared_ptr<Route> nearest;
  double least = kNever;
  for (const auto& route : routes_) {
    if (route->gear != kNoGear && route->gear != wanted.gear) continue;
    const Schedule schedule = predict(*route, situation);
    const bool is_like = devices_in(schedule) == devices_in(wanted.schedule);
    if (is_like && !wanted.units->has_choice()) return route;
    const auto can_grow = [&](int device) {
      return has_room(device, schedule.memory[device] - route->schedule.memory[device], problem);
    };
    if (!schedule.fits || !std::ranges::all_of(devices_in(schedule), can_grow)) continue;
    const bool keeps_up = is_like && kWorthARoute * schedule.busiest <= wanted.schedule.busiest;
    if (kWorthARoute * schedule.time <= wanted.schedule.time &&
        (keeps_up || policy_.goal == Goal::latency) && policy_.strategy == Strategy::fastest) {
      return route;
    }
    if (is_like && policy_.strategy == Strategy::first_accepts) return route;
    if (schedule.time < least) std::tie(least, nearest) = std::pair(schedule.time, route);
  }
  if (!is_first) nearest.reset();
  for (int device = 0; wanted.gear == kNoGear && device < problem.device_count(); ++device) {
    if (has_room(device, wanted.schedule.memory[device], problem)) continue;
    if (!is_first || (nearest && devices_in(nearest->schedule).contains(device))) return nearest;
    leave(device);
  }
  if (wanted.gear == kNoGear && routes_.size() >= kMaxRoutes + gears_.symbols.size() &&
      (nearest || !is_first)) {
    return nearest;
  }
  try {
    compile(wanted, situation);
  } catch (const DeviceFailure& failure) {
    // A route that works on the device is not given up for one that has no room beside it.
    const int device = fleet_.device_of(failure).value_or(kNoDevice);
    const auto uses_it = [&](const std::shared_ptr<Route>& route) {
      return route && devices_in(route->schedule).contains(device);
    };
    const bool has_another = is_first ? uses_it(nearest) : std::ranges::any_of(routes_, uses_it);
    if (failure.status != YOKE_OUT_OF_MEMORY || !has_another) throw;
    fleet_.note_shortage(device, failure);
    claimed_.clear();
    return nearest;
  }
  return routes_.emplace_back(std::make_shared<Route>(std::move(wanted)));
}

void Planner::compile(Route& route, const Situation& situation) {
  std::vector<std::shared_ptr<const Device>> devices(route.offers.size());
  std::vector<Sizing> sizings(route.offers.size());
  for (const int device : devices_in(route.schedule)) {
    devices[device] = fleet_.machine.open(device);
    sizings[device] = sizing_for(device, situation, route.gear);
  }
  claimed_ = route.schedule.memory;
  Graph graph = graph_;
  std::vector<Partition> partitions = partition(graph, route.schedule, *route.units, route.offers,
                                                devices, sizings, policy_.calculator);
  const bool is_plain = policy_.style == Policy::Style::plain;
  if (is_plain) partitions = split_by_node(graph, partitions);

  std::erase_if(programs_, [](const auto& entry) { return entry.second.handle.expired(); });
  std::vector<Program> programs;
  for (const auto& [device, part] : partitions) {
    Program& program = programs.emplace_back();
    if (part.nodes.empty()) continue;
    std::vector<int64_t> key{reinterpret_cast<intptr_t>(devices[device].get()),
                             sizings[device].is_fixed ? route.gear : kNoGear,
                             std::ssize(part.nodes)};
    for (const auto* list : {&part.inputs, &part.outputs})
      key.insert(key.end(), list->begin(), list->end());
    for (const size_t i : part.nodes) key.push_back(std::ranges::max(graph.nodes[i].outputs));
    Compiled& compiled = programs_[std::move(key)];
    program = {compiled.handle.lock(), compiled.symbols};
    if (!program.handle) program = devices[device]->compile(graph, part, sizings[device]);
    compiled = {program.handle, program.symbols};
  }
  Plan plan(graph, std::move(devices), std::move(partitions), route.schedule.overlaps && !is_plain);
  route.executable =
      std::make_unique<const Executable>(std::move(graph), std::move(plan), std::move(programs));
  claimed_.clear();
}

void Planner::explain(Explainer& explainer, const Route& route, const Situation& situation) {
  const Machine& machine = fleet_.machine;
  const bool weighs = route.units->has_choice() && policy_.strategy == Strategy::fastest;
  std::vector<bool> measured =
      weighs ? route.units->competes : std::vector<bool>(route.offers.size());
  std::vector<bool> is_timed(measured.size(), true);
  for (const int device : devices_in(route.schedule)) {
    measured[device] = true;
    is_timed[device] = !machine[device].listed.is(YOKE_EMULATED) || has_own_times(route, device);
  }
  const Costs costs = costs_of(route.offers, *route.units, situation, measured);
  const Schedule schedule = Timeline(costs.problem).replay(route.schedule);
  explainer.add_stage(
      {graph_, *route.units, route.offers, situation, costs, schedule,
       reasons_for(costs.problem, schedule, *route.units, route.offers, machine, policy_.strategy),
       is_timed, route.executable->graph(), route.executable->plan(),
       weighs ? alternatives_of(costs.problem, machine) : std::vector<Explanation::Alternative>()});
}

}  // namespace yoke
