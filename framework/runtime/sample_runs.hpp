// Goes through samples, so that a failure says which one it came from.
#pragma once

#include <yoke/samples.hpp>

namespace yoke {

// An InputError or DeviceError of `work` is given the sample's name.
void for_each_sample(const Samples& samples, std::string_view step, const Progress& progress,
                     const std::function<void(const Tensors&)>& work);

}  // namespace yoke
