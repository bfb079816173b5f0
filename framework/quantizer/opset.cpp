// Rewrites a document's nodes for a later opset. The operators' own upgrades cannot serve: they
// lead to forms that only yoke reads. An operator that is not named here has only gained types and
// attributes whose defaults keep its meaning.
#include "quantizer/opset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace yoke {
namespace {

class Raiser {
 public:
  Raiser(int64_t from, int to, bool is_body, const FloatModel& model, FreshNames& fresh)
      : from_(from), to_(to), is_body_(is_body), model_(model), fresh_(fresh) {}

  std::vector<OnnxNode> raise(std::vector<OnnxNode> nodes) && {
    for (OnnxNode& node : nodes) {
      for (auto& entry : node.graphs) {
        auto body = std::make_shared<OnnxGraph>(*entry.second);
        body->nodes = Raiser(from_, to_, true, model_, fresh_).raise(std::move(body->nodes));
        entry.second = std::move(body);
      }
      refuse_lost_meanings(node);
      move_attributes(node);
      if (is_op(node, {"Resize", "Upsample"})) raise_resize(node);
      if (passes(13) && is_op(node, {"Hardmax", "LogSoftmax", "Softmax"})) raise_softmax(node);
      raise_defaults(node);
      raised_.push_back(std::move(node));
    }
    return std::move(raised_);
  }

 private:
  bool passes(int opset) const { return from_ < opset && opset <= to_; }
  bool changes(const OnnxNode& node, std::string_view op, int opset) const {
    return node.op == op && passes(opset);
  }

  [[noreturn]] void refuse(const OnnxNode& node) const {
    throw ModelError(fmt::format(
        "quantization needs opset {0}, and node \"{1}\" ({2}) cannot be converted from opset {3}. "
        "Export the model with opset {0} or later.",
        to_, node.shown_name(), node.op, from_));
  }

  void refuse_lost_meanings(const OnnxNode& node) const {
    const bool is_norm = node.op == "BatchNormalization";
    if (changes(node, "Scan", 9) || changes(node, "OneHot", 11) || changes(node, "DFT", 20) ||
        changes(node, "GroupNormalization", 21) ||
        (is_norm && attribute<int64_t>(node, "spatial", 1) == 0) ||
        (is_norm && passes(14) && node.outputs.size() > 1) ||
        attribute<std::string>(node, "coordinate_transformation_mode", "") ==
            "tf_half_pixel_for_nn") {
      refuse(node);
    }
  }

  // Adds a node beside `owner`, and gives its result.
  std::string add(const OnnxNode& owner, const std::string& op, Strings inputs,
                  Attributes attributes = {}) {
    const std::string name = fmt::format("{}_{}", owner.shown_name(), op);
    raised_.push_back(fresh_.node(name, op, std::move(inputs), std::move(attributes)));
    return raised_.back().name;
  }

  std::string constant(const OnnxNode& owner, Tensor tensor) {
    std::string name = add(owner, "Constant", {});
    raised_.back().tensors["value"] = {Value::of("", std::move(tensor))};
    return name;
  }

  // A float attribute stands for an element of the first input's type.
  std::string input_from(const OnnxNode& node, const Attribute& given) {
    if (const auto* x = std::get_if<int64_t>(&given)) return constant(node, Tensor({1}, Ints{*x}));
    if (const auto* x = std::get_if<Ints>(&given))
      return constant(node, Tensor({std::ssize(*x)}, *x));
    if (const auto* x = std::get_if<Floats>(&given))
      return constant(node, Tensor({std::ssize(*x)}, *x));
    const Value* result = model_.find(node.outputs[0]);
    if (result == nullptr && is_body_) result = model_.find(node.inputs[0]);
    if (result == nullptr && is_body_) refuse(node);
    std::string number = constant(node, Tensor({}, Floats{std::get<float>(given)}));
    // A result that the quantizer has renamed is a float32.
    if (result == nullptr || result->type == DataType::float32) return number;
    return add(node, "Cast", {number}, {{"to", static_cast<int64_t>(result->type)}});
  }

  // The attributes become the inputs from the second on.
  void move(OnnxNode& node, std::initializer_list<const char*> keys) {
    size_t index = 0;
    for (const char* key : keys) {
      ++index;
      const auto given = node.attributes.extract(key);
      if (given.empty()) continue;
      node.inputs.resize(std::max(node.inputs.size(), index + 1));
      node.inputs[index] = input_from(node, given.mapped());
    }
  }

