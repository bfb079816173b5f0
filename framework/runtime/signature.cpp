// Checks a run's inputs against the model's, and reads the varying sizes off them.
#include "runtime/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "devices/flat_graph.hpp"
#include "tensor/memory.hpp"
#include "tensor/spelling.hpp"

namespace yoke {
namespace {

constexpr int64_t kUnset = -1;

bool fits(const Dims& expected, const Sizes& given) {
  return std::equal(expected.begin(), expected.end(), given.begin(), given.end(),
                    [](const Dim& dim, int64_t size) { return !dim.is_static() || dim == size; });
}

// The usual ways of getting a shape wrong.
std::string_view hint(const Dims& expected, const Sizes& given) {
  if (fits(expected, given)) return "";
  if (given.size() == 4 && fits(expected, {given[0], given[3], given[1], given[2]})) {
    return " Is it NHWC?";
  }
  if (given.size() == 4 && fits(expected, {given[0], given[2], given[3], given[1]})) {
    return " Is it NCHW?";
  }
  Sizes batched = given;
  batched.insert(batched.begin(), 1);
  return fits(expected, batched) ? " Is the batch axis missing?" : "";
}

}  // namespace

Signature::Signature(const Model::State& model)
    : required_(model.graph.inputs.size()), symbol_count_(model.graph.symbol_count) {
  const auto add = [&](const Port& port) {
    indices_.emplace(port.name, inputs_.size());
    inputs_.push_back(model.graph.values[port.value]);
  };
  std::ranges::for_each(model.graph.inputs, add);
  for (const Default& input : model.defaults) add(input.port);
}

size_t Signature::index_of(const std::string& name) const {
  if (const auto found = indices_.find(name); found != indices_.end()) return found->second;
  std::vector<std::string> names;
  for (size_t i = 0; i < required_; ++i) names.push_back(inputs_[i].name);
  throw InputError(fmt::format("the model has no input \"{}\"; it has: {}.{}", name,
                               fmt::join(names, ", "), did_you_mean(name, names)));
}

void Signature::match(size_t index, DataType type, const Sizes& shape,
                      std::vector<int64_t>& symbols) const {
  const Value& input = inputs_[index];
  const auto fail = [&](std::string_view advice) {
    throw InputError(fmt::format("input \"{}\": expected {}, got {}[{}].{}", input.name,
                                 input.describe(), to_string(type), fmt::join(shape, ","), advice));
  };
  if (type != input.type || shape.size() > kMaxRank) fail("");
  if (!input.shape) return;
  if (!fits(input.dims(), shape)) fail(hint(input.dims(), shape));
  for (size_t i = 0; i < shape.size(); ++i) {
    const Dim& dim = input.dims()[i];
    const std::optional<int> symbol = dim.symbol_index();
    if (!symbol) continue;
    if (shape[i] < 0 || shape[i] > kMaxSymbol) {
      fail(fmt::format(" A size that varies must be from 0 to {}.", kMaxSymbol));
    }
    int64_t& size = symbols[*symbol];
    if (size != kUnset && size != shape[i]) {
      fail(fmt::format(" \"{}\" is already {}, from another axis or input.", dim.text(), size));
    }
    size = shape[i];
  }
}

void Signature::match(size_t index, const Datum& datum, std::vector<int64_t>& symbols) const {
  using enum Container;
  const Value& input = inputs_[index];
  const auto is = [&](Container a, Container b) {
    return input.container == a || input.container == b;
  };
  const auto* one = std::get_if<Tensor>(&datum);
  const auto* many = std::get_if<Sequence>(&datum);
  const auto* maps = std::get_if<Maps>(&datum);
  if (one != nullptr && is(tensor, optional))
    return match(index, one->type(), one->shape(), symbols);
  if (const auto* kept = std::get_if<DeviceTensor>(&datum); kept != nullptr && is(tensor, optional))
    return match(index, kept->type(), kept->shape(), symbols);
  if (many != nullptr && is(sequence, optional_sequence)) {
    for (const Tensor& item : *many) match(index, item.type(), item.shape(), symbols);
    return;
  }
  if (maps != nullptr && is(map, map_sequence) && maps->keys.type() == input.key_type &&
      maps->values.type() == input.type &&
      maps->values.shape().size() == (input.container == map ? 1 : 2) &&
      maps->keys.shape() == Sizes{maps->values.shape().back()}) {
    return;
  }
  if (std::holds_alternative<std::monostate>(datum) && is(optional, optional_sequence)) return;
  throw InputError(fmt::format("input \"{}\": expected {}, got {}", input.name, input.describe(),
                               to_string(datum)));
}

Arguments Signature::check(const Tensors& given) const {
  Arguments arguments{.symbols = std::vector<int64_t>(symbol_count_, kUnset)};
  boost::container::small_vector<const Datum*, 8> found(inputs_.size());
  for (const auto& [name, datum] : given) {
    const size_t index = index_of(name);
    if (found[index] != nullptr) throw InputError(fmt::format("input \"{}\" is given twice", name));
    found[index] = &datum;
    match(index, datum, arguments.symbols);
  }
  arguments.data.reserve(required_);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Container container = inputs_[i].container;
    if (found[i] != nullptr) {
      arguments.data.push_back(*found[i]);
      if (i >= required_) arguments.overridden.push_back(i - required_);
    } else if (container == Container::optional || container == Container::optional_sequence) {
      arguments.data.emplace_back();
    } else if (i < required_) {
      throw InputError(fmt::format("input \"{}\" is missing: expected {}", inputs_[i].name,
                                   inputs_[i].describe()));
    }
  }
  return arguments;
}

std::map<std::string, Sizes> Signature::shapes(const std::vector<int64_t>& symbols) const {
  Evaluator sizes = evaluator_of(symbols);
  std::map<std::string, Sizes> shapes;
  for (const auto& [name, index] : indices_) {
    if (index >= required_ || !inputs_[index].shape) continue;
    Sizes& shape = shapes[name];
    for (const Dim& dim : inputs_[index].dims()) shape.push_back(likely_size(sizes, dim));
  }
  return shapes;
}

std::vector<std::vector<int64_t>> Signature::check(const decltype(Options::shapes)& shapes) const {
  size_t count = 0;
  for (const auto& entry : shapes) count = std::max(count, entry.second.size());
  std::vector<std::vector<int64_t>> settled(count, std::vector<int64_t>(symbol_count_, kUnset));
  try {
    for (const auto& [name, list] : shapes) {
      const size_t index = index_of(name);
      if (list.size() != count && list.size() != 1) {
        throw InputError(
            fmt::format("\"{}\" has {}, and another input {}", name, list.size(), count));
      }
      for (size_t i = 0; i < count; ++i) {
        match(index, inputs_[index].type, list[i % list.size()], settled[i]);
      }
    }
  } catch (const InputError& error) {
    throw ConfigError(fmt::format("shapes: {}", error.what()));
  }
  std::erase_if(settled, [](const auto& s) { return std::count(s.begin(), s.end(), kUnset) > 0; });
  return settled;
}

}  // namespace yoke
