// ConvTranspose, as Convs. Outputs whose positions are equal modulo the stride form a phase, and
// each phase is a plain convolution of the input with some of the taps. Phases with the same window
// are channels of one Conv. No window is filled up with zero weights, which would spread a NaN.
#include <algorithm>
#include <numeric>

#include "ops/builder.hpp"
#include "ops/window.hpp"

namespace yoke {
namespace {

// Neighbouring phases of an axis that read the same inputs: for position j, those from
// j - farthest to j - nearest.
struct Band {
  int64_t nearest = 0, farthest = 0;
  std::vector<Ints> taps;  // [phase][input read]: which of the given taps it meets

  int64_t phases() const { return std::ssize(taps); }
  int64_t window() const { return std::ssize(taps[0]); }
};

// One spatial axis. Input i and tap k meet at output i * stride + k * dilation - before.
struct Axis {
  int64_t kernel, stride, dilation, before = 0;
  Dim output;
  std::vector<Band> bands;
  // Every phase is computed from position `skipped` to `extra` positions past the input's last.
  int64_t skipped = 0, extra = 0;
};

std::vector<Band> bands_of(const Axis& a) {
  std::vector<Ints> phases(a.stride);
  for (int64_t k = a.kernel; k-- > 0;) phases[k * a.dilation % a.stride].push_back(k);
  std::vector<Band> bands;
  for (Ints& taps : phases) {
    const int64_t nearest = taps.empty() ? -1 : taps.back() * a.dilation / a.stride;
    const int64_t farthest = taps.empty() ? -1 : taps.front() * a.dilation / a.stride;
    if (bands.empty() || bands.back().nearest != nearest || bands.back().farthest != farthest) {
      bands.push_back({nearest, farthest});
    }
    bands.back().taps.push_back(std::move(taps));
  }
  return bands;
}

Axis axis_of(Builder& b, const Node& node, size_t index) {
  const auto entry = [&](std::string_view key) { return node.get<Ints>(key)[index]; };
  const auto& mode = node.get<std::string>("auto_pad");
  Axis a{entry("kernel_shape"), entry("strides"), entry("dilations"), entry("pads")};
  const int64_t reach = (a.kernel - 1) * a.dilation + 1, whole = reach + entry("output_padding");
  const bool is_sized = node.attributes.contains("output_shape");
  Dim input = b.shape(node.inputs[0])[index + 2];
  if (is_sized && !input.is_static()) input = fixed_shape(b.graph, node.inputs[0])[index + 2];

  // The outputs from the last input's position on.
  int64_t tail = whole - a.before - node.get<Ints>("pads")[index + b.rank(node.inputs[0]) - 2];
  if (is_sized || mode.starts_with("SAME")) {
    tail = is_sized ? (entry("output_shape") - (input - 1) * a.stride).value() : a.stride;
    const int64_t cut = std::max<int64_t>(whole - tail, 0);
    a.before = mode == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
  }
  a.output = (input - 1) * a.stride + tail;
  if (a.output.at_most(0)) b.fail("its pads leave nothing of the result");

  a.bands = bands_of(a);
  a.skipped = a.before / a.stride;
  a.extra = std::max<int64_t>(a.before + tail - 1, 0) / a.stride;
  for (const Band& band : a.bands) {
    if (band.window() == 0) continue;
    // No Conv may need a negative pad.
    a.skipped = std::min(a.skipped, band.farthest);
    a.extra = std::max(a.extra, band.nearest);
  }
  return a;
}

std::vector<Axis> axes_of(Builder& b, const Node& node) {
  constexpr int64_t kMaxTaps = 1 << 18, kMaxConvs = 1 << 12;
  const Ints& kernel = node.get<Ints>("kernel_shape");
  std::vector<Axis> axes;
  axes.reserve(kernel.size());
  int64_t taps = 1, convs = 1;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t size = std::max(kernel[i], node.get<Ints>("strides")[i]);
    if (size > kMaxTaps / taps)
      b.fail("its window or strides are over the limit of 2^18 positions");
    taps *= size;
    convs *= std::ssize(axes.emplace_back(axis_of(b, node, i)).bands);
    if (convs > kMaxConvs) b.fail("it would be over the limit of 4096 convolutions");
  }
  return axes;
}

// Makes the phases and interleaves them. That is done with the channels last, as
// [batch, position, phase, position, phase..., channel], where those of a signal are in order
// already.
class Weaver {
 public:
  Weaver(Builder& b, const Node& node)
      : b_(b),
        node_(node),
        axes_(axes_of(b, node)),
        count_(std::ssize(axes_)),
        groups_(node.integer("group")),
        input_(b.shape(node.inputs[0])),
        channels_(floor_div(b.shape(node.inputs[1])[0], groups_)),
        features_(b.shape(node.inputs[1])[1]) {
    int64_t given = 1;
    for (const Axis& a : axes_) given *= a.kernel;
    taps_ = b.reshape(node.inputs[1], {groups_, channels_, features_, given});
    taps_ = b.transpose(taps_, {3, 0, 1, 2});
  }

