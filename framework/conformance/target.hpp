// The device under test, driven through its table with nothing in between. Each call is announced
// to the parent first, so that a crash or a hang can be laid at its door.
#pragma once

#include <yoke/error.hpp>

#include "conformance/case.hpp"
#include "devices/plugin.hpp"

namespace yoke::conformance {

// The plugin broke the contract, or gave a wrong result.
class Fault : public Error {
 public:
  using Error::Error;
};

// Says what the plugin is doing: "in compile".
void announce(const char* step);

class Target {
 public:
  using Handle = std::shared_ptr<void>;
  struct Program {
    Handle handle;
    Dims symbols;
  };
  struct Instance {
    Handle program, handle;  // in this order, so that the child is released first
    size_t scratch_bytes = 0;
    std::vector<int64_t> symbols;
  };

  // Throws DeviceError or Fault.
  Target(const FoundPlugin& found, int index, const Services& services,
         const std::map<std::string, std::string>& options = {});

  const Plugin& plugin() const { return plugin_; }
  const ListedDevice& listed() const { return listed_; }
  // Whether each variation needs a program of its own.
  bool has_gears() const { return listed_.is(YOKE_STATIC_SHAPES); }

  std::vector<yoke_answer> query(const Case& given, Variation variation) const;
  // Why it does not take every node; empty if it does.
  std::string refusal(const Case& given, Variation variation) const;
  Program compile(const Case& given, Variation variation) const;
  Instance bind(const Program& program, const Case& given, Variation variation) const;
  yoke_status start(const Instance& instance, const yoke_run* run, yoke_error* error) const;

  Handle alloc(size_t bytes) const;
  void copy(int32_t direction, yoke_tensor tensor, std::span<std::byte> host_memory) const;

 private:
  const yoke_plugin& table() const { return plugin_.table(); }
  void call(const char* step, const std::function<yoke_status(yoke_error*)>& function) const;
  Handle own(yoke_handle handle) const;

  Plugin plugin_;
  ListedDevice listed_;
  yoke_device device_;
  Handle context_;
};

}  // namespace yoke::conformance
