// The threads on which plugins work.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <yoke/threads.hpp>

namespace yoke {

// The tightest CPU quota, rounded up, on the cgroups that `membership` lists (it has the format of
// /proc/self/cgroup) and on their ancestors under `mount`.
std::optional<int> cpu_quota(const std::filesystem::path& membership,
                             const std::filesystem::path& mount);

// Calls `work` inside a TBB arena of that many threads, the caller being one of them. In a child
// that was forked after a call, the caller is alone.
void with_threads(int count, const std::function<void()>& work);

}  // namespace yoke
