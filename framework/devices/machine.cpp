// The devices that one session may use.
#include "devices/machine.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <yoke/log.hpp>

#include "devices/custom_device.hpp"
#include "devices/survey.hpp"
#include "devices/threads.hpp"
#include "formats/options.hpp"
#include "tensor/spelling.hpp"

namespace yoke {
namespace {

// "OpenCL:0" and "opencl" are one device.
std::string canonical(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name.ends_with(":0")) name.resize(name.size() - 2);
  return name;
}

ListedDevice choose(const std::vector<ListedDevice>& devices, const std::string& name,
                    const std::string& match) {
  const bool any_index = !match.empty() && name.find(':') == std::string::npos;
  std::vector<std::string> present;
  for (const ListedDevice& device : devices) {
    const bool fits =
        match.empty() || fnmatch(match.c_str(), device.description.c_str(), FNM_CASEFOLD) == 0;
    if (fits && (any_index || device.name == name)) return device;
    present.push_back(fmt::format("{} ({})", device.name, device.description));
  }
  throw DeviceError(fmt::format("{}the plugin has only {}",
                                match.empty() ? "" : fmt::format("none matches \"{}\"; ", match),
                                fmt::join(present, ", ")));
}

std::string plugin_of(const std::string& device) { return device.substr(0, device.find(':')); }

std::vector<FoundPlugin> plugins_for(const Options& options) {
  std::vector<std::string> names;
  names.reserve(options.devices.size());
  for (const DeviceChoice& choice : options.devices)
    names.push_back(plugin_of(canonical(choice.name)));
  return names.empty() ? find_plugins(options.plugins) : find_plugins(options.plugins, names);
}

Machine::Candidate candidate_of(const ListedDevice& listed) {
  const bool is_bounded = listed.memory_bytes > 0 && !listed.is_host;
  return {.listed = listed,
          .alias = listed.name,
          .takes_unpinned = listed.only_when_asked().empty(),
          .memory = is_bounded ? listed.memory_bytes : UINT64_MAX};
}

// What other runtimes call one.
bool means_a_gpu(const std::string& name) {
  return name.starts_with("gpu") || name.starts_with("cuda");
}

std::string gpu_advice(const std::vector<FoundPlugin>& plugins, const Cache* cache) {
  for (const FoundPlugin& found : std::span(plugins).subspan(1)) {
    try {
      for (const ListedDevice& listed : survey(found, cache)) {
        if (listed.kind == "gpu")
          return fmt::format(" Did you mean \"{}\", the GPU {}?", listed.name, listed.description);
      }
    } catch (const DeviceError&) {
      continue;  // `yoke devices` tells why
    }
  }
  return " None of them finds a GPU here; `yoke devices` lists what they find.";
}

}  // namespace

Machine::Machine(const Options& options, std::shared_ptr<CompiledFile> compiled)
    : plugins_(plugins_for(options)),
      services_{thread_count(options.threads), Cache::open(options.cache, std::move(compiled))},
      listed_(!options.devices.empty()) {
  if (options.threads < 0) {
    throw ConfigError(fmt::format("threads: expected 0 or more, got {}", options.threads));
  }
  listed_ ? add_listed(options) : add_available();
  if (const yoke_plugin* table = custom_plugin()) {
    const auto plugin = std::make_shared<const Plugin>("custom", *table, services_);
    Candidate& custom = candidates_.emplace_back(candidate_of(plugin->list().front()));
    custom.is_custom = true;
    custom.device = std::make_shared<const Device>(plugin, custom.listed);
  }
  for (const auto& limit : options.memory)
    at_line(line_of(options, "memory", limit.first),
            [&] { limit_memory(limit.first, limit.second); });
}

void Machine::add_listed(const Options& options) {
  for (const DeviceChoice& choice : options.devices) {
    const std::string line = line_of(options, "devices", choice.name);
    try {
      Candidate added = at_line(line, [&] { return opened(choice); });
      const auto same = [&](const Candidate& c) { return c.listed.name == added.listed.name; };
      if (std::ranges::any_of(candidates_, same)) {
        throw ConfigError(
            fmt::format("{}devices: \"{}\" is listed twice", line, added.listed.name));
      }
      added.takes_unpinned = true;
      candidates_.push_back(std::move(added));
    } catch (const DeviceError& error) {
      if (!choice.optional) throw;
      log(LogLevel::info, fmt::format("{}; it is optional, and left out", error.what()));
      absent_.push_back(canonical(choice.name));
    }
  }
  if (candidates_.empty()) throw DeviceError("none of the listed devices is available");
}

void Machine::add_available() {
  candidates_.emplace_back(candidate_of(host()->listed())).device = host();
  for (const FoundPlugin& found : std::span(plugins_).subspan(1)) {
    try {
      for (const ListedDevice& listed : survey(found, services_.cache.get())) {
        if (listed.only_when_asked().empty()) candidates_.push_back(candidate_of(listed));
      }
    } catch (const DeviceError& error) {
      log(LogLevel::info,
          fmt::format("device \"{}\" is not available: {}", found.manifest.name, error.what()));
    }
  }
}