  ValueId result() {
    Dims merged(count_ + 2, input_[0]), kept = merged;
    Dims starts(count_ + 1), ends(count_ + 1, input_[0]);
    Ints to_first(count_ + 2);
    for (int64_t i = 1; i <= count_; ++i) {
      const Axis& a = axes_[i - 1];
      to_first[i + 1] = i;
      merged[i] = positions(i - 1) * a.stride;
      kept[i] = a.output;
      starts[i] = a.before - a.skipped * a.stride;
      ends[i] = starts[i] + a.output;
    }
    to_first[1] = count_ + 1;
    merged.back() = kept.back() = features_ * groups_;
    ValueId y = b_.reshape(weave({}), merged);
    if (merged != kept) y = b_.reshape(b_.emit("Slice", {y, b_.ints(starts), b_.ints(ends)}), kept);
    return b_.transpose(y, to_first);
  }

 private:
  // One band of each of the first axes, and all phases of the others.
  using Choice = std::vector<const Band*>;

  Dim positions(int64_t i) const { return input_[i + 2] + (axes_[i].extra - axes_[i].skipped); }

  Dims woven_shape(const Choice& chosen) const {
    Dims shape(2 * count_ + 2, input_[0]);
    for (int64_t i = 0; i < count_; ++i) {
      shape[2 * i + 1] = positions(i);
      shape[2 * i + 2] = i < std::ssize(chosen) ? chosen[i]->phases() : axes_[i].stride;
    }
    shape.back() = features_ * groups_;
    return shape;
  }

  ValueId weave(Choice chosen) {
    const int64_t axis = std::ssize(chosen);
    if (axis > 0 && chosen.back()->window() == 0) return bias_alone(chosen);
    if (axis == count_) return interleave(convolve(chosen), chosen);
    std::vector<ValueId> parts;
    parts.reserve(axes_[axis].bands.size());
    chosen.emplace_back();
    for (const Band& band : axes_[axis].bands) {
      chosen.back() = &band;
      parts.push_back(weave(chosen));
    }
    return parts.size() == 1 ? parts[0] : b_.emit("Concat", parts, {{"axis", 2 * axis + 2}});
  }

  ValueId bias_alone(const Choice& chosen) {
    const ValueId bias = node_.input(2) != kOmitted ? node_.input(2) : b_.scalar(0, b_[taps_].type);
    return b_.emit("Expand", {bias, b_.ints(woven_shape(chosen))});
  }

  // [phase, tap]: where in the given kernel each weight of a Conv is.
  Tensor sources(const Choice& chosen) const {
    std::vector<Ints> phases{{0}};
    for (int64_t i = 0; i < count_; ++i) {
      const Band& band = *chosen[i];
      std::vector<Ints> next(phases.size() * band.phases());
      for (int64_t phase = 0; phase < std::ssize(next); ++phase) {
        for (const int64_t outer : phases[phase / band.phases()]) {
          for (const int64_t inner : band.taps[phase % band.phases()]) {
            next[phase].push_back(outer * axes_[i].kernel + inner);
          }
        }
      }
      phases = std::move(next);
    }
    Ints flat;
    for (const Ints& phase : phases) flat.insert(flat.end(), phase.begin(), phase.end());
    return Tensor({std::ssize(phases), std::ssize(phases[0])}, flat);
  }

