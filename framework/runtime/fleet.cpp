// The speed, load and failures of a session's devices.
#include "runtime/fleet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <yoke/log.hpp>

#include "scheduler/measure.hpp"

namespace yoke {

bool Fleet::has_other_devices() const {
  for (int device = 0; device < machine.size(); ++device) {
    if (!machine[device].listed.is_host && !machine[device].is_custom) return true;
  }
  return false;
}

bool Fleet::try_open(int device) {
  Machine::Candidate& candidate = machine[device];
  try {
    machine.open(device);
    return true;
  } catch (const DeviceError& error) {
    if (machine.is_listed() || candidate.is_pinned || !candidate.failure.empty()) throw;
    if (!std::exchange(candidate.takes_unpinned, false)) return false;
    log(LogLevel::warning, notes.emplace_back(fmt::format("{}; planned without it", error.what())));
    return false;
  }
}

Speed Fleet::speed(int device) {
  const Machine::Candidate& candidate = machine[device];
  std::shared_ptr<const Profile>& profile = records_[device].profile;
  if (!profile) profile = find_profile(device);
  const auto measured = corrections_.find(candidate.listed.name);
  return {profile.get(), measured != corrections_.end() ? measured->second : std::span<float>()};
}

std::shared_ptr<const Profile> Fleet::find_profile(int device) {
  if (machine[device].listed.is(YOKE_EMULATED) || machine[device].is_custom) {
    Profile untimed = Profile::nominal();
    untimed.launch = 0;
    return std::make_shared<const Profile>(untimed);
  }
  // One device at a time, since each would slow the other; and once in a process, cache or none.
  auto& [measuring, known] =
      of_this_process<std::pair<std::mutex, std::map<std::string, Profile>>>();
  const std::lock_guard lock(measuring);
  const std::string key = fmt::format("{}\n{}", Profile::kVersion, machine.identity(device));
  const Cache* cache = machine.services().cache.get();
  const std::optional<Profile> stored =
      Profile::from_json(cache != nullptr ? cache->get("profile", key).text() : "");
  // A later process measures again after a disturbance, unless that seems to be the device's way.
  constexpr int kMostDoubts = 3;
  if (stored && (stored->doubts == 0 || stored->doubts >= kMostDoubts || known.contains(key)))
    return std::make_shared<const Profile>(*stored);
  if (!known.contains(key)) {
    const bool is_gone = !machine[device].device && !machine[device].failure.empty();
    if (is_gone || !try_open(device)) return std::make_shared<const Profile>(Profile::nominal());
    log(LogLevel::info, fmt::format("timing device \"{}\", once", machine[device].listed.name));
    Profile& measured = known[key] = measure(machine[device].device, machine[device].memory);
    if (stored && measured.doubts > 0) measured.doubts += stored->doubts;
  }
  if (cache != nullptr) cache->put("profile", key, Blob::of(known.at(key).to_json()));
  return std::make_shared<const Profile>(known.at(key));
}

double Fleet::held_by_others(int device, const Tenant* tenant) const {
  double held = 0;
  for (const Tenant* other : tenants) held += other == tenant ? 0 : other->bytes_on(device);
  return held;
}

double Fleet::allowed(int device, const Tenant& tenant) const {
  if (machine[device].memory == UINT64_MAX) return kNever;
  return static_cast<double>(machine[device].memory) - held_by_others(device, &tenant);
}

double Fleet::spare(int device, const Tenant& tenant) const {
  const auto record = records_.find(device);
  if (record == records_.end() || record->second.proven_room == kNever)
    return allowed(device, tenant);
  return record->second.proven_room - held_by_others(device, &tenant);
}

bool Fleet::make_room(int device, const Tenant& tenant) {
  bool is_made = false;
  for (Tenant* other : tenants) {
    if (other == &tenant || other->bytes_on(device) == 0 || other->needs(device)) continue;
    other->leave(device);
    is_made = true;
  }
  return is_made;
}

void Fleet::note_shortage(int device, const DeviceFailure& failure) {
  double& room = records_[device].proven_room;
  room = std::min(room, held_by_others(device, nullptr) - 1);
  const std::string note = fmt::format("{}; it keeps the plans that it has", failure.what());
  if (std::ranges::count(notes, note) == 0) log(LogLevel::warning, notes.emplace_back(note));
}

std::optional<int> Fleet::device_of(const DeviceFailure& failure) const {
  for (int device = 0; device < machine.size(); ++device) {
    if (machine[device].device.get() == failure.device) return device;
  }
  return {};
}

bool Fleet::recover(const DeviceFailure& failure, int changes_before) {
  constexpr double kShrinking = 0.6;
  constexpr int kMostShortages = 3;
  const std::lock_guard lock(mutex);
  const std::optional<int> failed = device_of(failure);
  if (!failed) return changes_ != changes_before;  // another run has dealt with it
  const int device = *failed;
  Machine::Candidate& candidate = machine[device];
  if (candidate.listed.is_host || candidate.is_custom) return false;

  const bool is_needed = candidate.is_pinned || machine.size() == 1;
  const bool is_spent = !candidate.failure.empty() && changes_ == changes_before;
  const double held = held_by_others(device, nullptr);
  if (failure.status == YOKE_DEVICE_LOST || (!is_needed && !is_spent)) {
    for (Tenant* tenant : tenants) tenant->leave(device);
  }
  if (failure.status == YOKE_DEVICE_LOST) candidate.device.reset();
  if (is_needed || is_spent) return false;
  if (!candidate.failure.empty()) return true;

  Record& record = records_[device];
  const bool may_shrink =
      failure.status == YOKE_OUT_OF_MEMORY && record.shortages++ < kMostShortages;
  if (may_shrink) {
    record.proven_room = kShrinking * std::min(held, record.proven_room);
  } else {
    candidate.failure = failure.what();
    candidate.device.reset();  // so that it is not even asked, unless a node can run nowhere else
  }
  log(LogLevel::warning,
      notes.emplace_back(fmt::format("{}; planned again {}", failure.what(),
                                     may_shrink ? "with less on it" : "without it")));
  ++changes_;
  return true;
}

Fleet::Booking::Booking(Fleet& fleet, std::span<const Schedule> schedules) : fleet_(fleet) {
  const std::lock_guard lock(fleet.backlog_mutex_);
  double soonest = kNever;
  for (size_t i = 0; i < schedules.size(); ++i) {
    const std::vector<double>& loads = schedules[i].loads;
    fleet.backlog_.resize(std::max(fleet.backlog_.size(), loads.size()));
    double end = schedules[i].time;
    for (size_t cores = 0; cores < loads.size(); ++cores) {
      if (loads[cores] > 0) end = std::max(end, fleet.backlog_[cores] + loads[cores]);
    }
    if (end < soonest) std::tie(soonest, chosen) = std::pair(end, i);
  }
  loads_ = schedules[chosen].loads;
  for (size_t cores = 0; cores < loads_.size(); ++cores) fleet.backlog_[cores] += loads_[cores];
}

Fleet::Booking::~Booking() {
  const std::lock_guard lock(fleet_.backlog_mutex_);
  for (size_t cores = 0; cores < loads_.size(); ++cores) fleet_.backlog_[cores] -= loads_[cores];
}

}  // namespace yoke
