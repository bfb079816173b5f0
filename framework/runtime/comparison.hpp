// Compares two results of one output.
#pragma once

#include <yoke/datum.hpp>

namespace yoke {

// The largest relative_error among their tensors; infinite if their numbers differ.
double worst_error(Datum given, Datum expected);

}  // namespace yoke
