// The threads on which plugins work.
#include "devices/threads.hpp"

#include <pthread.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace yoke {
namespace {

// Each caller borrows an arena of its own. In a shared one, callers beyond its size would queue,
// and a server that runs one-thread sessions from many threads would use a single core. The workers
// are TBB's one pool all the same.
struct Arenas {
  std::mutex mutex;
  std::map<int, std::vector<std::unique_ptr<tbb::task_arena>>> idle;  // by size
  bool used = false, has_workers = true;

  std::vector<std::unique_ptr<tbb::task_arena>>& at_least_one(int size) {
    auto& list = idle[size];
    if (list.empty()) list.push_back(std::make_unique<tbb::task_arena>(size));
    return list;
  }

  // A child has no workers, and one of them may have held a lock of TBB's at the fork. So the child
  // asks for none, and what TBB needs for its thread is made beforehand.
  void before_fork() {
    mutex.lock();
    if (used) at_least_one(1).back()->execute([] {});
  }

  void in_child() {
    has_workers = !used;
    mutex.unlock();
  }
};

// Never destroyed: a session in a static object may outlive it.
Arenas& pool = *new Arenas;
[[maybe_unused]] const int kHandlers = pthread_atfork(
    [] { pool.before_fork(); }, [] { pool.mutex.unlock(); }, [] { pool.in_child(); });

// Version 2 has "quota period" in one file, where "max" means none; version 1 has two, and -1.
std::optional<int> quota_in(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  return static_cast<int>(std::ceil(quota / period));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& membership,
                             const std::filesystem::path& mount) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    std::filesystem::path folder = mount;
    for (const std::filesystem::path& part : std::filesystem::path(group)) {
      folder /= part == "/" ? std::filesystem::path(controllers.empty() ? "" : "cpu") : part;
      const std::optional<int> quota = quota_in(folder);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

int thread_count(int requested) {
  cpu_set_t mask;
  const int cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : CPU_SETSIZE;
  if (requested == 0) requested = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores);
  return std::min(requested, cores);
}

void with_threads(int count, const std::function<void()>& work) {
  std::unique_lock lock(pool.mutex);
  pool.used = true;
  auto& idle = pool.at_least_one(pool.has_workers ? count : 1);
  const auto give_back = [&](tbb::task_arena* arena) {
    const std::lock_guard again(pool.mutex);
    idle.emplace_back(arena);
  };
  const std::unique_ptr<tbb::task_arena, decltype(give_back)> arena(idle.back().release(),
                                                                    give_back);
  idle.pop_back();
  lock.unlock();
  arena->execute(work);
}

}  // namespace yoke
