// Finds the manifests of the plugins that are installed.
#include "devices/discovery.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <optional>
#include <sstream>
#include <yoke/devices.hpp>
#include <yoke/error.hpp>

#include "storage/fork.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

// Resolved as the library loads: its name may be relative to a directory that the program leaves.
const fs::path kInstalled = [] {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&installed_folder), &library);
  std::error_code ignored;
  return fs::canonical(library.dli_fname, ignored).parent_path() / "yoke";
}();

BriefMutex mutex;  // for the next two
std::vector<fs::path> added_places;
std::map<fs::path, std::pair<std::string, Manifest>> parsed;  // with the text that each came from

// None unless it is a short regular file.
std::optional<std::string> text_of(const fs::path& path) {
  constexpr size_t kLongest = 64 << 10;
  std::error_code absent;
  const uintmax_t bytes = fs::file_size(path, absent);
  if (absent || bytes > kLongest) return {};
  std::string text(bytes, '\0');
  std::ifstream(path).read(text.data(), std::ssize(text));
  return text;
}

// Every session looks for plugins, and parsing is most of the cost. The text is compared because a
// file's times are too coarse to show a quick change.
Manifest load_manifest(const fs::path& path) {
  const std::optional<std::string> text = path.is_absolute() ? text_of(path) : std::nullopt;
  if (!text) return Manifest::load(path);
  const std::lock_guard lock(mutex);
  auto found = parsed.find(path);
  if (found == parsed.end() || found->second.first != text)
    found = parsed.insert_or_assign(path, std::pair(*text, Manifest::load(path))).first;
  return found->second.second;
}

std::vector<fs::path> standard_places() {
  std::vector<fs::path> places;
  std::istringstream list(environment("YOKE_PLUGIN_PATH"));
  for (std::string entry; std::getline(list, entry, ':');) {
    if (!entry.empty()) places.emplace_back(entry);
  }
  {
    const std::lock_guard lock(mutex);
    places.insert(places.end(), added_places.begin(), added_places.end());
  }
  fs::path config = environment("XDG_CONFIG_HOME");
  if (!config.is_absolute()) config = fs::path(environment("HOME")) / ".config";
  for (const fs::path& place :
       {config / "yoke/plugins.d", fs::path("/etc/yoke/plugins.d"), kInstalled}) {
    if (place.is_absolute()) places.push_back(place);
  }
  return places;
}

std::vector<fs::path> manifests_in(const fs::path& place) {
  std::error_code absent;
  if (fs::is_regular_file(place, absent)) return {place};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(place, absent)) {
    const fs::path& file = entry.path();
    const bool hidden = file.filename().string().starts_with('.');
    if (!hidden && (file.extension() == ".yaml" || file.extension() == ".yml"))
      files.push_back(file);
  }
  std::sort(files.begin(), files.end());
  return files;
}

using Found = std::vector<FoundPlugin>;

Found search(const std::vector<fs::path>& given,
             const std::function<bool(const Found&)>& is_enough) {
  Found found;
  const auto add = [&](FoundPlugin plugin) {
    const auto same = [&](const FoundPlugin& p) { return p.manifest.name == plugin.manifest.name; };
    if (std::none_of(found.begin(), found.end(), same)) found.push_back(std::move(plugin));
  };
  const auto look_in = [&](const fs::path& place) {
    for (const fs::path& file : manifests_in(place)) {
      if (is_enough(found)) return;
      try {
        add({load_manifest(file)});
      } catch (const ConfigError& error) {
        add({{.path = file, .name = file.stem()}, error.what()});
      }
    }
  };
  for (const fs::path& place : given) {
    if (std::error_code absent; fs::is_directory(place, absent)) {
      look_in(place);
    } else {
      add({load_manifest(place)});
    }
  }
  for (const fs::path& place : standard_places()) look_in(place);
  std::stable_partition(found.begin(), found.end(), [](auto& p) { return p.manifest.host; });
  return found;
}

}  // namespace

const fs::path& installed_folder() { return kInstalled; }

void add_plugin_path(const fs::path& manifest_or_folder) {
  const std::lock_guard lock(mutex);
  added_places.push_back(absolute(manifest_or_folder));
}

Found find_plugins(const std::vector<fs::path>& given) {
  return search(given, [](const Found&) { return false; });
}

Found find_plugins(const std::vector<fs::path>& given, const std::vector<std::string>& names) {
  return search(given, [&](const Found& found) {
    const auto is_found = [&](const std::string& name) {
      return std::ranges::any_of(found, [&](auto& p) { return p.manifest.name == name; });
    };
    return std::ranges::all_of(names, is_found) &&
           std::ranges::any_of(found, [](auto& p) { return p.manifest.host; });
  });
}

bool plugins_may_add_operators() {
  constexpr std::string_view kDisguises("\\\0", 2);  // an escape, or UTF-16
  const auto may_add = [&](const fs::path& file) {
    const std::optional<std::string> text = text_of(file);
    return !text || text->find("operators") != std::string::npos ||
           text->find_first_of(kDisguises) != std::string::npos;
  };
  return std::ranges::any_of(standard_places(), [&](const fs::path& place) {
    return std::ranges::any_of(manifests_in(place), may_add);
  });
}

}  // namespace yoke
