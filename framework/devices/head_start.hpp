// Starts TBB and loads the host's plugin on a second thread, while a process reads its first model.
// For a small model those two are a third of the time to the first result.
#pragma once

#include <atomic>
#include <thread>
#include <yoke/options.hpp>

namespace yoke {

// It does only what a session with these options would, and leaves any failure to that session. The
// options must outlive it.
class HeadStart {
 public:
  explicit HeadStart(const Options& options);

  // TBB also has to set up each thread that uses it. This does so for the caller, which would else
  // wait for the plugin, unless it would have to wait for TBB instead.
  void catch_up() const;

 private:
  void run(const Options& options);

  int threads_;
  std::atomic<bool> has_threads_ = false;
  std::jthread helper_;  // last, since it uses the others
};

}  // namespace yoke
