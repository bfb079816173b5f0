// How many threads this process may use.
#pragma once

namespace yoke {

// What the option `threads` comes to: `requested`, or as many as the affinity mask and the cgroup
// quota allow if it is 0. Never more than the mask has.
int thread_count(int requested);

}  // namespace yoke
