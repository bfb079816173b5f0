// Starts TBB and loads the host's plugin on a second thread.
#include "devices/head_start.hpp"

#include "devices/plugin.hpp"
#include "devices/threads.hpp"

namespace yoke {
namespace {

std::atomic<bool> has_started = false;

}  // namespace

HeadStart::HeadStart(const Options& options)
    : threads_(has_started.exchange(true) ? 1 : thread_count(options.threads)) {
  try {
    if (threads_ > 1) helper_ = std::jthread([this, &options] { run(options); });
  } catch (const std::system_error&) {
    return;
  }
}

void HeadStart::catch_up() const {
  if (has_threads_) with_threads(threads_, [] {});
}

void HeadStart::run(const Options& options) {
  try {
    with_threads(threads_, [] {});
    has_threads_ = true;
    const std::vector<FoundPlugin> found = find_plugins(options.plugins, {});
    if (found.empty() || !found.front().manifest.host) return;
    const Plugin host(found.front(), {}, {});  // its library stays loaded
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace yoke
