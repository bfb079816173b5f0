// Picks the plan that suits each run's sizes.
#include "runtime/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <yoke/log.hpp>

#include "runtime/review.hpp"

namespace yoke {
namespace {

// Forgetting one costs a search, and no compiling.
constexpr size_t kMaxEntries = 64;

std::vector<int> symbols_of(const Graph& graph) {
  Dims sizes;
  for (const Value& value : graph.values) {
    for (const auto* list : {&value.shape, &value.elements}) {
      if (!*list) continue;
      std::ranges::copy_if(**list, std::back_inserter(sizes),
                           [](const Dim& dim) { return !dim.is_static() && !dim.is_unknown(); });
    }
  }
  return symbols_in(std::move(sizes));
}

// A stage whose sizes a run reveals has none.
Gears gears_for(const std::vector<int>& symbols, Gears gears) {
  std::erase_if(gears.symbols, [&](const std::vector<int64_t>& gear) {
    return symbols.empty() || std::ranges::max(symbols) >= std::ssize(gear);
  });
  return gears;
}

}  // namespace

std::vector<int64_t> assumed_symbols(const Graph& graph) {
  constexpr int64_t kUsualSize = 128;
  std::vector<int64_t> symbols(graph.symbol_count, kUsualSize);
  for (const Port& input : graph.inputs) {
    const std::optional<Dims>& shape = graph.values[input.value].shape;
    if (!shape || shape->empty()) continue;
    if (const int symbol = shape->front().symbol_index().value_or(-1); symbol >= 0)
      symbols[symbol] = 1;
  }
  return symbols;
}

Dispatcher::Dispatcher(Graph graph, Fleet& fleet, const Policy& policy, const Gears& gears)
    : fleet_(fleet),
      symbols_(symbols_of(graph)),
      planner_(std::move(graph), fleet, policy, gears_for(symbols_, gears)) {
  const Machine& machine = fleet.machine;
  for (int device = 0; device < machine.size(); ++device)
    memories_.push_back(machine[device].listed.has_own_memory ? machine[device].listed.name : "");
  const auto& geared = planner_.gears().symbols;
  latest_symbols_ = geared.empty() ? assumed_symbols(planner_.graph()) : geared.front();
  latest_key_ = key_of(latest_symbols_);
  if (policy.style == Policy::Style::asked) return;

  plan_ahead();
  const Machine::Candidate& first = machine[0];
  if (machine.size() == 1 && first.listed.is_host && first.memory == UINT64_MAX &&
      !first.listed.is(YOKE_STATIC_SHAPES)) {
    only_ = find(latest_key_, latest_symbols_).routes.front();
    planner_.release_weights();
  }
}

void Dispatcher::plan_ahead() const {
  const auto& geared = planner_.gears().symbols;
  for (const auto& symbols : geared) find(key_of(symbols), symbols);
  if (planner_.serves_any_shape()) return;
  const auto is_planned = [&](const std::vector<int64_t>& symbols) {
    Key key = key_of(symbols);
    key.gear = kNoGear;
    try {
      return find(key, symbols).entry != nullptr;
    } catch (const ModelError&) {
      throw;
    } catch (const DeviceFailure&) {
      if (geared.empty()) throw;
    } catch (const Error&) {
      if (geared.empty() && symbols_.empty()) throw;
    }
    return false;
  };
  // With gears, having no other plan is an error only for a run that matches none of them.
  if (is_planned(geared.empty() ? assumed_symbols(planner_.graph()) : geared.front()) ||
      !geared.empty())
    return;
  // Sizes that are merely assumed must not be what does not fit.
  const std::vector<int64_t> least(planner_.graph().symbol_count, 1);
  find(key_of(least), least);
  remember(key_of(least), least, nullptr);
}

double Dispatcher::size_of(const std::vector<int64_t>& symbols) const {
  double size = 1;
  for (const int symbol : symbols_)
    size *= static_cast<double>(std::max<int64_t>(symbols[symbol], 1));
  return size;
}

Dispatcher::Key Dispatcher::key_of(const std::vector<int64_t>& symbols,
                                   std::span<const Feed> inputs, const Wants& wants) const {
  Key key{.doublings = std::ilogb(size_of(symbols))};
  const auto& geared = planner_.gears().symbols;
  const auto gear = std::ranges::find_if(geared, [&](const std::vector<int64_t>& sizes) {
    return std::ranges::all_of(symbols_, [&](int i) { return sizes[i] == symbols[i]; });
  });
  if (gear != geared.end()) key.gear = static_cast<int>(gear - geared.begin());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* tensor = std::get_if<DeviceTensor>(inputs[i].datum);
    const auto memory = tensor ? std::ranges::find(memories_, tensor->device()) : memories_.end();
    if (memory == memories_.end()) continue;
    key.input_memories.resize(inputs.size(), kHostMemory);
    key.input_memories[i] = static_cast<int>(memory - memories_.begin());
  }
  for (size_t i = 0; i < wants.size(); ++i) {
    if (wants[i] != Want::kept && wants[i] != Want::anywhere) continue;
    key.stays.resize(wants.size());
    key.stays[i] = true;
  }
  return key;
}

