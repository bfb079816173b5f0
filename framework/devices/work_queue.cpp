// Threads that take jobs in order.
#include "devices/work_queue.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "storage/fork.hpp"

namespace yoke {
namespace {

using Clock = std::chrono::steady_clock;

struct Job {
  std::function<void()> work;
  Expiry expiry;
  // It takes the queue's lock, so it is made and destroyed without that.
  std::unique_ptr<std::stop_callback<std::function<void()>>> alarm;

  Clock::time_point end() const {
    return expiry.stop.stop_requested() ? Clock::time_point()
                                        : expiry.deadline.value_or(Clock::time_point::max());
  }
  bool has_expired() const { return end() <= Clock::now(); }
};

}  // namespace

// The threads own it too. A forked child abandons it, with its locks and its absent threads.
struct WorkQueue::Shared {
  std::shared_ptr<Shared> self;
  int generation = fork_generation();
  std::mutex mutex;
  std::condition_variable has_job, has_room, may_expire;
  std::deque<Job> jobs;
  std::vector<std::thread> threads;
  size_t servers = 0, idle = 0;
  bool is_watched = false, closing = false;

  static bool is_this_thread(const std::thread& thread) {
    return thread.get_id() == std::this_thread::get_id();
  }

  void carry_out(const std::deque<Job>::iterator& next, std::unique_lock<std::mutex>& lock) {
    {
      const Job job = std::move(*next);
      jobs.erase(next);
      has_room.notify_one();
      lock.unlock();
      job.work();
    }
    lock.lock();
  }

  // Until it is closed and empty.
  void serve() {
    for (std::unique_lock lock(mutex);;) {
      ++idle;
      has_job.wait(lock, [&] { return closing || !jobs.empty(); });
      --idle;
      if (jobs.empty()) return;
      carry_out(jobs.begin(), lock);
    }
  }

  void watch() {
    for (std::unique_lock lock(mutex); !closing;) {
      const auto first = std::ranges::min_element(jobs, {}, &Job::end);
      if (first != jobs.end() && first->has_expired()) {
        carry_out(first, lock);
      } else {
        may_expire.wait_until(lock, first != jobs.end() ? first->end() : Clock::time_point::max());
      }
    }
  }

  void sound_alarm() {
    if (generation != fork_generation()) return;
    const std::lock_guard lock(mutex);
    may_expire.notify_one();
    has_room.notify_all();
  }
};

WorkQueue::Shared& WorkQueue::shared() {
  Shared* current = shared_.load();
  if (current != nullptr && current->generation == fork_generation()) return *current;
  const auto made = std::make_shared<Shared>();
  made->self = made;
  if (shared_.compare_exchange_strong(current, made.get())) return *made;
  made->self.reset();
  return *current;
}

bool WorkQueue::post(std::function<void()> job, bool wait, Expiry expiry) {
  Shared& s = shared();
  Job next{std::move(job), std::move(expiry)};
  if (next.expiry.stop.stop_possible()) {
    next.alarm = std::make_unique<std::stop_callback<std::function<void()>>>(
        next.expiry.stop, [&s] { s.sound_alarm(); });
  }
  std::unique_lock lock(s.mutex);
  if (s.jobs.size() >= bound_ && !wait) return false;
  while (s.jobs.size() >= bound_ && !next.has_expired() &&
         std::ranges::none_of(s.threads, Shared::is_this_thread)) {
    s.has_room.wait_until(lock, next.end());
  }
  const bool finds_none_idle = s.idle <= s.jobs.size();
  if (finds_none_idle && s.servers < threads_) {
    s.threads.emplace_back([owned = s.self] { owned->serve(); });
    ++s.servers;
  } else if (finds_none_idle && !s.is_watched && (next.alarm || next.expiry.deadline)) {
    s.threads.emplace_back([owned = s.self] { owned->watch(); });
    s.is_watched = true;
  }
  if (next.end() != Clock::time_point::max()) s.may_expire.notify_one();
  s.jobs.push_back(std::move(next));
  s.has_job.notify_one();
  return true;
}

WorkQueue::~WorkQueue() {
  Shared* s = shared_.load();
  if (s == nullptr || s->generation != fork_generation()) return;
  {
    const std::lock_guard lock(s->mutex);
    s->closing = true;
  }
  s->has_job.notify_all();
  s->may_expire.notify_one();
  // A last job may post, and so start a thread, during the joins.
  for (size_t i = 0;; ++i) {
    std::unique_lock lock(s->mutex);
    if (i == s->threads.size()) break;
    std::thread thread = std::move(s->threads[i]);
    lock.unlock();
    if (Shared::is_this_thread(thread)) {
      s->serve();
      thread.detach();
    } else {
      thread.join();
    }
  }
  const std::shared_ptr<Shared> last = std::move(s->self);
}

}  // namespace yoke
