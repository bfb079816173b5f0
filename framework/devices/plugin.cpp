// A plugin's library, loaded, with the options and services that the host gives it.
#include "devices/plugin.hpp"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <yoke/error.hpp>
#include <yoke/log.hpp>

#include "devices/build_id.hpp"
#include "devices/flat_constant.hpp"
#include "devices/probing.hpp"
#include "storage/fork.hpp"

namespace yoke {
namespace {

struct Library {
  boost::dll::shared_library handle;
  yoke_plugin table{};
  int generation = 0;
};

// Copies as much of the table as both sides know; what the plugin lacks stays null.
yoke_plugin read_table(const boost::dll::shared_library& library, const std::string& file) {
  constexpr const char* kEntry = "yoke_plugin_entry";
  if (!library.has(kEntry)) {
    throw DeviceError(fmt::format("{} is not a yoke plugin: it has no {}", file, kEntry));
  }
  const yoke_plugin* given = library.get<decltype(yoke_plugin_entry)>(kEntry)();
  if (given == nullptr) throw DeviceError(fmt::format("{} gave no table of functions", file));
  if (given->abi_major != YOKE_ABI_MAJOR) {
    throw DeviceError(fmt::format("{} was built for plugin ABI version {}, and this yoke has {}",
                                  file, given->abi_major, YOKE_ABI_MAJOR));
  }
  yoke_plugin table{};
  std::memcpy(&table, given, std::min(given->size, sizeof table));
  if (!table.list || !table.query || !table.compile || !table.run || !table.release) {
    throw DeviceError(fmt::format("{} lacks one of list, query, compile, run and release", file));
  }
  if (!table.alloc != !table.copy) {
    throw DeviceError(fmt::format("{} must have both alloc and copy, or neither", file));
  }
  return table;
}

// Libraries are never unloaded: threads that they started may still be running their code.
const Library& load_library(const Manifest& manifest) {
  static BriefMutex mutex;
  static auto* const loaded = new std::map<std::filesystem::path, Library>;
  const std::lock_guard lock(mutex);
  if (const auto found = loaded->find(manifest.library); found != loaded->end())
    return found->second;

  const std::string file = manifest.library.string();
  if (std::error_code absent; !exists(manifest.library, absent)) {
    throw DeviceError(
        fmt::format("the library {}, named by {}, does not exist", file, manifest.path.string()));
  }
  namespace mode = boost::dll::load_mode;
  boost::dll::shared_library handle;
  std::error_code error;
  handle.load(manifest.library, error, mode::rtld_now | mode::rtld_local);
  if (error) {
    const char* cause = dlerror();
    throw DeviceError(fmt::format("cannot load {}: {}", file, cause ? cause : error.message()));
  }
  const yoke_plugin table = read_table(handle, file);
  return (*loaded)[manifest.library] = {std::move(handle), table, fork_generation()};
}

void log_for_plugin(int32_t level, const char* message) noexcept {
  log(static_cast<LogLevel>(std::clamp<int32_t>(level, YOKE_LOG_DEBUG, YOKE_LOG_WARNING)), message);
}

void parallel_for(size_t count, void (*body)(void*, size_t), void* user) noexcept {
  tbb::parallel_for(size_t{0}, count, [=](size_t i) { body(user, i); });
}

}  // namespace

std::string_view ListedDevice::only_when_asked() const {
  if (is_host) return "";
  if (is(YOKE_EMULATED)) return "it is emulated";
  return is(YOKE_SHARES_HOST_CORES) ? "it shares the host's cores" : "";
}

std::string identity_of(const Manifest& manifest) {
  std::error_code absent;
  std::string identity =
      fmt::format("{}\n{} {}\n", manifest.name, file_size(manifest.library, absent),
                  build_of(manifest.library));
  for (const auto& [key, value] : manifest.options)
    identity += fmt::format("{} {} {}\n", key, value.size(), value);
  return identity;
}

Plugin::Plugin(const FoundPlugin& found, const std::map<std::string, std::string>& options,
               Services services)
    : manifest_(found.manifest), services_(std::move(services)) {
  if (!found.problem.empty()) throw DeviceError(found.problem);
  const Library& library = load_library(manifest_);
  table_ = library.table;
  loaded_in_generation_ = library.generation;
  if (lost_to_fork()) throw DeviceError("its driver was started before this process was forked");

  for (const auto& [key, value] : options) manifest_.options[key] = value;
  offer_services();
}

Plugin::Plugin(const std::string& name, const yoke_plugin& table, Services services)
    : manifest_{.name = name, .host = true}, services_(std::move(services)), table_(table) {
  offer_services();
}

void Plugin::offer_services() {
  for (const auto& [key, value] : manifest_.options)
    options_.push_back({key.c_str(), value.c_str()});
  host_ = {{sizeof(yoke_host), options_.data(), options_.size(), services_.threads, log_for_plugin,
            parallel_for},
           this};
  if (!services_.cache) return;
  identity_ = identity_of(manifest_);
  host_.cache_get = [](const yoke_host* host, const void* key, size_t length,
                       yoke_blob* blob) noexcept -> int32_t {
    const Plugin& self = *static_cast<const Host*>(host)->plugin;
    const Blob found = self.services_.cache->get(
        self.manifest_.name, self.identity_ + std::string(static_cast<const char*>(key), length),
        self.manifest_.host ? Cache::Holds::data : Cache::Holds::code);
    if (!found.data) return 0;
    *blob = lend(found);
    return 1;
  };
  host_.cache_put = [](const yoke_host* host, const void* key, size_t length,
                       yoke_blob blob) noexcept {
    if (!Probing::is_worth_caching(blob.bytes)) return blob.release(blob.owner);
    const Plugin& self = *static_cast<const Host*>(host)->plugin;
    self.services_.cache->put(
        self.manifest_.name, self.identity_ + std::string(static_cast<const char*>(key), length),
        {{blob.data, [blob](const void*) { blob.release(blob.owner); }}, blob.bytes});
  };
}

std::vector<ListedDevice> Plugin::list() const {
  std::vector<ListedDevice> devices;
  const auto add = [](void* user, const yoke_device_info* given) noexcept {
    yoke_device_info info{};
    std::memcpy(&info, given, std::min(given->size, sizeof info));
    const auto text = [](const char* chars) { return chars != nullptr ? chars : ""; };
    ListedDevice device{.id = text(info.id),
                        .description = text(info.description),
                        .kind = text(info.kind),
                        .version = text(info.version),
                        .memory_bytes = info.memory_bytes,
                        .types = info.types,
                        .flags = info.flags};
    for (const yoke_option& property : std::span(info.properties, info.property_count))
      device.properties.emplace_back(text(property.key), text(property.value));
    static_cast<std::vector<ListedDevice>*>(user)->push_back(std::move(device));
  };
  yoke_error error{};
  if (table_.list(&host_, add, &devices, &error) != YOKE_OK) throw DeviceError(error.message);
  if (devices.empty()) throw DeviceError("the plugin found no device");
  for (int index = 0; ListedDevice & device : devices) {
    device.name = index == 0 ? manifest_.name : fmt::format("{}:{}", manifest_.name, index);
    device.is_host = manifest_.host && index == 0;
    device.has_own_memory = table_.alloc != nullptr;
    device.index = index++;
  }
  return devices;
}

bool Plugin::lost_to_fork() const {
  return !manifest_.host && loaded_in_generation_ != fork_generation();
}

}  // namespace yoke
