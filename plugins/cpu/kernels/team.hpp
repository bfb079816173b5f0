// The threads of one run. A model is hundreds of short parallel loops, so TBB's workers are called
// once for all of them, and each loop costs a few atomic operations. The caller works too, and can
// finish any loop alone: nothing waits for a worker to arrive.
#pragma once

#include <atomic>
#include <exception>
#include <vector>

#include "simd/variant.hpp"

namespace yoke::cpu {

// Part `index` of `size` items that are cut into `parts` nearly equal parts.
constexpr Range part_of(int64_t size, int64_t parts, int64_t index) {
  return {divide_up(size * index, parts), divide_up(size * (index + 1), parts)};
}

// A callable that is borrowed, where std::function would allocate.
template <class... Arguments>
class Borrowed {
 public:
  Borrowed() = default;
  template <class F>
  Borrowed(const F& f)
      : target_(&f), call_([](const void* target, Arguments... arguments) {
          (*static_cast<const F*>(target))(arguments...);
        }) {}
  void operator()(Arguments... arguments) const { call_(target_, arguments...); }

 private:
  const void* target_ = nullptr;
  void (*call_)(const void*, Arguments...) = nullptr;
};

class Team {
 public:
  using Body = Borrowed<int64_t /*piece*/, int /*thread*/>;

  explicit Team(int size) : shares_(std::max(size, 1)), size_(std::max(size, 1)) {}

  // Inside `lead`, it is no more than are available.
  int size() const { return size_; }

  // How many of so many threads the current TBB arena has.
  static int available(int threads);

  // Calls `work`, inside which the loops below may be used, and then lets the workers go.
  void lead(Borrowed<> work);

  // How many threads a loop of about this many processor cycles is worth. Ask once for each loop.
  int threads_for(int64_t cycles);

  // Calls body(piece, thread) for each piece, and rethrows the first exception. Each thread starts
  // with its own contiguous share, so from one loop to the next it finds its data in its own cache;
  // then it takes what the others have left.
  void run(int threads, int64_t pieces, Body body);

  // Calls body(range) on ranges that cover `count` items.
  template <class F>
  void split(int64_t count, int64_t cycles_each, const F& body) {
    const int threads = threads_for(count * cycles_each);
    const int64_t pieces = std::min(count, pieces_for(threads, count * cycles_each));
    run(threads, pieces, [&](int64_t piece, int) { body(part_of(count, pieces, piece)); });
  }

  // Calls body(step, part) for as many parts as threads, and begins a step when all parts of the
  // one before are done. That costs far less than a loop for each step. The body must not throw.
  void lockstep(int threads, int64_t steps, Body body);

  // Names weights that a later loop will share out, so that a thread can fetch the start of its
  // share behind its last arithmetic. That is null if there are none.
  void expect(std::span<const float> weights) { expected_ = weights; }
  const float* expected(int threads, int thread) const {
    return expected_.data() + part_of(std::ssize(expected_), threads, thread).begin;
  }

  // A multiple of `threads`: enough pieces to even out their speeds, but none that is tiny.
  static int64_t pieces_for(int threads, int64_t cycles);

 private:
  struct Workers;
  struct alignas(uint64_t) Pieces {
    uint32_t begin, end;
  };
  static constexpr size_t kApart = 128;  // two cache lines, since they are fetched in pairs
  struct alignas(kApart) Share {
    std::atomic<Pieces> pieces;
    Body body;
    std::atomic<const char*> stack;  // of the caller, where the body and all that it refers to lie
    // How many steps of a part have been begun and done, in lockstep.
    alignas(kApart) std::atomic<int64_t> begun;
    alignas(kApart) std::atomic<int64_t> done;
  };

  void call_workers();
  void serve(int thread);
  void work(int thread);

  // What changes with every loop is kept apart from what waiting workers read.
  struct alignas(kApart) Counts {
    std::atomic<int64_t> unfinished = 0;  // pieces of the current loop
    int64_t cycles = 0;                   // of the run so far
  };

  Counts counts_;
  std::vector<Share> shares_;
  int size_;
  Workers* workers_ = nullptr;
  std::atomic<bool> dismissed_ = false, failed_ = false;
  std::exception_ptr failure_;
  alignas(kApart) std::span<const float> expected_;
};

}  // namespace yoke::cpu
