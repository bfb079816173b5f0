// Decides which nodes work on codes, and which values are rounded to them.
#pragma once

#include "quantizer/products.hpp"

namespace yoke {

struct Scheme {
  std::vector<Product> products;
  // The other nodes between codes, each with the number of its inputs that are data.
  std::map<const OnnxNode*, size_t> followers;
  // The results of both, which every reader gets as codes. Each has the Relu or Clip that stands
  // between it and that node, or null. Any other input of theirs is rounded for them alone.
  std::map<std::string, const OnnxNode*> results;
  // Values that share a grid, because a node only moves elements from one to the other.
  std::vector<std::pair<std::string, std::string>> ties;

  // All that are rounded, and so need a range.
  std::set<std::string> values() const;
};

// No value is rounded that is not `usable`. Fewer usable values, or more exact nodes, never round a
// value that was not rounded before: one calibration serves them all.
Scheme choose_scheme(const FloatModel& model, bool all_results,
                     const std::function<bool(const std::string&)>& usable = {});

// Of a Relu, or of a Clip whose bounds are constants.
std::optional<std::pair<float, float>> bounds_of(const FloatModel& model, const OnnxNode& node);

}  // namespace yoke
