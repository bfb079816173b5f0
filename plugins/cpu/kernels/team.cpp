// Hands the pieces of each loop to the caller and to whichever of TBB's workers have joined.
#include "team.hpp"

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <optional>
#include <thread>
#include <utility>
#include <yoke_sdk/plugin.hpp>

#include "cancellation.hpp"

namespace yoke::cpu {
namespace {

constexpr int64_t kCyclesToShare = 3'000;  // a shorter loop is done before another core has begun
constexpr int64_t kCyclesToWake = 60'000;  // a shorter run is done before a worker has woken
constexpr int64_t kCyclesPerPiece = 20'000;
constexpr int64_t kPiecesPerThread = 8;
constexpr int64_t kLongestPiece = 200'000'000;  // so that a cancelled run ends soon

template <class Condition>
bool spin_until(int spins, Condition condition) {
  for (; !condition(); --spins) {
    if (spins == 0) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  return true;
}

// Spins briefly, and then gives the core to anyone else who wants it.
template <class Condition>
void wait_until(Condition condition) {
  constexpr int kSpins = 1000;
  if (spin_until(kSpins, condition)) return;
  while (!condition()) std::this_thread::yield();
}

}  // namespace

struct Team::Workers {
  std::optional<tbb::task_group> group;
};

int Team::available(int threads) {
  return threads <= 1 ? 1 : std::min(threads, tbb::this_task_arena::max_concurrency());
}

void Team::lead(Borrowed<> work) {
  size_ = available(static_cast<int>(shares_.size()));
  if (size() == 1) return work();
  // Isolation keeps this thread, while it waits for its workers, from joining another run's team.
  tbb::this_task_arena::isolate([&] {
    Workers workers;
    workers_ = &workers;
    dismissed_.store(false, std::memory_order_relaxed);
    // If the last run needed the workers, they wake while this one begins.
    if (std::exchange(counts_.cycles, 0) >= kCyclesToWake) call_workers();
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    dismissed_.store(true, std::memory_order_relaxed);
    if (workers.group) workers.group->wait();
    workers_ = nullptr;
    if (failure) std::rethrow_exception(failure);
  });
}

int Team::threads_for(int64_t cycles) {
  counts_.cycles += cycles;
  const bool has_workers =
      counts_.cycles >= kCyclesToWake || (workers_ != nullptr && workers_->group);
  return cycles >= kCyclesToShare && has_workers ? size() : 1;
}

int64_t Team::pieces_for(int threads, int64_t cycles) {
  const int64_t share = cycles / threads;
  const int64_t even =
      threads == 1 ? 1 : std::clamp<int64_t>(share / kCyclesPerPiece, 1, kPiecesPerThread);
  return threads * std::max(even, share / kLongestPiece);
}

void Team::run(int threads, int64_t pieces, Body body) {
  const yoke_run* const asked = counts_.cycles >= kLongestPiece ? Cancellation::run() : nullptr;
  const auto unless_cancelled = [asked, body](int64_t piece, int thread) {
    sdk::stop_if_cancelled(*asked);
    body(piece, thread);
  };
  if (asked != nullptr) body = unless_cancelled;
  if (threads == 1 || pieces <= 1) {
    for (int64_t piece = 0; piece < pieces; ++piece) body(piece, 0);
    return;
  }
  if (!workers_->group) call_workers();
  counts_.unfinished.store(pieces, std::memory_order_relaxed);
  for (int thread = threads; thread-- > 0;) {
    const Range share = part_of(pieces, threads, thread);
    shares_[thread].body = body;
    shares_[thread].stack.store(static_cast<const char*>(__builtin_frame_address(0)),
                                std::memory_order_relaxed);
    shares_[thread].pieces.store(
        {static_cast<uint32_t>(share.begin), static_cast<uint32_t>(share.end)},
        std::memory_order_release);
  }
  work(0);
  wait_until([&] { return counts_.unfinished.load(std::memory_order_acquire) == 0; });
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

// A part whose thread is late, or never comes, is done by another.
void Team::lockstep(int threads, int64_t steps, Body body) {
  constexpr int kPatience = 200;
  for (int part = 0; part < threads; ++part) shares_[part].begun = shares_[part].done = 0;
  run(threads, threads, [this, threads, steps, body](int64_t own, int) {
    bool stands_in = false;
    for (int64_t step = 0; step < steps; ++step) {
      const auto attempt = [&](int part) {
        Share& share = shares_[part];
        int64_t seen = share.begun.load(std::memory_order_relaxed);
        if (seen != step || !share.begun.compare_exchange_strong(seen, step + 1)) return false;
        body(step, part);
        share.done.store(step + 1, std::memory_order_release);
        return true;
      };
      attempt(static_cast<int>(own));
      const int patience = std::exchange(stands_in, false) ? 0 : kPatience;
      for (int part = 0; part < threads; ++part) {
        const auto is_done = [&] {
          return shares_[part].done.load(std::memory_order_acquire) > step;
        };
        if (spin_until(patience, is_done)) continue;
        stands_in = attempt(part) || stands_in;
        wait_until(is_done);
      }
    }
  });
}

void Team::call_workers() {
  tbb::task_group& group = workers_->group.emplace();
  for (int thread = 1; thread < size(); ++thread) group.run([this, thread] { serve(thread); });
}

void Team::serve(int thread) {
  const auto dismissed = [&] { return dismissed_.load(std::memory_order_relaxed); };
  while (!dismissed()) {
    work(thread);
    wait_until([&] {
      const Pieces own = shares_[thread].pieces.load(std::memory_order_relaxed);
      return own.begin < own.end || dismissed();
    });
    // The body would otherwise follow its references into the caller's cache one miss at a time.
    constexpr int kStackBytes = 768, kLine = 64;
    const char* stack = shares_[thread].stack.load(std::memory_order_relaxed);
    for (int i = 0; stack != nullptr && i < kStackBytes; i += kLine) __builtin_prefetch(stack + i);
  }
}

// A thread reads a body only while it holds a piece that it has not reported, and until then the
// loop cannot end. So one that comes late finds either nothing or a piece of the current loop.
void Team::work(int thread) {
  for (int i = 0; i < size(); ++i) {
    int64_t finished = 0;
    const bool own = i == 0;  // owners take from the front, and others from the back
    std::atomic<Pieces>& share = shares_[(thread + i) % size()].pieces;
    const Body& body = shares_[(thread + i) % size()].body;
    for (Pieces seen = share.load(std::memory_order_relaxed); seen.begin < seen.end;) {
      const Pieces rest = own ? Pieces{seen.begin + 1, seen.end} : Pieces{seen.begin, seen.end - 1};
      if (!share.compare_exchange_weak(seen, rest, std::memory_order_acquire)) continue;
      try {
        body(own ? seen.begin : rest.end, thread);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
      ++finished;
      seen = share.load(std::memory_order_relaxed);
    }
    if (finished > 0) counts_.unfinished.fetch_sub(finished, std::memory_order_release);
  }
}

}  // namespace yoke::cpu
