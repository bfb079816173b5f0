// Tells whether a calibration is a model's.
#pragma once

#include <yoke/model.hpp>

namespace yoke {

// A digest of the main graph's nodes and weights, whatever their order and wherever they are
// stored. Calibration files hold it, so it must stay the same in every release.
std::string fingerprint_of(const Model& model);

}  // namespace yoke
