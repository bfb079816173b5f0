// Options as the text of a deployment file that names no model.
#pragma once

#include <yoke/error.hpp>
#include <yoke/options.hpp>

namespace yoke {

// Both throw ConfigError.
std::string to_yaml(const Options& options);
Options options_from_yaml(std::string_view text, const std::string& origin);

// `options`, with the value from `defaults` for each key that it leaves at its default.
Options with_defaults_of(const Options& defaults, Options options);

// "deploy.yaml:7: " for an entry of that key or else the key itself; "" if no file set it.
std::string line_of(const Options& options, std::string_view key, const std::string& entry = "");

// Calls `work`, and puts that line before the message of any error.
template <class Work>
auto at_line(const std::string& line, Work work) {
  try {
    return work();
  } catch (Error& error) {
    error = Error(line + error.what());  // in place, so that it stays of its own kind
    throw;
  }
}

}  // namespace yoke
