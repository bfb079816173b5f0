// Says why each unit is on its device and on no other.
#pragma once

#include "scheduler/timeline.hpp"
#include "scheduler/units.hpp"

namespace yoke {

// By unit. Neighbours that another device could have had together share a reason.
std::vector<std::string> reasons_for(const Problem& problem, const Schedule& schedule,
                                     const Units& units, const Offers& offers,
                                     const Machine& machine, Strategy strategy);

}  // namespace yoke