// Without a list, one file may serve machines that have the device and machines that do not.
void Machine::limit_memory(const std::string& name, uint64_t bytes) {
  const auto is_its_plugin = [&](const FoundPlugin& found) {
    return found.manifest.name == plugin_of(canonical(name));
  };
  if (!listed_ && !find(canonical(name)) && std::ranges::any_of(plugins_, is_its_plugin)) {
    limits_[canonical(name)] = bytes;
  } else if (const auto index = named(name, "memory")) {
    candidates_[*index].memory = std::min(candidates_[*index].memory, bytes);
  }
}

Machine::Candidate Machine::opened(const DeviceChoice& choice) const {
  const std::string name = canonical(choice.name);
  std::shared_ptr<const Plugin> plugin;
  Candidate candidate;
  try {
    std::vector<std::string> known;
    for (const FoundPlugin& found : plugins_) {
      known.push_back(found.manifest.name);
      if (known.back() != plugin_of(name)) continue;
      plugin = std::make_shared<const Plugin>(found, choice.options, services_);
    }
    if (!plugin) {
      const std::string advice = means_a_gpu(name) && !choice.optional
                                     ? gpu_advice(plugins_, services_.cache.get())
                                     : did_you_mean(plugin_of(name), known);
      throw DeviceError(
          fmt::format("no plugin has that name; there are: {}.{}", fmt::join(known, ", "), advice));
    }
    candidate = candidate_of(choose(plugin->list(), name, choice.match));
  } catch (const DeviceError& error) {
    throw DeviceError(fmt::format("device \"{}\" is not available: {}", choice.name, error.what()));
  }
  candidate.alias = name;
  candidate.options = choice.options;
  candidate.device = std::make_shared<const Device>(plugin, candidate.listed);
  return candidate;
}

const std::shared_ptr<const Device>& Machine::open(int index) {
  Candidate& candidate = candidates_[index];
  if (!candidate.device) {
    DeviceChoice choice(candidate.listed.name);
    choice.options = candidate.options;
    const Candidate fresh = opened(choice);
    candidate.listed = fresh.listed;
    candidate.device = fresh.device;
  }
  return candidate.device;
}

std::string Machine::identity(int index) const {
  const Candidate& candidate = candidates_[index];
  const ListedDevice& listed = candidate.listed;
  Manifest manifest;
  for (const FoundPlugin& found : plugins_) {
    if (found.manifest.name == plugin_of(listed.name)) manifest = found.manifest;
  }
  for (const auto& [key, value] : candidate.options) manifest.options[key] = value;
  return fmt::format("{}{}\n{}\n{}\n{}", identity_of(manifest), listed.id, listed.description,
                     listed.version, services_.threads);
}

std::optional<int> Machine::find(const std::string& name) const {
  auto found = std::ranges::find_if(candidates_, [&](auto& c) { return c.listed.name == name; });
  if (found == candidates_.end()) found = std::ranges::find(candidates_, name, &Candidate::alias);
  if (found == candidates_.end()) return {};
  return static_cast<int>(found - candidates_.begin());
}

std::string Machine::names() const {
  std::string names;
  for (const Candidate& c : candidates_) names += (names.empty() ? "" : ", ") + c.listed.name;
  return names;
}

std::optional<int> Machine::in_use(const std::string& name) const {
  const std::optional<int> index = find(canonical(name));
  if (index || canonical(name) == "host" || std::ranges::count(absent_, canonical(name)) > 0)
    return index;
  throw InputError(fmt::format("the session has no device \"{}\"; it has: {}", name, names()));
}

std::optional<int> Machine::named(const std::string& name, std::string_view setting) {
  if (const auto index = find(canonical(name))) return index;
  if (std::ranges::count(absent_, canonical(name)) > 0) return {};
  if (listed_) {
    throw ConfigError(fmt::format("{} names the device \"{}\", but `devices` allows only {}",
                                  setting, name, names()));
  }
  Candidate& added = candidates_.emplace_back(opened(name));
  added.takes_unpinned = false;
  if (limits_.contains(added.alias)) added.memory = std::min(added.memory, limits_[added.alias]);
  return size() - 1;
}

std::shared_ptr<const Device> Machine::host() {
  if (host_) return host_;
  if (plugins_.empty() || !plugins_.front().manifest.host) {
    std::string problems;
    for (const FoundPlugin& found : plugins_) {
      if (!found.problem.empty()) problems += "; " + found.problem;
    }
    throw DeviceError("no plugin's manifest says `host: true`, so yoke has no device of its own" +
                      problems);
  }
  const std::string& name = plugins_.front().manifest.name;
  const auto index = find(name);
  return host_ = index ? open(*index) : opened(name).device;
}

}  // namespace yoke