  void move_attributes(OnnxNode& node) {
    if (changes(node, "Slice", 10)) move(node, {"starts", "ends", "axes"});
    if (changes(node, "TopK", 10)) move(node, {"k"});
    if (changes(node, "Clip", 11)) move(node, {"min", "max"});
    if (changes(node, "Pad", 11)) {
      if (attribute(node, "value", 0.0F) == 0) node.attributes.erase("value");
      move(node, {"pads", "value"});
    }
    if (changes(node, "Split", 13)) move(node, {"split"});
    if (passes(13) && is_op(node, {"Squeeze", "Unsqueeze"})) move(node, {"axes"});
    if (node.op.starts_with("Reduce") && passes(node.op == "ReduceSum" ? 13 : 18))
      move(node, {"axes"});
  }

  void raise_resize(OnnxNode& node) {
    if (passes(13) && !operand(node, 3).empty()) node.inputs[2].clear();  // the unused scales
    if (!passes(11)) return;
    const bool is_nearest = attribute<std::string>(node, "mode", "nearest") == "nearest";
    if (node.op == "Resize" && is_nearest) {
      // It rounded up along an axis that shrinks, and down along one that grows.
      const std::optional<Tensor> scales = model_.floats(operand(node, 1));
      if (!scales || std::ranges::min(scales->values<float>()) < 1) refuse(node);
    }
    move(node, {"scales"});
    node.op = "Resize";
    node.inputs.insert(node.inputs.begin() + 1, "");
    node.attributes = {{"mode", is_nearest ? "nearest" : "linear"},
                       {"coordinate_transformation_mode", "asymmetric"},
                       {"nearest_mode", "floor"}};
  }

  // It worked on all axes from `axis` on.
  void raise_softmax(OnnxNode& node) {
    const auto axis = attribute<int64_t>(node, "axis", 1);
    const std::string x = node.inputs[0];
    node.attributes["axis"] = int64_t{-1};
    if (axis == -1 || model_.rank(node.outputs[0]) == axis + 1) return;
    const std::string shape = add(node, "Shape", {x});
    node.inputs[0] = add(node, "Flatten", {x}, {{"axis", axis}});
    const std::string flat = fresh_(node.outputs[0] + "_flat");
    add(node, "Reshape", {flat, shape});
    raised_.back().outputs = std::exchange(node.outputs, {flat});
  }

  void raise_defaults(OnnxNode& node) const {
    Attributes& attributes = node.attributes;
    if (changes(node, "BatchNormalization", 9)) attributes.erase("spatial");
    if (changes(node, "Dropout", 10)) node.outputs.resize(1);  // the mask changed its type
    if (changes(node, "Dropout", 12)) attributes.erase("ratio");
    if (changes(node, "Scatter", 11)) node.op = "ScatterElements";
    if (changes(node, "RoiAlign", 16))
      attributes["coordinate_transformation_mode"] = "output_half_pixel";
    if (changes(node, "Split", 18) && operand(node, 1).empty())
      attributes["num_outputs"] = static_cast<int64_t>(node.outputs.size());
    if (changes(node, "GridSample", 20)) {
      const auto mode = attribute<std::string>(node, "mode", "linear");
      attributes["mode"] = mode.starts_with("bi") ? mode.substr(2) : mode;
    }
  }

  int64_t from_;
  int to_;
  bool is_body_;
  const FloatModel& model_;
  FreshNames& fresh_;
  std::vector<OnnxNode> raised_;
};

}  // namespace

void raise_opset(OnnxProto& proto, int opset, const FloatModel& model, FreshNames& fresh) {
  int64_t& imported = proto.opsets.at("");
  if (!proto.functions.empty()) {
    throw ModelError(fmt::format(
        "quantization needs opset {0}, and a model with functions cannot be converted from opset "
        "{1}. Export it with opset {0} or later, or inline them with onnx.inliner.",
        opset, imported));
  }
  proto.graph.nodes =
      Raiser(imported, opset, false, model, fresh).raise(std::move(proto.graph.nodes));
  imported = opset;
}

}  // namespace yoke
