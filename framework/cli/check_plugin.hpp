// The one command that takes a plugin, and no model.
#pragma once

#include <yoke/conformance.hpp>

namespace yoke::cli {

struct CheckRequest {
  std::string plugin;  // a manifest, or an installed plugin's name
  CheckOptions options;
  std::string precision = "exact";
  bool json = false;
  bool verbose = false;
};

// Prints the report on standard output, and throws if a check has failed.
void check_plugin_command(CheckRequest request);

}  // namespace yoke::cli
