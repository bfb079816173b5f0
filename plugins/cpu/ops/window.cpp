// Conv and the pools. Their results are channels-last, and a 1-D signal is an image of one line
// or one column.
#include <yoke_sdk/quantized.hpp>

#include "coding.hpp"
#include "factors.hpp"
#include "fusion.hpp"
#include "general.hpp"
#include "kernels/convolution.hpp"

namespace yoke::cpu {
namespace {

bool has_vector_kernel(const Graph& graph, const Node& node) {
  const Value& in = graph.in(node, 0);
  const bool has_words =
      in.type == YOKE_FLOAT32 || (in.type == YOKE_UINT8 && node.op == "MaxPool" &&
                                  sdk::is_static(in.dims[1]) && in.dims[1].value % 4 == 0);
  if (!has_words || in.rank() > 5 || node.output(1) >= 0) return false;
  if (!spans_planes(graph, node)) return true;
  if (node.op != "Conv") return false;
  const yoke_dim& group_channels = graph.in(node, 1).dims[1];
  return node.integer("group") == 1 || (sdk::is_static(group_channels) && !is_one(group_channels));
}

// Over the last two axes, or the only one. Planes that are taken one at a time count as images.
Window window_of(const Graph& graph, const Node& node, const Binding& at) {
  const std::vector<sdk::WindowAxis> axes = sdk::window_of(graph, node, at.symbols());
  const Dims& dims = graph.in(node, 0).dims;
  const int64_t planes = axes.size() == 3 && !spans_planes(graph, node) ? axes[0].input : 1;
  return {at.size(dims[0]) * planes, at.size(dims[1]),
          axes.size() > 1 ? axes.end()[-2] : sdk::WindowAxis{}, axes.back()};
}

std::optional<Head> conv_head(const Graph& graph, const Node& node) {
  if (!has_vector_kernel(graph, node)) return {};
  return Head{Layout::channels_last, node.input(2)};
}

// The tensors of a Conv.
struct ConvOperands {
  Left in;
  Tensor weights;
  Tail tail;

