// Reads a model's metadata from the fields that its document keeps unread.
#include <yoke/metadata.hpp>

#include "formats/onnx.hpp"

namespace yoke {
namespace {

enum ModelField : uint8_t { kDomain = 4, kVersion = 5, kDescription = 6, kProperty = 14 };
enum GraphField : uint8_t { kGraphDescription = 10 };

std::pair<std::string, std::string> read_property(Message entry) {
  std::pair<std::string, std::string> property;
  while (entry.next()) {
    if (entry.tag() == 1) property.first = entry.text();
    if (entry.tag() == 2) property.second = entry.text();
  }
  return property;
}

}  // namespace

Metadata metadata_of(const Model& model) {
  const Model::State& state = model.state();
  Metadata metadata{.producer = model.producer(), .graph_name = model.name()};
  Window window(*state.files.model);
  for (const ByteRange range : state.proto.kept) {
    for (Message field(window, range); field.next();) {
      if (field.tag() == kDomain) metadata.domain = field.text();
      if (field.tag() == kVersion) metadata.version = field.integer();
      if (field.tag() == kDescription) metadata.description = field.text();
      if (field.tag() == kProperty) metadata.properties.insert(read_property(field.message()));
    }
  }
  for (const ByteRange range : state.proto.graph.kept) {
    for (Message field(window, range); field.next();) {
      if (field.tag() == kGraphDescription) metadata.graph_description = field.text();
    }
  }
  return metadata;
}

}  // namespace yoke
