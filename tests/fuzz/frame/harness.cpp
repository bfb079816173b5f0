// Keeps a fuzz target quiet, and in a folder of its own.
#include "harness.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <yoke/log.hpp>

namespace yoke::fuzz {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  fs::path path;

  Scratch() {
    std::string pattern = fs::temp_directory_path() / "yoke-fuzz-XXXXXX";
    require(mkdtemp(pattern.data()) != nullptr, "a scratch folder can be made");
    path = fs::canonical(pattern);
    for (const char* name : {"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"})
      setenv(name, path.c_str(), 1);
    set_log_handler([](LogLevel, std::string_view) {});
  }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

const Scratch folder;

}  // namespace

const fs::path& scratch() { return folder.path; }

fs::path as_file(std::string_view name, std::string_view bytes) {
  fs::path path = scratch() / name;
  remove(path);  // the last one may still be mapped
  std::ofstream file(path, std::ios::binary);
  require(!(file << bytes << std::flush).fail(), "the scratch folder can be written");
  return path;
}

void require(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "It does not hold that {}.\n", property);
  std::abort();
}

}  // namespace yoke::fuzz
