// Loads an input as a model and asks for its values, which infers every shape. Changed bytes are
// seldom protobuf, so inputs are changed as trees of fields.
#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <random>
#include <yoke/model.hpp>
#include <yoke/operators.hpp>

#include "formats/encoded.hpp"
#include "frame/harness.hpp"

namespace {

using namespace yoke;
using Wire = protozero::pbf_wire_type;

// The messages of onnx.proto, or `none` for a plain field.
enum class Kind {
  none,
  model,
  opset,
  function,
  graph,
  node,
  attribute,
  tensor,
  sparse,
  port,
  type,
  dense,
  shape,
  dim,
  element,
  map
};

Kind kind_of(Kind parent, uint32_t tag) {
  using enum Kind;
  static const std::map<Kind, std::map<uint32_t, Kind>> kSchema{
      {model, {{7, graph}, {8, opset}, {25, function}}},
      {function, {{7, node}, {9, opset}, {11, attribute}}},
      {graph, {{1, node}, {5, tensor}, {11, port}, {12, port}, {15, sparse}}},
      {node, {{5, attribute}}},
      {attribute, {{5, tensor}, {6, graph}, {14, type}, {22, sparse}}},
      {sparse, {{1, tensor}, {2, tensor}}},
      {port, {{2, type}}},
      {type, {{1, dense}, {4, element}, {5, map}, {9, element}}},
      {element, {{1, type}}},
      {map, {{2, type}}},
      {dense, {{2, shape}}},
      {shape, {{1, dim}}},
  };
  const auto fields = kSchema.find(parent);
  return fields != kSchema.end() && fields->second.contains(tag) ? fields->second.at(tag) : none;
}

struct Field {
  uint32_t tag = 0;
  Wire wire = Wire::length_delimited;
  Kind kind = Kind::none;
  int64_t integer = 0;
  float real = 0;
  std::string text;
  std::vector<Field> fields;
};

// Of a damaged message, it gives the fields before the damage.
Field parsed(std::string_view bytes, Kind kind, uint32_t tag = 0) {
  Field message{.tag = tag, .kind = kind};
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
      Field field{reader.tag(), reader.wire_type()};
      if (field.wire == Wire::varint) {
        field.integer = reader.get_int64();
      } else if (field.wire == Wire::fixed32) {
        field.real = reader.get_float();
      } else if (field.wire != Wire::length_delimited) {
        break;
      } else if (const Kind inner = kind_of(kind, field.tag); inner != Kind::none) {
        field = parsed(reader.get_string(), inner, field.tag);
      } else {
        field.text = reader.get_string();
      }
      message.fields.push_back(std::move(field));
    }
  } catch (const protozero::exception&) {
    return message;
  }
  return message;
}

Encoded encoded(const Field& message) {
  Encoded out;
  for (const Field& field : message.fields) {
    if (field.kind != Kind::none) {
      out.message(field.tag, encoded(field));
    } else if (field.wire == Wire::length_delimited) {
      out.text(field.tag, field.text);
    } else {
      field.wire == Wire::varint ? out.integer(field.tag, field.integer)
                                 : out.real(field.tag, field.real);
    }
  }
  return out;
}

size_t write(const Field& model, uint8_t* data, size_t max_size) {
  std::string bytes;
  encoded(model).write([&](std::string_view piece) { bytes += piece; });
  return bytes.copy(reinterpret_cast<char*>(data), max_size);
}

struct Place {
  Field* parent;
  size_t index;

  Field& field() const { return parent->fields[index]; }
  bool is(Kind kind, uint32_t tag) const { return parent->kind == kind && field().tag == tag; }
  bool names_a_value() const { return is(Kind::node, 1) || is(Kind::node, 2) || is(Kind::port, 1); }
};

