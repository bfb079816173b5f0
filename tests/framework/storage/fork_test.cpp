// What a forked child finds of the locks that other threads held.
#include "storage/fork.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <latch>

namespace yoke {
namespace {

template <class Check>
bool holds_in_a_child(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, WaitsForABriefMutex) {
  BriefMutex mutex, callers;
  bool is_whole = false;
  std::latch is_held(1);
  const std::jthread holder([&] {
    const std::lock_guard lock(mutex);
    is_held.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const BriefMutex made_meanwhile;
    is_whole = true;
  });
  is_held.wait();
  const std::lock_guard own(callers);
  EXPECT_TRUE(holds_in_a_child([&] {
    const std::lock_guard lock(mutex);
    return is_whole;
  }));
}

TEST(Fork, AbandonsALongMutexOnlyIfItWasHeld) {
  LongMutex mutex;
  std::unique_lock outer(mutex), inner(mutex);
  inner.unlock();
  EXPECT_TRUE(holds_in_a_child([&] { return mutex.is_abandoned(); }));
  outer.unlock();
  EXPECT_TRUE(holds_in_a_child([&] { return std::unique_lock(mutex).owns_lock(); }));
}

TEST(Fork, LetsTheChildFinishAStatic) {
  const auto only_once = [](const std::function<int()>& make) {
    static const int value = make();
    return value;
  };
  std::latch has_begun(1), may_end(1);
  const std::jthread maker([&] {
    only_once([&] {
      has_begun.count_down();
      may_end.wait();
      return 1;
    });
  });
  has_begun.wait();
  EXPECT_TRUE(holds_in_a_child([&] { return only_once([] { return 2; }) == 2; }));
  may_end.count_down();
}

}  // namespace
}  // namespace yoke