  // Gives [batch, group * phase * feature, positions...].
  ValueId convolve(const Choice& chosen) {
    Dims shape(count_ + 2, channels_);
    Ints dilations(count_), pads(2 * count_);
    int64_t phases = 1;
    for (int64_t i = 0; i < count_; ++i) {
      const Axis& a = axes_[i];
      shape[i + 2] = chosen[i]->window();
      dilations[i] = a.dilation / std::gcd(a.dilation, a.stride);
      pads[i] = chosen[i]->farthest - a.skipped;
      pads[i + count_] = a.extra - chosen[i]->nearest;
      phases *= chosen[i]->phases();
    }
    shape[0] = features_ * groups_ * phases;
    ValueId weights = b_.emit("Gather", {taps_, b_.constant(sources(chosen))});
    weights = b_.reshape(b_.transpose(weights, {2, 0, 4, 3, 1}), shape);
    ValueId bias = node_.input(2);
    if (bias != kOmitted) {
      bias = b_.reshape(bias, {groups_, 1, features_});
      bias = b_.emit("Expand", {bias, b_.ints(Dims{groups_, phases, features_})});
      bias = b_.reshape(bias, {shape[0]});
    }
    return b_.emit("Conv", {node_.inputs[0], weights, bias},
                   {{"dilations", dilations}, {"group", groups_}, {"pads", pads}});
  }

  ValueId interleave(ValueId y, const Choice& chosen) {
    Dims split(2 * count_ + 3, input_[0]);
    Ints to_last(count_ + 2), order(split.size());
    bool moves = false;
    for (int64_t i = 1; i <= count_; ++i) {
      to_last[i] = i + 1;
      split[i] = positions(i - 1);
      split[count_ + 1 + i] = chosen[i - 1]->phases();
      order[2 * i - 1] = i;
      order[2 * i] = count_ + 1 + i;
      moves |= chosen[i - 1]->phases() > 1 && (i < count_ || groups_ > 1);
    }
    to_last.back() = 1;
    order[2 * count_ + 1] = count_ + 1;
    order.back() = 2 * count_ + 2;
    split[count_ + 1] = groups_;
    split.back() = features_;
    y = b_.transpose(y, to_last);
    if (moves) y = b_.transpose(b_.reshape(y, split), order);
    return b_.reshape(y, woven_shape(chosen));
  }

  Builder& b_;
  const Node& node_;
  std::vector<Axis> axes_;
  int64_t count_, groups_;
  Dims input_;
  Dim channels_, features_;  // of a group
  ValueId taps_;             // [tap, group, channel, feature], so that whole matrices are gathered
};

void decompose_conv_transpose(Builder& b, const Node& node) {
  b.give(node.output(), Weaver(b, node).result());
}

void check_conv_transpose(Inference& op) {
  complete_convolution(op, 2);
  const size_t count = op.rank(0) - 2;
  window_list(op, "output_padding", count, 0);
  if (const auto sizes = op.node.attributes.find("output_shape");
      sizes != op.node.attributes.end()) {
    // Some exporters list the batch and the channels too.
    Ints& list = std::get<Ints>(sizes->second);
    if (list.size() == count + 2) list.erase(list.begin(), list.begin() + 2);
    window_list(op, "output_shape", count, 1);
  }
  const Dims& weights = op.shape(1);
  const int64_t groups = op.node.integer("group");
  op.require_equal(op.shape(0)[1], weights[0], "the input's channels must match the weights");
  op.require_equal(floor_div(weights[0], groups) * groups, weights[0],
                   "group must divide the input's channels");
  if (op.has(2)) {
    op.require_equal(op.shape(2)[0], weights[1] * groups, "each channel needs one bias");
  }
}

}  // namespace

std::vector<Op> conv_transpose_ops() {
  using enum Presence;
  return {{.name = "ConvTranspose",
           .since = 11,
           .inputs = {2, 3},
           .attributes = with_window({{"group", int64_t{1}},
                                      {"kernel_shape", Ints{}, optional},
                                      {"output_padding", Ints{}, optional},
                                      {"output_shape", Ints{}, optional}}),
           .infer = check_conv_transpose,
           .decompose = decompose_conv_transpose,
           .runs = Runs::as_parts}};
}

}  // namespace yoke
