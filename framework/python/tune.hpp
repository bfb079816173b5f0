// The extension's functions that tune.
#pragma once

#include <nanobind/nanobind.h>

namespace yoke::python {

void define_tune(nanobind::module_& module);

}  // namespace yoke::python
