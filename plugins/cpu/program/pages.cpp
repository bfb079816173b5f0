// Memory for weights, whose pages are mapped just before they are written.
#include "pages.hpp"

#include <sys/mman.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <chrono>
#include <yoke_sdk/arena.hpp>
#include <yoke_sdk/pages.hpp>

namespace yoke::cpu {
namespace {

constexpr size_t kSmallStretch = 256 << 10;

}  // namespace

// The last stretch is taken if at least half of it is used.
Pages::Pages(size_t bytes)
    : is_huge_(sdk::suits_huge_pages(bytes)),
      stretch_(is_huge_ ? sdk::kHugePage : kSmallStretch),
      claimed_((bytes + stretch_ / 2) / stretch_) {
  const size_t needed = std::max(bytes, claimed_.size() * stretch_);
  const size_t alignment = claimed_.empty() ? sdk::kAlignment : stretch_;
  size_t space = needed + alignment;
  std::shared_ptr<void> memory;
  if (claimed_.empty()) {
    memory = std::make_shared<std::byte[]>(space);
  } else {
    void* start = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    memory.reset(start, [space](void* mapping) { munmap(mapping, space); });
  }
  void* start = memory.get();
  data_ = {memory, static_cast<std::byte*>(std::align(alignment, needed, start, space))};
  if (is_huge_) advise(MADV_HUGEPAGE);
}

// From the first huge page that is slow to come, small pages are mapped instead. Neighbouring small
// pages share a lock, so every other thread starts from the far end.
void Pages::prepare(size_t offset, size_t bytes) {
  constexpr auto kSlow = std::chrono::microseconds(800);
  const size_t first = offset / stretch_;
  const size_t end = std::min(claimed_.size(), (offset + bytes + stretch_ - 1) / stretch_);
  const bool goes_back = tbb::this_task_arena::current_thread_index() % 2 == 1;
  for (size_t turn = 0; first + turn < end; ++turn) {
    const size_t i = goes_back ? end - 1 - turn : first + turn;
    if (claimed_[i] || claimed_[i].exchange(true)) continue;
    const auto start = std::chrono::steady_clock::now();
    madvise(data_.get() + i * stretch_, stretch_, MADV_POPULATE_WRITE);
    if (is_huge_ && std::chrono::steady_clock::now() - start > kSlow && !is_slow_.exchange(true))
      advise(MADV_NOHUGEPAGE);
  }
}

void Pages::finish() const {
  if (is_slow_) advise(MADV_HUGEPAGE);
}

void Pages::advise(int advice) const { madvise(data_.get(), claimed_.size() * stretch_, advice); }

}  // namespace yoke::cpu
