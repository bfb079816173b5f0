// Asks what is known of a value before a run.
#include "ops/known.hpp"

namespace yoke {

using Need = Blocker::Need;

constexpr size_t kMaxListed = 1'000'000;

const Dims& known_shape(const Graph& graph, ValueId value) {
  const Value& given = graph.values.at(value);
  if (!given.has_known_shape()) throw Blocker{value, Need::shape};
  return given.dims();
}

Ints fixed_shape(const Graph& graph, ValueId value) {
  auto sizes = static_values(known_shape(graph, value));
  if (!sizes) throw Blocker{value, Need::fixed_shape};
  return *std::move(sizes);
}

const Dims& known_elements(Graph& graph, ValueId value) {
  Value& given = graph.values.at(value);
  if (!can_hold_elements(given.type)) {
    throw ModelError("\"" + given.name + "\" is " + given.describe() + ", but must hold integers");
  }
  if (!given.elements && given.constant) {
    // A sparse constant may stand for far more than its file holds.
    if (given.constant->bytes() / size_of(given.type) > kMaxListed) {
      throw ModelError("\"" + given.name + "\" is " + given.describe() + ", over the limit of " +
                       std::to_string(kMaxListed) + " sizes or axes");
    }
    given.elements = given.read_elements();
  }
  if (given.elements) return *given.elements;
  fixed_shape(graph, value);
  throw Blocker{value, Need::elements};
}

Ints fixed_ints(Graph& graph, ValueId value) {
  const Value& given = graph.values.at(value);
  if (given.constant || given.elements) {
    if (auto numbers = static_values(known_elements(graph, value))) return *std::move(numbers);
  }
  throw Blocker{value, Need::contents};
}

Tensor fixed_contents(const Graph& graph, ValueId value) {
  const Value& given = graph.values.at(value);
  if (given.constant) return given.read();
  const auto numbers = given.elements ? static_values(*given.elements) : std::nullopt;
  if (!numbers) throw Blocker{value, Need::contents};
  return integer_tensor(given.type, fixed_shape(graph, value), *numbers);
}

}  // namespace yoke
