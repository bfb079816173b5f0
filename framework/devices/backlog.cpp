// The process's queue of writes, and what becomes of it at a fork and at the exit.
#include "devices/backlog.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>
#include <yoke/log.hpp>

#include "storage/fork.hpp"

namespace yoke {
namespace {

struct Job {
  const Backlog* owner;
  Digest key;
  Blob blob;
  std::function<void()> write;
  bool is_due = false;
};

struct Queue {
  using Lock = std::unique_lock<std::mutex>;

  std::mutex mutex;
  std::condition_variable changed;
  std::list<Job> jobs;
  bool has_worker = false;

  // Marks the jobs of `owner`, or all for null. Returns whether there are any.
  bool make_due(const Backlog* owner) {
    bool any = false;
    for (Job& job : jobs) {
      if (owner == nullptr || job.owner == owner) any = job.is_due = true;
    }
    return any;
  }

  void work(Lock& lock) {
    for (auto job = next(); job != jobs.end(); job = next()) {
      // These end outside the lock, since that may call a plugin, and before the job does, since
      // its owner may then close that plugin's device.
      std::function<void()> write = std::move(job->write);
      lock.unlock();
      try {
        write();
      } catch (const std::exception& error) {
        note_failure(error);
      }
      lock.lock();
      Blob blob = std::move(job->blob);
      lock.unlock();
      write = nullptr;
      blob = {};
      lock.lock();
      jobs.erase(job);
      changed.notify_all();
    }
    has_worker = false;
    changed.notify_all();
  }

  void finish(const Backlog* owner) {
    Lock lock(mutex);
    while (make_due(owner)) {
      if (std::exchange(has_worker, true)) {
        changed.wait(lock);
      } else {
        work(lock);
      }
    }
  }

  std::list<Job>::iterator next() { return std::ranges::find(jobs, true, &Job::is_due); }
};

// A child leaves its copy of the parent's as it is: the work is the parent's.
Queue& queue() {
  [[maybe_unused]] static const int at_exit = std::atexit([] { queue().finish(nullptr); });
  return of_this_process<Queue>();
}

}  // namespace

void note_failure(const std::exception& error) {
  log(LogLevel::info, fmt::format("the cache was not written: {}", error.what()));
}

Backlog::~Backlog() { queue().finish(this); }

void Backlog::add(const Digest& key, Blob blob, std::function<void()> write) {
  const std::lock_guard lock(queue().mutex);
  queue().jobs.push_back({this, key, std::move(blob), std::move(write)});
  waiting_ = true;
}

Blob Backlog::find(const Digest& key) {
  const std::lock_guard lock(queue().mutex);
  const std::list<Job>& jobs = queue().jobs;
  const auto newest =
      std::find_if(jobs.rbegin(), jobs.rend(), [&](const Job& job) { return job.key == key; });
  return newest != jobs.rend() ? newest->blob : Blob();
}

void Backlog::start() {
  Queue* const shared = &queue();
  const std::lock_guard lock(shared->mutex);
  waiting_ = false;
  if (!shared->make_due(this) || shared->has_worker) return;
  try {
    std::thread([shared] {
      // It may have been started on the core of the thread that is handing over the result.
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      Queue::Lock held(shared->mutex);
      shared->work(held);
    }).detach();
    shared->has_worker = true;
  } catch (const std::system_error&) {
    return;  // the destructor will do the work
  }
}

}  // namespace yoke
