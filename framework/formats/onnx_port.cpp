// Decodes ONNX's ValueInfoProto and TypeProto.
#include "formats/onnx_port.hpp"

#include <fmt/core.h>

#include "tensor/memory.hpp"

namespace yoke {
namespace {

// The last field with that tag, as a message.
std::optional<Message> field_of(std::optional<Message> message, uint64_t tag) {
  std::optional<Message> found;
  while (message && message->next()) {
    if (message->tag() == tag) found = message->message();
  }
  return found;
}

void read_dimension(Message message, OnnxPort& info) {
  if (info.shape->size() == kMaxRank)
    throw ModelError(fmt::format("\"{}\" has a rank over the limit of {}", info.name, kMaxRank));
  Dimension dimension = "?";
  while (message.next()) {
    // Some exporters write an unknown size as -1.
    if (message.tag() == 1 && message.integer() >= 0) dimension = message.integer();
    if (message.tag() == 2 && !message.text().empty()) dimension = message.text();
    if (message.tag() == 3) info.axis_denotations[info.shape->size()] = message.text();
  }
  info.shape->push_back(std::move(dimension));
}

void read_tensor_type(Message message, OnnxPort& info) {
  while (message.next()) {
    if (message.tag() == /*elem_type*/ 1 && message.integer() != 0) {
      info.type = onnx_type(message.integer(), info.name);
    }
    if (message.tag() != /*shape*/ 2) continue;
    info.shape.emplace();
    for (Message shape = message.message(); shape.next();) {
      if (shape.tag() == /*dim*/ 1) read_dimension(shape.message(), info);
    }
  }
}

}  // namespace

void read_type(Message type, OnnxPort& info) {
  using enum Container;
  enum { kTensorType = 1, kSequenceType = 4, kMapType = 5, kDenotation = 6, kOptionalType = 9 };
  static const std::map<std::pair<Container, uint64_t>, Container> kNestings{
      {{tensor, kSequenceType}, sequence},  {{tensor, kMapType}, map},
      {{tensor, kOptionalType}, optional},  {{optional, kSequenceType}, optional_sequence},
      {{sequence, kMapType}, map_sequence},
  };
  while (type.next()) {
    if (type.tag() == kDenotation) {
      info.denotation = type.text();
      continue;
    }
    if (type.tag() == kTensorType) {
      read_tensor_type(type.message(), info);
      continue;
    }
    const auto nesting = kNestings.find({info.container, type.tag()});
    if (nesting == kNestings.end()) {
      throw ModelError(
          fmt::format("\"{}\" has a kind of type that yoke does not support", info.name));
    }
    info.container = nesting->second;
    for (Message inside = type.message(); type.tag() == kMapType && inside.next();) {
      if (inside.tag() == /*key_type*/ 1) info.key_type = onnx_type(inside.integer(), info.name);
    }
    const auto content = field_of(type.message(), type.tag() == kMapType ? 2 : 1);
    if (content) read_type(*content, info);
  }
}

OnnxPort read_port(Message message) {
  OnnxPort port;
  const std::optional<Message> type = field_of(message, /*type*/ 2);
  while (message.next()) {
    if (message.tag() == /*name*/ 1) port.name = message.text();
    if (message.tag() > 2) port.kept.push_back(message.field());
  }
  if (type) read_type(*type, port);
  return port;
}

}  // namespace yoke
