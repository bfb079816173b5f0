// The one options type behind C++, Python, the CLI and deployment files.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <yoke/preprocessing.hpp>
#include <yoke/tensor.hpp>

namespace yoke {

// One entry of `devices`.
struct DeviceChoice {
  std::string name;       // "cpu", "opencl", "opencl:1"; letter case does not matter
  std::string match;      // a glob: take the plugin's first device whose description fits
  bool optional = false;  // leave it out, with a log line, if it cannot be opened
  std::map<std::string, std::string> options;  // the plugin's own

  DeviceChoice(std::string device) : name(std::move(device)) {}
  DeviceChoice(const char* device) : name(device) {}
};

// One entry of `placement`.
struct Pin {
  std::string nodes;  // a node's name, a glob, or op:Type
  std::string device;
};

enum class Goal { latency, throughput };

enum class Strategy {
  fastest,        // by predicted time
  first_accepts,  // each node goes to the first of `devices` that accepts it
};

// A folder, or false for no cache. Default: $XDG_CACHE_HOME/yoke.
struct CacheChoice {
  bool enabled = true;
  std::filesystem::path folder;

  CacheChoice() = default;
  CacheChoice(bool use) : enabled(use) {}
  CacheChoice(std::filesystem::path path) : folder(std::move(path)) {}
  CacheChoice(const char* path) : folder(path) {}
};

struct Options {
  // Only these may be used. Default: the host's own device, and every other that is available and
  // neither emulated nor on the host's cores.
  std::vector<DeviceChoice> devices;
  Goal goal = Goal::latency;
  Precision precision = Precision::exact;
  // Nodes to which `precision` does not apply, by name, glob or op:Type.
  std::vector<std::string> exact;
  int threads = 0;  // at most this many; 0 for what the affinity mask and the cgroup quota allow
  std::vector<Pin> placement;
  // Input shapes to prepare ahead, and the gears of a device that needs static shapes. The n-th
  // shapes of all inputs go together.
  std::map<std::string, std::vector<Sizes>> shapes;
  // By device, the bytes that weights and working values may take. Default: all that it has.
  std::map<std::string, uint64_t> memory;
  CacheChoice cache;
  Strategy strategy = Strategy::fastest;
  int queue = 64;  // how many requests of run_async may wait; a further one blocks its caller
  // Manifests, or folders of them. They win over plugins of the same name found elsewhere.
  std::vector<std::filesystem::path> plugins;
  std::map<std::string, Preprocessing> preprocess;  // by input

  // Not an option. By key and entry, the file and line that set it: for a mistake that only the
  // model or the machine shows.
  std::map<std::string, std::map<std::string, std::string>, std::less<>> lines;
};

// Sets one option from YAML text (so JSON too), with the checks of a deployment file.
void set_option(Options& options, std::string_view key, std::string_view yaml);

// A deployment file: a model and its options, with paths resolved against the file's folder.
struct Deployment {
  std::optional<std::filesystem::path> model;
  Options options;

  static Deployment load(const std::filesystem::path& path);
  // Writes the options that are not defaults, with paths relative to the file, in one step.
  void save(const std::filesystem::path& path) const;
};

}  // namespace yoke
