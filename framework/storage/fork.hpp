// Locks that a forked child cannot hang on. The child has only the thread that forked, so a plain
// mutex that another thread held would stay locked for good.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace yoke {

// One more in the child of every fork.
int fork_generation();

// A fork waits until no other thread holds one, so the child finds what it guards whole. Its holder
// must therefore not wait for the program's own code, which may be waiting for the fork.
class BriefMutex {
 public:
  BriefMutex();
  BriefMutex(const BriefMutex&) = delete;
  BriefMutex& operator=(const BriefMutex&) = delete;
  ~BriefMutex();

  void lock() {
    mutex_.lock();
    holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  void unlock() {
    holder_.store({}, std::memory_order_relaxed);
    mutex_.unlock();
  }

 private:
  friend class BriefMutexes;

  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
  BriefMutex* previous_ = nullptr;
  BriefMutex* next_ = nullptr;
};

// For work that no fork can wait for. It is recursive. If it was held at the fork, what it guards
// may be half changed, and it is abandoned in the child.
class LongMutex {
 public:
  // Throws Error if it is abandoned.
  void lock();
  void unlock();
  bool is_abandoned() const;

 private:
  static constexpr int kFree = -1;

  std::atomic<int> held_in_ = kFree;  // a fork_generation
  std::atomic<std::thread::id> holder_;
  int depth_ = 0;
};

// The one T of this process. A forked child makes its own, and none is ever destroyed.
template <class T>
T& of_this_process() {
  struct Kept {
    int generation = fork_generation();
    T value;
  };
  static std::atomic<Kept*> latest;
  Kept* kept = latest;
  if (kept != nullptr && kept->generation == fork_generation()) return kept->value;
  Kept* const made = new Kept;
  if (latest.compare_exchange_strong(kept, made)) return made->value;
  delete made;
  return kept->value;
}

}  // namespace yoke