void list_places(Field& message, std::vector<Place>& places) {
  for (size_t i = 0; i < message.fields.size(); ++i) {
    places.push_back({&message, i});
    list_places(message.fields[i], places);
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t bound) { return random_() % bound; }

  void change(Field& model) {
    const auto place = pick(model, [](const Place&) { return true; });
    if (!place) return;
    std::vector<Field>& siblings = place->parent->fields;
    const auto at = siblings.begin() + place->index;
    switch (below(12)) {
      case 0:
        siblings.erase(at);
        break;
      case 1:
        siblings.insert(at, Field(*at));
        break;
      case 2:
        return graft(model, model);
      case 3:
        return swap_operator(model);
      case 4:
      case 5:
        return rewire(model);
      case 6:
        return change_text(*at);
      case 7:
        return change_size(model);
      default:
        change_number(model);
    }
  }

  // Copies a field into a message of the same kind as its own.
  void graft(Field& donor, Field& model) {
    const auto from = pick(donor, [](const Place& p) { return p.field().kind != Kind::none; });
    if (!from) return;
    const auto to =
        pick(model, [&](const Place& p) { return p.parent->kind == from->parent->kind; });
    if (to) to->parent->fields.push_back(Field(from->field()));
  }

 private:
  std::optional<Place> pick(Field& model, const std::function<bool(const Place&)>& suits) {
    std::vector<Place> places;
    list_places(model, places);
    std::erase_if(places, std::not_fn(suits));
    return places.empty() ? std::nullopt : std::optional(places[below(places.size())]);
  }

  // A rank, an axis, a type or an opset; or one at which size arithmetic goes wrong.
  int64_t integer() {
    if (below(3) > 0) return static_cast<int64_t>(below(below(2) == 0 ? 8 : 33)) - 3;
    constexpr std::array kPowers{6, 12, 18, 20, 31, 32, 37, 40, 62, 63};
    const uint64_t edge = (uint64_t{1} << kPowers[below(kPowers.size())]) - below(2);
    return static_cast<int64_t>(below(4) == 0 ? -edge : edge);
  }

  void change_number(Field& model) {
    constexpr uint32_t kRawData = 9;
    const auto place = pick(model, [](const Place& p) {
      return p.field().wire != Wire::length_delimited || p.is(Kind::tensor, kRawData);
    });
    if (!place) return;
    using Limits = std::numeric_limits<float>;
    constexpr std::array kReals{0.0F,
                                -1.0F,
                                0.5F,
                                3.0F,
                                1e9F,
                                Limits::max(),
                                Limits::min(),
                                Limits::infinity(),
                                Limits::quiet_NaN()};
    Field& field = place->field();
    field.integer = integer();
    field.real = kReals[below(kReals.size())];
    const auto store = [&](auto number) {
      if (const size_t count = field.text.size() / sizeof number; count > 0)
        std::memcpy(&field.text[below(count) * sizeof number], &number, sizeof number);
    };
    field.text.size() < 8 || below(4) == 0 ? store(field.real) : store(field.integer);
  }

  // Gives an axis of an input a number, or one of a few symbols.
  void change_size(Field& model) {
    const auto place = pick(model, [](const Place& p) { return p.field().kind == Kind::dim; });
    if (!place) return;
    place->field().fields = {below(2) == 0
                                 ? Field{.tag = 1, .wire = Wire::varint, .integer = integer()}
                                 : Field{.tag = 2, .text = std::string(1, "mn?"[below(3)])}};
  }

  void change_text(Field& field) {
    const size_t size = field.text.size();
    field.text.resize(size + 16);
    field.text.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(field.text.data()), size, size + 16));
  }

  // Has a node read or write another value, or none, in place of one or besides.
  void rewire(Field& model) {
    const auto to = pick(model, &Place::names_a_value), from = pick(model, &Place::names_a_value);
    if (!to || !from) return;
    Field changed{.tag = to->field().tag, .text = below(5) == 0 ? "" : from->field().text};
    if (to->is(Kind::node, 2) && !changed.text.empty()) changed.text += "'";
    (below(4) == 0 ? to->parent->fields.emplace_back() : to->field()) = std::move(changed);
  }

  void swap_operator(Field& model) {
    constexpr uint32_t kOpType = 4, kDomain = 7;
    static const std::vector<OperatorInfo> all = operators();
    const auto place = pick(model, [](const Place& p) { return p.field().kind == Kind::node; });
    if (!place) return;
    std::vector<Field>& fields = place->field().fields;
    std::erase_if(fields, [keeps_attributes = below(2) == 0](const Field& field) {
      return field.kind == Kind::attribute ? !keeps_attributes : field.tag >= kOpType;
    });
    const std::string& name = all[below(all.size())].name;
    const size_t start = name.rfind('.') + 1;
    fields.push_back({.tag = kOpType, .text = name.substr(start)});
    if (start > 0) fields.push_back({.tag = kDomain, .text = name.substr(0, start - 1)});
  }

  std::mt19937 random_;
};

void check(const ValueInfo& value) {
  fuzz::require(size_of(value.type) > 0, "each value has a type");
  fuzz::require(value.shape.rank().value_or(0) <= 32, "each rank is within the limit");
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Mutator mutator(seed);
  if (mutator.below(20) == 0) return LLVMFuzzerMutate(data, size, max_size);
  Field model = parsed(fuzz::text_of(data, size), Kind::model);
  do {
    mutator.change(model);
  } while (mutator.below(3) == 0);
  return write(model, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t max_size,
                                            unsigned seed) {
  Field model = parsed(fuzz::text_of(data, size), Kind::model);
  Field donor = parsed(fuzz::text_of(other, other_size), Kind::model);
  Mutator(seed).graft(donor, model);
  return write(model, out, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::accepts([&] {
    const Model model = Model::from_bytes(std::as_bytes(std::span(data, size)));
    fuzz::require(!model.precision().empty(), "a model has a precision");
    std::ranges::for_each(model.inputs(), check);
    std::ranges::for_each(model.outputs(), check);
    for (const ScopedValue& value : model.values()) check(value.info);
  });
  return 0;
}
