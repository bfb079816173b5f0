// Finds Softmax and LogSoftmax, written out as loose parts or between reshapes.
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

struct Reduced {
  ValueId input = kOmitted;
  int64_t axis = 0;
  bool operator==(const Reduced&) const = default;
};

// What `op` makes `value` from, if it reduces one axis and keeps it.
Reduced reduced(const Site& site, ValueId value, std::string_view op) {
  const Node* node = site.made_by(value, op);
  if (node == nullptr || node->input(1) == kOmitted || node->integer("keepdims") == 0) return {};
  const auto& axes = site[node->inputs[1]].elements;
  if (!axes || axes->size() != 1) return {};
  const int rank = site[value].rank();
  return {node->inputs[0], (axes->front().value() + rank) % rank};
}

}  // namespace

// With s = x - max(x): exp(s) / sum(exp(s)), or s - log(sum(exp(s))).
bool raise_softmax(Site& site) {
  const Node& root = site.root;
  const Node* log = root.op == "Sub" ? site.made_by(root.inputs[1], "Log") : nullptr;
  if (log == nullptr && root.op != "Div") return false;
  const Reduced sum = reduced(site, log != nullptr ? log->inputs[0] : root.inputs[1], "ReduceSum");
  const Node* powers = site.made_by(sum.input, "Exp");
  if (powers == nullptr || root.inputs[0] != (log != nullptr ? powers->inputs[0] : sum.input)) {
    return false;
  }
  const Node* shift = site.made_by(powers->inputs[0], "Sub");
  if (shift == nullptr) return false;
  const ValueId x = shift->inputs[0];
  if (reduced(site, shift->inputs[1], "ReduceMax") != Reduced{x, sum.axis}) return false;
  return site.replace_with(
      site.emit(log != nullptr ? "LogSoftmax" : "Softmax", {x}, {{"axis", sum.axis}}));
}

// ONNX's version converter wraps a Softmax of the last axis in a Flatten and a Reshape.
bool unwrap_softmax(Site& site) {
  if (site.root.op != "Reshape") return false;
  const Node* softmax = site.made_by(site.root.inputs[0], "Softmax");
  const Node* flatten = softmax ? site.made_by(softmax->inputs[0], "Flatten") : nullptr;
  if (flatten == nullptr || softmax->integer("axis") != 1 || site.readers(softmax->output()) != 1)
    return false;
  const ValueId x = flatten->inputs[0];
  const int64_t last = site[x].rank() - 1;
  if (flatten->integer("axis") != last || site[x].shape != site[site.root.output()].shape)
    return false;
  return site.replace_with(site.emit("Softmax", {x}, {{"axis", last}}));
}

}  // namespace yoke
