// Generates FINISH and STORE.
#include "ops/writer.hpp"

#include "sources.hpp"

namespace yoke::opencl {
namespace {

// `move` is "load" or "store", and `strided` its name for a block that is not contiguous.
std::string call(const Writer& writer, const Writer::Port& port, std::string_view name,
                 std::string_view move, std::string_view strided, std::string_view block = "") {
  using Port = Writer::Port;
  const std::string_view type = block_type(port.type);
  const std::string_view index = port.index == Port::dense   ? "dense"
                                 : port.index == Port::plain ? "plain"
                                                             : "channel";
  const auto arguments = fmt::format("{}DATA({}, {}) + (site).{}", block, type, name, index);
  if (writer.whole_blocks && port.index != Port::plain) {
    return fmt::format("{}_{}({})", move, type, arguments);
  }
  return fmt::format("{}_{}({}, {}, {})", strided, type, arguments,
                     port.index == Port::plain ? "(site).step" : "1",
                     writer.whole_blocks ? "8" : "(site).count");
}

}  // namespace

Expression::Term Writer::add(const Port& operand, Expression& user) {
  operands.push_back(operand);
  return user.argument(fmt::format("port{}[lane]", operands.size() - 1));
}

std::string Writer::code() const {
  std::string parameters, arguments, loads;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string name = fmt::format("port{}", i);
    parameters += fmt::format(", TENSOR({})", name);
    arguments += fmt::format(", {0}_buffer, {0}_offset", name);
    loads += fmt::format(
        "  const float8 block{0} = {1};\n  const float {2}[8] = ELEMENTS_OF(block{0});\n", i,
        call(*this, operands[i], name, "load", "gather"), name);
  }
  return fmt::format(R"({blocks}{expression}
#define WRITER_PARAMETERS , TENSOR(y){parameters} EXPRESSION_PARAMETERS
#define FINISH(block, site) finish(block, site{arguments} EXPRESSION_ARGUMENTS)
#define STORE(block, site) {store}
INLINE float8 finish(float8 block, Site site{parameters} EXPRESSION_PARAMETERS) {{
{loads}  float values[8] = ELEMENTS_OF(block);
  UNROLL for (int lane = 0; lane < 8; ++lane) {{
    const int at = min(lane, site.count - 1);
    values[lane] = EXPRESSION(values[lane], site.plain + at * site.step, site.channel + at);
  }}
  return as_block(values);
}}
)",
                     fmt::arg("blocks", sources::blocks), fmt::arg("expression", expression.code()),
                     fmt::arg("parameters", parameters), fmt::arg("arguments", arguments),
                     fmt::arg("loads", loads),
                     fmt::arg("store", call(*this, result, "y", "store", "scatter", "block, ")));
}

void Writer::pass(const Binder& binder, Launch& launch, const Shape& shape) const {
  launch.pass(result.tensor);
  for (const Port& operand : operands) launch.pass(operand.tensor);
  expression.pass(binder, launch, shape);
}

BlockEpilogue::BlockEpilogue(Builder& builder, const Node& node, int begin, int end,
                             bool whole_blocks)
    : Epilogue(builder, node, begin, end),
      channels_last_(end < builder.graph().out(node).rank() &&
                     builder.forms().has_pixels(node.output())),
      writer_{.whole_blocks = whole_blocks} {}

Writer::Port BlockEpilogue::port_of(const Stored& stored) const {
  return {stored.tensor, stored.form.type,
          stored.form.channels_last == channels_last_ ? Writer::Port::dense : Writer::Port::plain};
}

Expression::Term BlockEpilogue::read(int value, Access access) {
  const bool by_blocks = access == Access::channel || access == Access::whole;
  if (!by_blocks || builder_.graph().values[value].type != YOKE_FLOAT32) {
    return Epilogue::read(value, access);
  }
  Forms& forms = builder_.forms();
  Writer::Port port = port_of(forms.read_any(
      value, access == Access::whole && channels_last_ && forms.is_channels_last(value)));
  if (access == Access::channel) port.index = Writer::Port::channel;
  return writer_.add(port, expression_);
}

Writer BlockEpilogue::finish() {
  const int value = absorb();
  writer_.result = port_of(builder_.forms().write(value, channels_last_));
  writer_.expression = expression_;
  return writer_;
}

}  // namespace yoke::opencl
