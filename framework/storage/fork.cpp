// Holds every brief mutex across a fork, and counts the forks.
#include "storage/fork.hpp"

#include <pthread.h>

#include <chrono>
#include <yoke/error.hpp>

namespace yoke {

// All that exist.
class BriefMutexes {
 public:
  static void add(BriefMutex& added) {
    const std::lock_guard lock(mutex_);
    added.next_ = first_;
    if (first_ != nullptr) first_->previous_ = &added;
    first_ = &added;
  }

  static void remove(const BriefMutex& removed) {
    const std::lock_guard lock(mutex_);
    (removed.previous_ != nullptr ? removed.previous_->next_ : first_) = removed.next_;
    if (removed.next_ != nullptr) removed.next_->previous_ = removed.previous_;
  }

  // Their holders take them in any order, and make and destroy others meanwhile. So this never
  // waits for one while it holds another.
  static void lock_all() {
    for (;;) {
      mutex_.lock();
      BriefMutex* next = first_;
      while (next != nullptr && (is_callers(*next) || next->mutex_.try_lock())) next = next->next_;
      if (next == nullptr) return;
      unlock_before(next);
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  static void unlock_all() { unlock_before(nullptr); }

 private:
  // A vendor's library may fork while it is being loaded.
  static bool is_callers(const BriefMutex& brief) {
    return brief.holder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

  static void unlock_before(const BriefMutex* end) {
    for (BriefMutex* next = first_; next != end; next = next->next_) {
      if (!is_callers(*next)) next->mutex_.unlock();
    }
    mutex_.unlock();
  }

  static inline std::mutex mutex_;  // for the list
  static inline BriefMutex* first_ = nullptr;
};

namespace {

int generation = 0;

// As the library loads, since a fork that is under way ignores handlers that come later.
[[maybe_unused]] const int kHandlers =
    pthread_atfork(BriefMutexes::lock_all, BriefMutexes::unlock_all, [] {
      ++generation;
      BriefMutexes::unlock_all();
    });

}  // namespace

int fork_generation() { return generation; }

BriefMutex::BriefMutex() { BriefMutexes::add(*this); }
BriefMutex::~BriefMutex() { BriefMutexes::remove(*this); }

void LongMutex::lock() {
  if (is_abandoned()) {
    throw Error(
        "the session was compiling on another thread when this process was forked, and cannot "
        "compile or explain here. Make a new session.");
  }
  if (holder_ != std::this_thread::get_id()) {
    while (held_in_.exchange(generation) != kFree) held_in_.wait(generation);
    holder_ = std::this_thread::get_id();
  }
  ++depth_;
}

void LongMutex::unlock() {
  if (--depth_ > 0) return;
  holder_ = std::thread::id();
  held_in_ = kFree;
  held_in_.notify_all();
}

bool LongMutex::is_abandoned() const {
  const int held_in = held_in_;
  return held_in != kFree && held_in != generation;
}

}  // namespace yoke
