// Puts the steps that prepare an input in front of a model, as ONNX nodes of the model's own opset.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <yoke/model.hpp>

#include "formats/onnx_names.hpp"
#include "model/document.hpp"
#include "model/fresh_names.hpp"

namespace yoke {
namespace {

using Resize = Preprocessing::Resize;

// Adds nodes and constants whose names begin with an input's.
class Chain {
 public:
  Chain(const Model::State& model, OnnxProto& proto, std::string input)
      : proto_(proto), input_(std::move(input)), fresh_(model, proto.graph) {}

  std::string emit(const std::string& op, Strings inputs, Attributes attributes = {}) {
    nodes_.push_back(fresh_.node(next_name(op), op, std::move(inputs), std::move(attributes)));
    return nodes_.back().name;
  }
  std::string cast(const std::string& x, DataType type) {
    return emit("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  }
  template <class T>
  std::string constant(const std::vector<T>& values, Sizes shape = {}) {
    if (shape.empty()) shape = {std::ssize(values)};
    std::string name = fresh_(next_name("constant"));
    allow_plain_initializers(proto_);
    proto_.graph.initializers.push_back({Value::of(name, Tensor(std::move(shape), values))});
    return name;
  }

  // Has the model read `result` where it read the input.
  void finish(const std::string& result) {
    std::vector<OnnxNode>& nodes = proto_.graph.nodes;
    redirect(nodes, input_, result);
    nodes.insert(nodes.begin(), nodes_.begin(), nodes_.end());
  }

 private:
  std::string next_name(std::string_view what) {
    return fmt::format("{}/preprocess/{}_{}", input_, what, count_++);
  }

  OnnxProto& proto_;
  std::string input_;
  FreshNames fresh_;
  std::vector<OnnxNode> nodes_;
  int count_ = 0;
};

class Preparation {
 public:
  Preparation(const Model::State& model, OnnxProto& proto, const std::string& name,
              const Preprocessing& steps)
      : wanted_(input_of(model, proto, name)),
        steps_(steps),
        opset_(proto.opsets.contains("") ? proto.opsets.at("") : 0),
        chain_(model, proto, name) {
    if (opset_ == 0) fail("the model imports no ai.onnx opset");
    if (wanted_.container != Container::tensor) fail("it is not a tensor");
    if (model.output_names.contains(name)) fail("it is an output too");
    settle_layouts();
  }

  // Gives the input as the caller will have it.
  OnnxPort apply() {
    OnnxPort given = wanted_;
    if (steps_.type != DataType::undefined) given.type = steps_.type;
    const bool computes =
        steps_.resize != Resize::none || !steps_.mean.empty() || !steps_.scale.empty();
    const DataType working = computes ? DataType::float32 : wanted_.type;
    if (steps_.resize == Resize::none && (steps_.antialias || !steps_.size.empty()))
      fail("size and antialias need resize");

    std::string x = wanted_.name;
    if (given.type != working) x = chain_.cast(x, working);
    if (given_layout_ != layout_) x = chain_.emit("Transpose", {x}, {{"perm", permutation()}});
    if (steps_.resize != Resize::none) x = resize(x);
    if (steps_.reverse_channels) x = reverse_channels(x);
    if (std::ranges::count(steps_.scale, 0.0F) > 0) fail("scale must not be 0");
    if (!steps_.mean.empty()) x = chain_.emit("Sub", {x, per_channel(steps_.mean, "mean")});
    if (!steps_.scale.empty()) x = chain_.emit("Div", {x, per_channel(steps_.scale, "scale")});
    if (working != wanted_.type) x = chain_.cast(x, wanted_.type);
    chain_.finish(x);
    if (!layout_.empty()) describe(given);
    return given;
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    throw ModelError(fmt::format("cannot preprocess input \"{}\" ({}): {}", wanted_.name,
                                 to_string(wanted_), why));
  }

  // The size of the model's axis, if it is fixed.
  std::optional<int64_t> fixed(size_t axis) const {
    if (!wanted_.shape) return std::nullopt;
    const auto* size = std::get_if<int64_t>(&(*wanted_.shape)[axis]);
    return size != nullptr ? std::optional(*size) : std::nullopt;
  }

  size_t axis_of(char letter, std::string_view step) const {
    const size_t axis = layout_.find(letter);
    if (axis == std::string::npos)
      fail(fmt::format("{} needs a model_layout with {}", step, letter));
    return axis;
  }

  std::string usual_layout() const {
    const size_t rank = wanted_.shape.rank().value_or(steps_.layout.size());
    if (rank != 3 && rank != 4) return {};
    const auto may_be_channels = [&](size_t axis) { return fixed(axis).value_or(5) <= 4; };
    const bool is_last = may_be_channels(rank - 1) && !may_be_channels(rank - 3);
    return std::string(is_last ? "NHWC" : "NCHW").substr(4 - rank);
  }

  void settle_layouts() {
    layout_ = !steps_.model_layout.empty() ? steps_.model_layout : wanted_.layout;
    const bool has_axes = !steps_.layout.empty() || steps_.resize != Resize::none ||
                          steps_.reverse_channels || steps_.mean.size() > 1 ||
                          steps_.scale.size() > 1;
    if (layout_.empty() && has_axes) layout_ = usual_layout();
    if (layout_.empty() && has_axes) fail("give its model_layout");
    given_layout_ = steps_.layout.empty() ? layout_ : steps_.layout;
    if (layout_.empty()) return;
    const size_t letters = std::set(layout_.begin(), layout_.end()).size();
    if (letters != layout_.size() || letters != wanted_.shape.rank().value_or(letters))
      fail(fmt::format("model_layout {} must have a different letter for each axis", layout_));
    if (!std::ranges::is_permutation(layout_, given_layout_))
      fail(fmt::format("layout {} must have the letters of {}", given_layout_, layout_));
  }

  Ints permutation() const {
    Ints axes(layout_.size());
    std::ranges::transform(layout_, axes.begin(), [&](char c) { return given_layout_.find(c); });
    return axes;
  }

  void describe(OnnxPort& given) const {
    if (!given.original_shape && given.original_layout.empty()) {
      given.original_shape = wanted_.shape;
      given.original_layout = layout_;
    }
    given.layout = given_layout_;
    given.axis_denotations.clear();
    std::vector<Dimension> sizes(layout_.size(), "?");
    for (size_t axis = 0; axis < layout_.size(); ++axis) {
      const char letter = layout_[axis];
      const size_t place = given_layout_.find(letter);
      if (wanted_.shape) sizes[place] = (*wanted_.shape)[axis];
      if (steps_.resize != Resize::none && (letter == 'H' || letter == 'W'))
        sizes[place] = wanted_.name + (letter == 'H' ? "_height" : "_width");
      if (wanted_.axis_denotations.contains(axis))
        given.axis_denotations[place] = wanted_.axis_denotations.at(axis);
    }
    given.shape = std::move(sizes);
  }

  // A shape that broadcasts along one axis.
  Sizes along(size_t axis, int64_t size) const {
    Sizes shape(layout_.size(), 1);
    shape[axis] = size;
    return shape;
  }

  std::string per_channel(const Floats& numbers, std::string_view step) {
    if (!std::ranges::all_of(numbers, [](float x) { return std::isfinite(x); }))
      fail(fmt::format("{} must be finite", step));
    if (numbers.size() == 1 && wanted_.shape.rank() != 0U) return chain_.constant(numbers);
    if (numbers.size() == 1) fail("it is a scalar");
    const size_t axis = axis_of('C', step);
    const int64_t count = std::ssize(numbers);
    if (fixed(axis).value_or(count) != count)
      fail(fmt::format("{} has {} numbers for {} channels", step, count, fixed(axis).value_or(0)));
    return chain_.constant(numbers, along(axis, count));
  }

  std::string reverse_channels(const std::string& x) {
    const size_t axis = axis_of('C', "reverse_channels");
    if (fixed(axis) != 3) fail("reverse_channels needs 3 channels");
    return chain_.emit("Gather", {x, chain_.constant(Ints{2, 1, 0})},
                       {{"axis", static_cast<int64_t>(axis)}});
  }

  std::string resize(std::string x) {
    const std::array axes{axis_of('H', "resize"), axis_of('W', "resize")};
    if (!steps_.size.empty() && steps_.size.size() != 2) fail("size must be [height, width]");
    if (steps_.antialias && (opset_ < 18 || steps_.resize == Resize::nearest))
      fail("antialias needs opset 18, and linear or cubic");
    Ints stays(layout_.size(), 1);
    Ints sizes(layout_.size(), 0);
    for (size_t i = 0; i < axes.size(); ++i) {
      const std::optional<int64_t> own = fixed(axes[i]);
      if (!own && steps_.size.empty()) fail("its height or width varies, so resize needs a size");
      const int64_t size = steps_.size.empty() ? own.value_or(0) : steps_.size[i];
      if (size < 1 || size > kMaxSize || own.value_or(size) != size) fail("size does not fit it");
      stays[axes[i]] = 0;
      sizes[axes[i]] = size;
    }
    if (opset_ < 11) {
      if (steps_.resize == Resize::cubic) fail("cubic needs opset 11");
      for (const size_t axis : axes) x = resample(x, axis, sizes[axis]);
      return x;
    }
    const std::string others =
        chain_.emit("Mul", {chain_.emit("Shape", {x}), chain_.constant(stays)});
    const std::string shape = chain_.emit("Add", {others, chain_.constant(sizes)});
    const std::string none = opset_ < 13 ? chain_.constant(Floats{}) : "";
    Attributes attributes{{"mode", steps_.resize == Resize::cubic ? "cubic" : "linear"}};
    if (steps_.resize == Resize::nearest) attributes = {{"nearest_mode", "round_prefer_ceil"}};
    if (steps_.antialias) attributes["antialias"] = int64_t{1};
    return chain_.emit("Resize", {x, none, none, shape}, std::move(attributes));
  }

  // Older opsets cannot resize to a size, nor between the pixels' centres, so this gathers them.
  std::string resample(const std::string& x, size_t axis, int64_t size) {
    const auto index = static_cast<int64_t>(axis);
    const auto number = [&](float value) { return chain_.constant(Floats{value}); };
    const auto gather = [&](const std::string& positions) {
      return chain_.emit("Gather", {x, chain_.cast(positions, DataType::int64)}, {{"axis", index}});
    };
    const std::string length = chain_.cast(
        chain_.emit("Gather", {chain_.emit("Shape", {x}), chain_.constant(Ints{index})}),
        DataType::float32);
    Floats centres(size);
    std::iota(centres.begin(), centres.end(), 0.5F);
    std::string at = chain_.emit("Mul", {chain_.constant(centres), length});
    at = chain_.emit("Div", {at, number(static_cast<float>(size))});
    if (steps_.resize == Resize::nearest) return gather(at);

    // Clipped with Relu, since Min and Clip cannot take such a bound in opset 7.
    const std::string last = chain_.emit("Sub", {length, number(1)});
    at = chain_.emit("Relu", {chain_.emit("Sub", {at, number(0.5F)})});
    at = chain_.emit("Sub", {last, chain_.emit("Relu", {chain_.emit("Sub", {last, at})})});
    const std::string floor = chain_.emit("Floor", {at});
    const std::string weights = chain_.emit(
        "Reshape", {chain_.emit("Sub", {at, floor}), chain_.constant(along(axis, size))});
    const std::string low = gather(floor);
    const std::string rise = chain_.emit("Sub", {gather(chain_.emit("Ceil", {at})), low});
    return chain_.emit("Add", {low, chain_.emit("Mul", {rise, weights})});
  }

  static constexpr int64_t kMaxSize = 1 << 20;  // float32 holds every pixel's centre exactly

  OnnxPort wanted_;
  const Preprocessing& steps_;
  int64_t opset_;
  Chain chain_;
  std::string layout_, given_layout_;
};

}  // namespace

void Model::preprocess(const std::map<std::string, Preprocessing>& inputs) {
  if (inputs.empty()) return;
  revise(state_, [&](OnnxProto& proto) {
    for (const auto& [name, steps] : inputs) {
      OnnxPort given = Preparation(*state_, proto, name, steps).apply();
      input_of(*state_, proto, name) = std::move(given);
      if (!steps.size.empty()) forget_shapes(proto, {name}, /*keep_ranks=*/true);
    }
  });
}

}  // namespace yoke
