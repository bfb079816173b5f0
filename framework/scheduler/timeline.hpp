// Cuts an assignment into partitions, and predicts when each of them runs.
#pragma once

#include "scheduler/problem.hpp"

namespace yoke {

struct Schedule {
  struct Partition {
    int device;
    std::vector<int> units;
    double start = 0, duration = 0;
    double work = 0;  // the part of that which is its units' own
  };
  std::vector<Partition> partitions;  // each reads only from those before it
  double time = 0;
  bool overlaps = false;       // whether running steps at the same time is worth its cost
  std::vector<double> loads;   // by Device::cores, how long they are busy
  double busiest = 0;          // the largest load, or a link's if that is more
  std::vector<double> memory;  // by device
  bool fits = true;
};

Assignment assignment_of(const Schedule& schedule);

// What each of several partitions costs the host, and the caches that it leaves cold.
inline constexpr double kHandOver = 5;

// It is asked about thousands of assignments, and so keeps its tables between them.
class Timeline {
 public:
  explicit Timeline(const Problem& problem);

  // The best of three: the graph's own order, one that stays on each device for as long as it can,
  // and that one with no cut made for overlap.
  Schedule schedule(const Assignment& assignment);
  // The same without the list of partitions, without `memory` if everything is sure to fit and, for
  // a large graph, in its own order only. The result lasts until the next call.
  const Schedule& estimate(const Assignment& assignment);
  // In as few partitions as it can, which run one after the other.
  Schedule in_turn(const Assignment& assignment);
  // The times of a schedule that was made for the same units at other costs.
  Schedule replay(const Schedule& made);

 private:
  // A device's units so far. Those from `open` on are a partition that no other device has read
  // from, which is why adding to it can never close a cycle.
  struct Lane {
    std::vector<int> units;
    size_t open = 0;
    size_t needed = 0;  // how many of them other devices have waited for
    double ready = 0;   // when all that the open partition reads is there
    double work = 0, closed_work = 0;
    double cores_free = 0, upload_free = 0, download_free = 0;
    double uploading = 0, downloading = 0;
  };
  struct Placed {
    size_t position;  // in its lane
    double work;      // the lane's, up to and with this unit
    double finish;    // of its partition, once that is closed
  };

  void simulate(const Assignment& assignment, const std::vector<int>& order, bool in_full,
                bool may_cut);
  void try_others(const Assignment& assignment);
  void begin(const Assignment& assignment, bool in_full, bool may_cut);
  void add(int unit);
  void end();
  double fetch(int value, int memory, int cores);
  void close(int device, size_t end);
  void count_memory();
  const std::vector<int>& order_by_device(const Assignment& assignment);

  const Problem& problem_;
  std::vector<int> order_, results_;
  std::vector<std::vector<int>> readers_;  // by unit
  std::vector<int> producer_counts_;
  bool may_overflow_ = false;

  const Assignment* assignment_ = nullptr;
  bool in_full_ = false, may_cut_ = false;
  Schedule result_, other_;
  double in_turn_ = 0, end_ = 0;  // the time with no overlap, and with all of it
  std::vector<Lane> lanes_;
  std::vector<Placed> placed_;
  std::vector<double> arrivals_;  // by value and memory; negative until it is sent there
  std::vector<bool> counted_;     // by weight
  std::vector<int> other_order_, waiting_;
  std::vector<std::vector<int>> ready_;  // a heap for each device
};

}  // namespace yoke
