// The one table of options, behind deployment files, Python's keywords and the CLI's flags.
#pragma once

#include <span>
#include <yoke/options.hpp>

#include "formats/yaml.hpp"

namespace yoke {

struct OptionKey {
  const char* name;
  // Replaces the option, or throws and leaves it. Null gives the default. Paths start at `base`.
  void (*read)(Options& options, const yaml::Value& value, const std::filesystem::path& base);
  // Null for the default.
  yaml::Value (*write)(const Options& options, const std::filesystem::path& base);
  void (*copy)(const Options& from, Options& to);
};

std::span<const OptionKey> option_keys();

}  // namespace yoke
