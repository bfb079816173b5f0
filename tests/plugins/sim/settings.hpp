// What a manifest can say of a simulated device.
#pragma once

#include <string>
#include <vector>
#include <yoke_sdk/plugin.hpp>

namespace yoke::sim {

// Which call fails, how, and for how long.
struct Fault {
  enum class Lasts {
    once,
    until_opened,  // every later call on that context fails too
    for_good,      // so does every later call that fits; once lost, every call on any context
  };

  std::string at;     // open, query, compile, alloc, run or copy; empty for no fault
  std::string node;   // a glob: only graphs and programs with such a node count
  std::string file;   // calls count only while it exists
  int64_t after = 0;  // how many of the calls that count succeed first
  yoke_status status = YOKE_FAILED;
  Lasts lasts = Lasts::for_good;
};

struct Settings {
  explicit Settings(const yoke_host& host);

  bool is_timed() const { return gflops > 0 || gbps > 0 || launch_us > 0; }

  std::string identity;  // all the options: contexts with the same are of one device
  std::string kind;
  uint32_t flags = 0;
  uint64_t memory = 0;
  bool shares = false;  // it works in the caller's inputs and outputs
  bool blocks = false;  // `run` does the work on its caller's thread, as a CPU does

  std::vector<std::string> only, refuse;  // globs of operators
  bool soft_groups = false;               // elementwise work after a product is fused, and free
  bool hard_groups = false;  // products run only between DequantizeLinear and QuantizeLinear

  // A rate of 0 is infinite. Every time that follows from these is multiplied by `slowdown`.
  double gflops = 0, gbps = 0, launch_us = 0, link_gbps = 0, link_us = 0, slowdown = 1;

  // Of fp16, bf16 and int8, those that products may be computed in; `half` means the first of the
  // two. Halving their width makes products `narrow_gain` times as fast.
  std::vector<yoke_type> narrow;
  double narrow_gain = 2;
  // Nodes whose names fit the glob take this many times as long, which no probe can foresee.
  std::string laggards;
  double lag = 1;

  Fault fault;
  std::string log;  // a file that gets a line, "what number", for each thing that happens
};

}  // namespace yoke::sim