Dispatcher::Found Dispatcher::known(const Key& key, const std::vector<int64_t>& symbols) const {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return {};
  Found found{*entry};
  for (const auto& route : found.entry->choice.routes) found.routes.push_back(route.lock());
  if (planner_.is_stale(found.entry->choice) || std::ranges::count(found.routes, nullptr) > 0 ||
      (found.entry->choice.is_tight && size_of(symbols) > found.entry->size)) {
    entries_.erase(entry);
    return {};
  }
  entries_.splice(entries_.begin(), entries_, entry);
  return found;
}

Dispatcher::Found Dispatcher::find(const Key& key, const std::vector<int64_t>& symbols) const {
  if (Found found = known(key, symbols); found.entry) return found;
  const std::lock_guard planning(fleet_.mutex);
  if (Found found = known(key, symbols); found.entry) return found;
  Planner::Choice choice = fleet_.surviving([&] {
    return planner_.plan({symbols, key.input_memories, key.stays}, key.gear);
  });
  Found found;
  for (const auto& route : choice.routes) found.routes.push_back(route.lock());
  const auto review = choice.rests_on_profiles ? std::make_shared<Review>() : nullptr;
  found.entry =
      std::make_shared<const Entry>(Entry{key, size_of(symbols), std::move(choice), review});
  const std::lock_guard lock(mutex_);
  entries_.push_front(found.entry);
  if (entries_.size() > kMaxEntries) entries_.pop_back();
  return found;
}

// If the first plan's runs belie its times, a second is made from theirs and timed in the same way.
// The one that was measured faster stays.
Dispatcher::Found Dispatcher::reviewed(Found found, const std::vector<int64_t>& symbols) const {
  constexpr double kClearlyFaster = 0.97;
  const Entry& entry = *found.entry;
  const std::vector<Review::Timing> timings = entry.review->take();
  if (timings.empty()) return found;

  const std::lock_guard planning(fleet_.mutex);
  Situation situation{symbols, entry.key.input_memories, entry.key.stays};
  auto next = std::make_shared<const Entry>(
      Entry{entry.key, entry.size, entry.choice, nullptr, entry.corrections});
  if (entry.rival) {
    const auto first = entry.rival->choice.routes.front().lock();
    if (first && pace_of(planner_, *first, situation, timings) > kClearlyFaster * entry.rival_pace)
      next = entry.rival;
  } else {
    const Route& route = *found.routes.front();
    const double pace = pace_of(planner_, route, situation, timings);
    situation.corrections = corrections_for(planner_, route, situation, timings);
    try {
      Planner::Choice choice = situation.corrections.empty() ? entry.choice : fleet_.surviving([&] {
        return planner_.plan(situation, entry.key.gear);
      });
      if (choice.routes.front().lock() != found.routes.front()) {
        const auto review = choice.rests_on_profiles ? std::make_shared<Review>() : nullptr;
        next = std::make_shared<const Entry>(Entry{entry.key, size_of(symbols), std::move(choice),
                                                   review, situation.corrections, next, pace});
      }
    } catch (const Error& error) {
      log(LogLevel::info, fmt::format("no plan was made from measured times: {}", error.what()));
    }
  }
  {
    const std::lock_guard lock(mutex_);
    std::ranges::replace(entries_, found.entry, next);
  }
  return find(entry.key, symbols);
}

void Dispatcher::remember(Key key, const std::vector<int64_t>& symbols,
                          std::shared_ptr<const Entry> entry) const {
  const std::lock_guard lock(mutex_);
  latest_key_ = std::move(key);
  latest_symbols_ = symbols;
  latest_plain_ = std::move(entry);
}

