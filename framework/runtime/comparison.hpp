// What it takes to compare a run with a plain one.
#pragma once

#include <yoke/datum.hpp>
#include <yoke/options.hpp>

namespace yoke {

// Exact, and on the host's device.
Options plain_options(const Options& options);

// The largest relative_error among their tensors; infinite if their numbers differ.
double worst_error(Datum given, Datum expected);

}  // namespace yoke