  Convolution::Terms terms(const Frame& f, float* out, int64_t features, int64_t stride) const {
    return {f.data(weights), tail.epilogue(f, out, features, stride), in.offsets(f)};
  }
};

std::vector<Stage> stages_of(const Binding& at, const Convolution& convolution,
                             const ConvOperands& o) {
  std::vector<Stage> stages;
  if (!convolution.has_lines()) return stages;
  Lines lines = convolution.lines(at.cpu);
  if (lines.out_floats % per_word(o.tail.fixed.out_coding.format) != 0) return stages;
  lines.out_floats /= per_word(o.tail.fixed.out_coding.format);
  if (const Framing* framing = convolution.framing()) {
    stages.push_back(
        {framing->lines(),
         [left = o.in, framing = *framing](const Frame& f, const float* in, float* out, Range own) {
           framing.copy(f.cpu, in, left.offsets(f).a_zero, out, own);
         }});
  }
  const auto convolve = [=, stride = at.size(o.tail.out_stride)](const Frame& f, const float* in,
                                                                 float* out, Range own) {
    convolution.convolve(f.cpu, in, o.terms(f, out, convolution.filter().features, stride), own);
  };
  stages.push_back({lines, convolve});
  return stages;
}

Tensor packed_filter(Builder& builder, int value,
                     const std::function<Filter(const Shape&)>& filter_of) {
  const Graph& graph = builder.graph();
  if (sdk::is_real_constant(graph, value)) {
    if (const Filter filter = filter_of(graph.values[value].shape()); filter.turns) {
      return builder.constant(filter.in_turns(builder.cpu().simd, sdk::read_reals(graph, value)));
    }
  }
  return builder.packed(value, [=](const Shape& shape) { return filter_of(shape).packing(); });
}

void lower_conv(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (!has_vector_kernel(graph, node)) return lower_general_conv(builder, node);
  const int64_t groups = node.integer("group");
  const Form form = form_of(builder.cpu(), graph, node);
  const auto winograd = form == Form::f32 ? winograd_for(builder.cpu(), graph, node) : std::nullopt;
  const bool is_volume = spans_planes(graph, node);
  const auto filter_of = [=, &simd = builder.cpu().simd,
                          may_turn = sdk::is_real_constant(graph, node.input(1))](const Shape& s) {
    Filter filter{groups, s[0], s[1], count_axes(s, 2, s.size()), winograd};
    filter.turns = may_turn && !is_volume && filter.suits_turns(simd);
    filter.form = form;
    return filter;
  };
  // A plain input that nothing else reads, such as a model's image, is reordered while framing it.
  const int left = left_value(graph, node, form);
  const Value& input = graph.values[left];
  const bool planar = groups == 1 && !winograd && (is_volume || input.rank() < 5) &&
                      builder.layout_of(left) == Layout::plain && input.readers.size() == 1 &&
                      !is_layout_free(input.dims);
  const ConvOperands o{
      Left::read(builder, node, form, planar ? Layout::plain : Layout::channels_last),
      packed_filter(builder, node.input(1), filter_of), fuse_tail(builder, node)};
  const Source source{planar, format_of(o.in.data)};

  const auto convolution_at = [=, &graph, &node,
                               is_plain = o.tail.fixed.is_plain()](const Binding& at) {
    const Filter filter = filter_of(graph.in(node, 1).shape(at.symbols()));
    Window window = window_of(graph, node, at);
    // As a column, a signal has many lines to share among threads.
    if (graph.in(node, 0).rank() == 3 && !filter.is_depthwise()) std::swap(window.y, window.x);
    return Convolution(at.cpu, window, filter, source,
                       is_volume ? sdk::window_of(graph, node, at.symbols())[0] : sdk::WindowAxis{},
                       is_plain);
  };
  const auto bind = [=](const Binding& at) -> Task {
    const Convolution convolution = convolution_at(at);
    const Filter& filter = convolution.filter();
    const Tensor workspace = at.workspace(convolution.workspace_floats(at.threads));
    const int64_t stride = filter.is_depthwise() ? at.size(o.tail.out_stride) : o.tail.bind(at);
    return [=, features = filter.features](const Frame& f) {
      convolution.run(f.cpu, f.team, f.data(o.in.data),
                      o.terms(f, f.data(o.tail.out), features, stride), f.data(workspace));
    };
  };
  const auto stages = [=, &result = graph.out(node)](const Binding& at) {
    if (sdk::element_count(result.shape(at.symbols())) == 0) return std::vector<Stage>();
    return stages_of(at, convolution_at(at), o);
  };
  builder.emit(o.tail.reads(o.in, o.weights), {o.tail.out}, bind, {o.in.data, o.tail.out, stages});
}

void lower_pool(Builder& builder, const Node& node) {
  if (!has_vector_kernel(builder.graph(), node)) return lower_general_pool(builder, node);
  const bool has_codes = builder.graph().in(node, 0).type == YOKE_UINT8;
  const Pooling pooling = has_codes                                ? Pooling::max_of_bytes
                          : node.op == "MaxPool"                   ? Pooling::max
                          : node.integer("count_include_pad") != 0 ? Pooling::average_with_padding
                                                                   : Pooling::average;
  const Tensor in = builder.read(node.input(0), Layout::channels_last);
  const Tensor out = builder.write(node.output(), Layout::channels_last);
  const auto stage_at = [=, &graph = builder.graph(), &node](const Binding& at) -> Stage {
    Window w = window_of(graph, node, at);
    w.channels /= per_word(format_of(in));
    const int64_t cycles =
        w.x.output * divide_up(w.channels, at.cpu.simd.lanes) * w.y.kernel * w.x.kernel * 2;
    return {{w.images, w.y, w.x.input * w.channels, w.x.output * w.channels, cycles},
            [=](const Frame& f, const float* from, float* to, Range lines) {
              f.cpu.simd.pool(w, pooling, from, to, lines);
            }};
  };
  const auto bind = [=](const Binding& at) -> Task {
    return [=, stage = stage_at(at)](const Frame& f) {
      f.team.split(stage.lines.count(), stage.lines.cycles,
                   [&](Range lines) { stage.run(f, f.data(in), f.data(out), lines); });
    };
  };
  builder.emit({in}, {out}, bind,
               {in, out, [=](const Binding& at) { return std::vector{stage_at(at)}; }});
}

constexpr Operator kOperators[] = {
    {"AveragePool", check_pool, lower_pool},
    {"Conv", reals_only, lower_conv, conv_head},
    {"LpPool", check_pool, lower_general_pool},
    {"MaxPool", check_pool, lower_pool},
};

}  // namespace

Operators window_operators() { return kOperators; }

}  // namespace yoke::cpu
