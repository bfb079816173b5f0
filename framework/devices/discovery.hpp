// Finds the manifests of the plugins that are installed.
#pragma once

#include <vector>

#include "formats/manifest.hpp"

namespace yoke {

struct FoundPlugin {
  Manifest manifest;
  std::string problem;  // why the manifest cannot be read; its name is then the file's
};

// The folder `yoke` beside libyoke, which holds the plugins and programs that came with it.
const std::filesystem::path& installed_folder();

// One for each name, the host's first. A name is taken from the first place that has it: `given`,
// YOKE_PLUGIN_PATH, the user's config folder, /etc/yoke/plugins.d, then the install. Throws
// ConfigError if a path in `given` is missing or is a bad manifest.
std::vector<FoundPlugin> find_plugins(const std::vector<std::filesystem::path>& given);
// The same, but the search ends as soon as it has the host's and those of these names.
std::vector<FoundPlugin> find_plugins(const std::vector<std::filesystem::path>& given,
                                      const std::vector<std::string>& names);

// False if a glance at the manifests in the standard places shows that none has `operators`.
bool plugins_may_add_operators();

}  // namespace yoke
