// The classes Samples and Calibration of the extension, and the functions that quantize.
#pragma once

#include <nanobind/nanobind.h>

#include <yoke/samples.hpp>

namespace yoke::python {

// For work that runs unlocked: raises what a signal handler raises, as for Ctrl-C, and then calls
// `callback` unless it is None. The caller keeps that alive.
Progress to_progress(nanobind::handle callback);

void define_quantize(nanobind::module_& module);

}  // namespace yoke::python
