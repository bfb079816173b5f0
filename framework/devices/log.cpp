// The process's log handler.
#include <fmt/core.h>

#include <memory>
#include <yoke/log.hpp>
#include <yoke/printable.hpp>

#include "storage/fork.hpp"

namespace yoke {
namespace {

using Handler = std::function<void(LogLevel, std::string_view)>;

BriefMutex mutex;
std::shared_ptr<const Handler> current;

}  // namespace

void set_log_handler(Handler handler) {
  std::shared_ptr<const Handler> next;
  if (handler) next = std::make_shared<const Handler>(std::move(handler));
  const std::lock_guard lock(mutex);
  current.swap(next);
}

void log(LogLevel level, std::string_view message) {
  std::unique_lock lock(mutex);
  const auto handler = current;
  lock.unlock();  // the handler may wait, as Python's does for the interpreter's lock
  if (handler) {
    (*handler)(level, message);
  } else if (level == LogLevel::warning) {
    fmt::print(stderr, "yoke: {}\n", printable(message));
  }
}

}  // namespace yoke
