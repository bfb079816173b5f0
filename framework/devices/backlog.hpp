// The cache's writes, which wait for a result and are then done on a thread of their own.
#pragma once

#include <atomic>
#include <exception>
#include <functional>

#include "storage/blob.hpp"
#include "storage/digest.hpp"

namespace yoke {

// Logs why a write to the cache was given up.
void note_failure(const std::exception& error);

// The process has one queue, whose work is done in order, and finished at a normal exit. A forked
// child starts with an empty one. Thread-safe.
class Backlog {
 public:
  Backlog() = default;
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  // Finishes its work.
  ~Backlog();

  // Until `write` is done, find(key) gives `blob`. If it throws, that is logged.
  void add(const Digest& key, Blob blob, std::function<void()> write);
  static Blob find(const Digest& key);

  // Whether anything was added since the last start.
  bool is_waiting() const { return waiting_.load(std::memory_order_relaxed); }
  void start();

 private:
  std::atomic<bool> waiting_ = false;
};

}  // namespace yoke
