// Whether the rows of several callers may share a run.
#pragma once

#include <yoke/model.hpp>

namespace yoke {

// None if it is proven that the inputs and these outputs have one size that varies as their first
// axis, and that each row of the outputs is what that row of the inputs gives alone. Otherwise, why
// that is in doubt.
std::optional<std::string> why_rows_may_mix(const Model& model,
                                            const std::vector<std::string>& outputs);

}  // namespace yoke
