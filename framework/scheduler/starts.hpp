// Assignments that are made in one pass, from which the search sets out.
#pragma once

#include "scheduler/timeline.hpp"

namespace yoke {

Assignment first_that_accepts(const Problem& problem);
// All that the device may have; each other unit goes where it is fastest.
Assignment all_on(const Problem& problem, int device);
// The least sum of work, copies and launches, as if nothing overlapped. It is exact for a tree.
Assignment least_total(const Problem& problem);

// Moves units off each device that is over its capacity, which keeps the stretch of the graph on
// which it gains most. The result may still not fit.
Assignment fitted(const Problem& problem, Timeline& timeline, Assignment assignment);

// What other runtimes do: first_that_accepts, in as few partitions as can be, one after the other.
Schedule in_list_order(const Problem& problem);

}  // namespace yoke
