// `yoke cache`: lists or clears the cache.
#include <fmt/chrono.h>

#include <nlohmann/json.hpp>
#include <yoke/cache.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace yoke::cli {
namespace {

std::string format_time(std::chrono::system_clock::time_point time) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

}  // namespace

void cache_command(const Request& request) {
  const CacheChoice choice = deploy(request).options.cache;
  const CacheContents cache = request.clear ? clear_cache(choice) : list_cache(choice);
  uint64_t total = 0;
  Json entries = Json::array();
  Table rows{{"kind", "size", "used", "file"}};
  for (const CacheEntry& entry : cache.entries) {
    total += entry.bytes;
    const std::string used = format_time(entry.used);
    entries.push_back({{"kind", entry.kind},
                       {"bytes", entry.bytes},
                       {"used", used},
                       {"path", entry.path.string()}});
    rows.push_back({entry.kind, format_bytes(entry.bytes), used, entry.path.filename()});
  }
  if (request.json) {
    return print_json({{"folder", cache.folder.string()},
                       {"bytes", total},
                       {"limit_bytes", cache.limit_bytes},
                       {"entries", entries}});
  }
  if (!request.clear && !cache.entries.empty()) print_table(rows);
  print(fmt::format("{}: {}{} {}, {}{}\n", cache.folder.string(), request.clear ? "removed " : "",
                    cache.entries.size(), cache.entries.size() == 1 ? "file" : "files",
                    format_bytes(total),
                    request.clear ? "" : " of at most " + format_bytes(cache.limit_bytes)));
}

}  // namespace yoke::cli