// A tiny model would notice the look-up.
std::shared_ptr<const Route> Dispatcher::same_as_latest(const std::vector<int64_t>& symbols) const {
  const std::lock_guard lock(mutex_);
  if (!latest_plain_ || symbols != latest_symbols_ || planner_.is_stale(latest_plain_->choice))
    return nullptr;
  return latest_plain_->choice.routes.front().lock();
}

Data Dispatcher::run(std::span<const Feed> inputs, const std::vector<int64_t>& symbols,
                     const Wants& wants, const RunControl& control) const {
  if (only_) {
    if (!symbols_.empty()) remember({}, symbols, nullptr);
    return only_->executable->run(inputs, symbols, wants, control);
  }
  const bool is_plain =
      wants.empty() && !control.shares_threads && std::ranges::none_of(inputs, &Feed::is_resident);
  if (const auto route = is_plain ? same_as_latest(symbols) : nullptr)
    return route->executable->run(inputs, symbols, wants, control);
  Key key = key_of(symbols, inputs, wants);
  Found found;
  try {
    found = find(key, symbols);
    // Compiling could make a run miss its deadline.
    if (found.entry->review && !control.deadline) found = reviewed(std::move(found), symbols);
  } catch (const ConfigError& error) {
    throw InputError(fmt::format("no plan serves inputs of these shapes: {}", error.what()));
  }
  const std::shared_ptr<Review>& review = found.entry->review;
  remember(std::move(key), symbols, is_plain && !review ? found.entry : nullptr);
  if (review && control.trace == nullptr && std::ranges::count(wants, Want::nothing) == 0)
    return review->run(*found.routes.front(), inputs, symbols, wants, control);
  if (!control.shares_threads)
    return found.routes.front()->executable->run(inputs, symbols, wants, control);
  const Fleet::Booking booking(fleet_, found.entry->choice.schedules);
  return found.routes[booking.chosen]->executable->run(inputs, symbols, wants, control);
}

// With several plans, which one will run is not yet known.
std::vector<bool> Dispatcher::inputs_for(const Wants& wants) const {
  return only_ ? only_->executable->inputs_for(wants)
               : std::vector(planner_.graph().inputs.size(), true);
}

bool Dispatcher::has_remote_memory() const {
  return std::ranges::count(memories_, "") < std::ssize(memories_);
}

void Dispatcher::prepare(const std::vector<int64_t>& symbols) const {
  if (only_) return only_->executable->prepare(symbols);
  for (const auto& route : find(key_of(symbols), symbols).routes)
    route->executable->prepare(symbols);
}

void Dispatcher::explain(Explainer& explainer) const {
  std::unique_lock lock(mutex_);
  const Key key = latest_key_;
  Situation situation{latest_symbols_, key.input_memories, key.stays};
  lock.unlock();
  if (only_) return planner_.explain(explainer, *only_, situation);

  const Found found = find(key, situation.symbols);
  situation.corrections = found.entry->corrections;
  planner_.explain(explainer, *found.routes.front(), situation);
  if (!situation.corrections.empty())
    explainer.add_note("planned again from the measured times of the first runs");
  const Gears& gears = planner_.gears();
  for (int device = 0; device < std::ssize(memories_) && !symbols_.empty(); ++device) {
    const ListedDevice& listed = fleet_.machine[device].listed;
    if (!listed.is(YOKE_STATIC_SHAPES)) continue;
    explainer.add_note(
        gears.symbols.empty()
            ? fmt::format("{} needs static shapes, and takes no node that lacks a gear",
                          listed.name)
            : fmt::format("{} has gears for {}; other shapes run without it", listed.name,
                          gears.text));
  }
  for (const auto& route : std::span(found.routes).subspan(1)) {
    std::set<std::string> names;
    for (const auto& device : route->executable->plan().devices) {
      if (device) names.insert(device->name());
    }
    explainer.add_note(fmt::format("while this plan's devices are busy, requests also run on {}",
                                   fmt::join(names, " with ")));
  }
}

void Dispatcher::add_refusals(std::vector<std::string>& refusals) const {
  const Offers offers = planner_.offers_for({latest_symbols_}, latest_key_.gear);
  const Graph& graph = planner_.graph();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const int origin : graph.nodes[i].origins) {
      if (refusals[origin].empty()) refusals[origin] = offers.front()->answers[i].refusal;
    }
  }
}

}  // namespace yoke
