// How fast a device is, from which the host predicts the time of any node. Times are microseconds.
#pragma once

#include <array>
#include <optional>

#include "scheduler/work.hpp"

namespace yoke {

// The time of one node against its amount of work. A few points capture what a rate cannot: the
// least time of a kernel, a GPU that small work does not fill, and data that leaves the cache.
struct Curve {
  std::vector<std::pair<double, double>> points;  // by rising amount

  double operator()(double amount) const;
};

struct Link {
  double latency = 0, per_byte = 0;

  double operator()(double bytes) const { return latency + per_byte * bytes; }
};

struct Profile {
  std::array<Curve, Work::kKinds> curves;
  double launch = 0;  // of a partition, apart from its nodes
  // What a partition takes longer after a pause, in which the device's workers have gone to sleep.
  double wake = 0;
  Link upload, download;
  bool is_narrow = false;  // it has no exact float32 product, so the curves are of narrower work
  int doubts = 0;          // how many measurements in a row, up to this one, were disturbed

  Curve& operator[](Work::Kind kind) { return curves.at(static_cast<size_t>(kind)); }
  const Curve& operator[](Work::Kind kind) const { return curves.at(static_cast<size_t>(kind)); }

  // `all_weights` are the bytes that the whole run reads, which decide what stays in a cache.
  double time_of(const Work& work, double all_weights) const;
  // Guesses the curves that have no points from those that do.
  void complete();

  // A middling device. It stands in where nothing is to be chosen, so that nothing is measured and
  // the partitions are the same on every machine.
  static const Profile& nominal();

  // Raise it when the meaning of a curve, or the way of measuring one, changes.
  static constexpr int kVersion = 2;
  std::string to_json() const;
  static std::optional<Profile> from_json(std::string_view text);
};

}  // namespace yoke
