// Checks a model's real plan against a plain run on the host's device.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>
#include <yoke/datum.hpp>
#include <yoke/model.hpp>
#include <yoke/options.hpp>

namespace yoke {

// |given - expected| / |expected| in the L2 norm. NaNs and infinities must match exactly, and so
// must types, shapes and integers; if they do not, it is infinite.
double relative_error(const Tensor& given, const Tensor& expected);

// The relative error that a result of that type may have; 0 for one that must be exact. Unless the
// precision is exact, float32 gets that of the coarsest type that it allows.
double tolerance_of(DataType type, Precision precision = Precision::exact);

struct Verification {
  struct Output {
    std::string name;
    double error = 0;
  };
  // The first node whose result is off.
  struct Culprit {
    std::string node, op, device, value;
    double error = 0;
  };

  bool passed = false;
  std::vector<Output> outputs;
  std::optional<Culprit> culprit;
  double tolerance = 0;  // the one that was applied
  std::string advice;    // if correct plans may well differ at the culprit: why, and what to do
};

// Runs the plan that `options` give, and again with no rewrite and no fusion, node by node. If an
// output differs by more than `tolerance`, bisects the graph to the node where that begins. The
// default is that of the coarsest float type that the model has or that `precision` allows.
Verification verify(const Model& model, const Options& options, const Tensors& inputs,
                    std::optional<double> tolerance = {},
                    const std::function<void(std::string_view step)>& progress = {});

}  // namespace yoke
