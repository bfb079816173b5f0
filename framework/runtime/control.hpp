// What a run carries besides its data.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <stop_token>
#include <yoke/error.hpp>
#include <yoke/model.hpp>
#include <yoke/trace.hpp>

namespace yoke {

using Data = std::vector<Datum>;

// Where an output is wanted. With no list at all, each is wanted on the host.
enum class Want : uint8_t {
  nothing,  // it may be left empty, and its work undone
  on_host,
  anywhere,  // as a DeviceTensor if that spares a copy
  kept,      // as a DeviceTensor with room to grow, if a partition makes it
};
using Wants = std::vector<Want>;

struct RunControl {
  std::stop_token stop, closing;  // the caller's, and the session's
  std::optional<std::chrono::steady_clock::time_point> deadline;
  Trace* trace = nullptr;
  const std::vector<NodeInfo>* nodes = nullptr;  // the user's, for the trace
  bool shares_threads = false;
  std::span<double> partition_times;  // if not empty, gets those of one executable

  bool can_stop() const { return deadline || stop.stop_possible() || closing.stop_possible(); }
  bool is_stopped() const {
    return stop.stop_requested() || closing.stop_requested() ||
           (deadline && std::chrono::steady_clock::now() >= *deadline);
  }
  void check() const {
    if (!is_stopped()) return;
    throw Cancelled(stop.stop_requested()      ? "the run was cancelled"
                    : closing.stop_requested() ? "the run was cancelled: its session was closed"
                                               : "the run passed its time-out");
  }
};

}  // namespace yoke
