// The whole public C++ API.
#pragma once

#include <yoke/batching.hpp>
#include <yoke/cache.hpp>
#include <yoke/calibration.hpp>
#include <yoke/conformance.hpp>
#include <yoke/datum.hpp>
#include <yoke/devices.hpp>
#include <yoke/error.hpp>
#include <yoke/explanation.hpp>
#include <yoke/image.hpp>
#include <yoke/log.hpp>
#include <yoke/metadata.hpp>
#include <yoke/model.hpp>
#include <yoke/npy.hpp>
#include <yoke/operators.hpp>
#include <yoke/options.hpp>
#include <yoke/quantize.hpp>
#include <yoke/samples.hpp>
#include <yoke/session.hpp>
#include <yoke/snapshot.hpp>
#include <yoke/tensor.hpp>
#include <yoke/text_file.hpp>
#include <yoke/trace.hpp>
#include <yoke/tune.hpp>
#include <yoke/units.hpp>
#include <yoke/verify.hpp>
