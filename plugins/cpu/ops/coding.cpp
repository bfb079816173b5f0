// The steps that make and read 8-bit codes where no product does it, and DynamicQuantizeLinear.
#include "coding.hpp"

#include <cmath>

#include "factors.hpp"

namespace yoke::cpu {
namespace {

constexpr int64_t kStretch = 256, kCyclesPerStretch = 64;

void convert_all(const Frame& f, Variant::Convert convert, const Coding& coding, const Tensor& in,
                 const Tensor& out, int64_t count) {
  const int64_t from = size_of(format_of(in)), to = size_of(format_of(out));
  f.team.split(divide_up(count, kStretch), kCyclesPerStretch, [&](Range own) {
    const int64_t first = own.begin * kStretch,
                  length = std::min(own.end * kStretch, count) - first;
    convert({1,
             length,
             f.data<std::byte>(out) + first * to,
             0,
             {{f.data<std::byte>(in) + first * from}}},
            coding);
  });
}

void lower_encode(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const Variant& simd = builder.cpu().simd;
  const Node* decoder = sole_decoder(graph, node);
  const bool only_rounds = decoder != nullptr && !wants_codes(builder.cpu(), graph, *decoder);
  if (only_rounds) builder.groups().join(node, *decoder);
  const Layout layout = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout);
  emit_conversion(builder, only_rounds ? simd.round_to_codes : simd.encode, coding_of(node), in,
                  builder.write(only_rounds ? decoder->output() : node.output(), layout));
}

// The step is dropped if every reader takes the codes.
void lower_decode(Builder& builder, const Node& node) {
  const Layout layout = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout);
  emit_conversion(builder, builder.cpu().simd.decode, coding_of(node), in,
                  builder.write(node.output(), layout));
}

// The range always holds 0. If it holds nothing else, the scale is 1.
Coding coding_for(std::span<const Extremes> parts) {
  Extremes all;
  for (const Extremes& part : parts) {
    if (std::isnan(part.low)) return {Format::u8, part.low};
    all = {std::min(all.low, part.low), std::max(all.high, part.high)};
  }
  const float scale = all.high == all.low ? 1 : (all.high - all.low) / 255;
  return {Format::u8, scale, std::rint(std::fmin(std::fmax(-all.low / scale, 0.0F), 255.0F))};
}

void lower_dynamic_quantize(Builder& builder, const Node& node) {
  const Layout layout = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout), out = builder.write(node.output(), layout);
  const Tensor scale = builder.write(node.output(1)), zero = builder.write(node.output(2));
  builder.emit({in}, {out, scale, zero}, [=](const Binding& at) -> Task {
    return [=, count = at.count(in), found = at.workspace(2 * at.threads)](const Frame& f) {
      const int threads = f.team.threads_for(count * kCyclesPerStretch / kStretch);
      const std::span parts(f.data<Extremes>(found), threads);
      f.team.run(threads, threads, [&](int64_t piece, int) {
        const Range own = part_of(count, threads, piece);
        parts[piece] = f.cpu.simd.extremes(f.data(in) + own.begin, own.size());
      });
      const Coding coding = coding_for(parts);
      if (out) convert_all(f, f.cpu.simd.encode, coding, in, out, count);
      if (scale) *f.data(scale) = coding.scale;
      if (zero) *f.data<uint8_t>(zero) = static_cast<uint8_t>(coding.zero);
    };
  });
}

constexpr Operator kOperators[] = {
    {"DynamicQuantizeLinear", float32_only, lower_dynamic_quantize},
    {kDecode, any_type, lower_decode},
    {kEncode, any_type, lower_encode},
};

}  // namespace

Operators coding_operators() { return kOperators; }

bool wants_codes(const Cpu& cpu, const Graph& graph, const Node& decoder) {
  return std::ranges::any_of(graph.out(decoder).readers, [&](int reader) {
    const Node& node = graph.nodes[reader];
    return node.op == "Add" || form_of(cpu, graph, node) == Form::int8;
  });
}

void emit_conversion(Builder& builder, Variant::Convert convert, Coding coding, const Tensor& in,
                     const Tensor& out) {
  const auto bind = [=](const Binding& at) -> Task {
    at.may_overwrite(in, out);
    return [=, count = at.count(in)](const Frame& f) {
      convert_all(f, convert, coding, in, out, count);
    };
  };
  const auto stages = [=](const Binding& at) -> std::vector<Stage> {
    const Shape shape = at.shape(in);
    const int64_t count = shape[2] * shape[3];
    const int64_t from = count / per_word(format_of(in)), to = count / per_word(format_of(out));
    if (count % per_word(coding.format) != 0) return {};
    const auto run = [=](const Frame&, const float* source, float* result, Range lines) {
      convert(
          {1, lines.size() * count, result + lines.begin * to, 0, {{source + lines.begin * from}}},
          coding);
    };
    return {{{shape[0], {shape[1], shape[1]}, from, to, count / 4}, run}};
  };
  builder.emit({in}, {out}, bind, in.dims.size() == 4 ? Stages{in, out, stages} : Stages());
}

}  // namespace yoke::cpu
