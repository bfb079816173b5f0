// Decides which nodes join an epilogue, and how their operands are read.
#include "ops/epilogue.hpp"

#include "formulas.hpp"

namespace yoke::opencl {
namespace {

// Enough for a bias, a scale, a residual and an activation. Every new chain is a new kernel to
// build, and its operands must fit the 1024 bytes of arguments that OpenCL promises.
constexpr int kMaxAbsorbed = 4;

}  // namespace

Epilogue::Epilogue(Builder& builder, const Node& node, int begin, int end)
    : builder_(builder), result_(node.output()), channel_begin_(begin), channel_end_(end) {}

Expression::Term Epilogue::read(int value, Access access) {
  const sdk::Value& operand = builder_.graph().values[value];
  // Drivers do some work for each buffer of each launch.
  if (access == Access::scalar && operand.constant && operand.type == YOKE_FLOAT32) {
    return parameter(operand.read_all<float>().front());
  }
  return expression_.load(builder_.tensor(value), operand.type, access);
}

void Epilogue::apply(std::string_view formula, std::vector<Expression::Term> terms) {
  terms.insert(terms.begin(), expression_.result());
  expression_.apply(YOKE_FLOAT32, formula, terms);
}

void Epilogue::add_bias(const Node& convolution) {
  if (const int bias = convolution.input(2); bias >= 0)
    apply("{0} + {1}", {read(bias, Access::channel)});
}

void Epilogue::scale_and_shift(const Node& normalization) {
  apply("{0} * {1}", {load(normalization.input(1))});
  if (const int shift = normalization.input(2); shift >= 0) apply("{0} + {1}", {load(shift)});
}

int Epilogue::absorb() {
  const Graph& graph = builder_.graph();
  for (int absorbed = 0; absorbed < kMaxAbsorbed; ++absorbed) {
    const Node* reader = graph.sole_reader(result_);
    if (reader == nullptr || !can_absorb(*reader)) break;
    apply_node(expression_, graph, *reader,
               [&](int value) { return value == result_ ? expression_.result() : load(value); });
    builder_.absorb(*reader);
    result_ = reader->output();
  }
  return result_;
}

// Two symbols may turn out equal, but only sizes that must be equal earn a cheaper access.
Access Epilogue::access_of(int value) const {
  constexpr yoke_dim kOne{.symbol = -1, .value = 1};
  const std::vector<yoke_dim>& result = builder_.graph().values[result_].dims;
  std::vector<yoke_dim> dims = builder_.graph().values[value].dims;
  if (dims.size() > result.size()) return Access::scalar;  // a bound of Clip, with one element
  dims.insert(dims.begin(), result.size() - dims.size(), kOne);

  std::vector<yoke_dim> only_channels(result.size(), kOne);
  if (dims == only_channels) return Access::scalar;
  for (int axis = channel_begin_; axis < channel_end_; ++axis) only_channels[axis] = result[axis];
  if (dims == only_channels) return Access::channel;
  return dims == result ? Access::whole : Access::strided;
}

bool Epilogue::can_absorb(const Node& reader) const {
  const Graph& graph = builder_.graph();
  if (!is_float32_map(graph, reader)) return false;
  if (graph.out(reader).dims != graph.values[result_].dims) return false;
  return std::ranges::all_of(reader.inputs, [&](int value) {
    if (value < 0 || value == result_) return true;
    return builder_.is_ready(value) && access_of(value) != Access::strided;
  });
}

}  // namespace yoke::opencl
