// The class Model of the extension.
#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <yoke/model.hpp>

namespace yoke::python {

// A tuple of the name, shape and type of each.
nanobind::list describe(std::span<const ValueInfo> values);

void define_model(nanobind::module_& module);

}  // namespace yoke::python
