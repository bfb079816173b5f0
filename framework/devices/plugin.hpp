// A plugin's library, loaded, with the options and services that the host gives it.
#pragma once

#include <yoke_plugin.h>

#include <map>
#include <string>
#include <vector>

#include "devices/cache.hpp"
#include "devices/discovery.hpp"

namespace yoke {

struct ListedDevice {
  int index = 0;
  std::string name;  // "opencl" for a plugin's first device, then "opencl:1"
  std::string id, description, kind, version;
  uint64_t memory_bytes = 0, types = 0;
  uint32_t flags = 0;
  std::vector<std::pair<std::string, std::string>> properties;
  bool is_host = false;
  bool has_own_memory = false;

  bool is(uint32_t flag) const { return (flags & flag) != 0; }
  bool runs_on_host_cores() const { return is_host || is(YOKE_SHARES_HOST_CORES); }
  // Why it is not used by default; empty if it is.
  std::string_view only_when_asked() const;
};

// What a session offers its plugins.
struct Services {
  int threads = 1;
  std::shared_ptr<Cache> cache;
};

// The library's file and the options: what a plugin's results depend on, short of its device.
std::string identity_of(const Manifest& manifest);

class Plugin {
 public:
  // Throws DeviceError if the library cannot be loaded or does not speak this ABI.
  Plugin(const FoundPlugin& found, const std::map<std::string, std::string>& options,
         Services services);
  // One that is part of libyoke.
  Plugin(const std::string& name, const yoke_plugin& table, Services services);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  // Never empty: throws DeviceError with the plugin's reason instead.
  std::vector<ListedDevice> list() const;

  const yoke_plugin& table() const { return table_; }
  const yoke_host& host() const { return host_; }
  const Cache* cache() const { return services_.cache.get(); }
  const Manifest& manifest() const { return manifest_; }  // with the user's options
  // A driver's threads and handles do not survive fork. Only the host's own plugin does.
  bool lost_to_fork() const;

 private:
  struct Host : yoke_host {
    const Plugin* plugin;
  };
  void offer_services();

  Manifest manifest_;
  Services services_;
  std::string identity_;
  yoke_plugin table_{};
  int loaded_in_generation_ = 0;
  std::vector<yoke_option> options_;
  Host host_{};
};

}  // namespace yoke
