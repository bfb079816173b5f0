// Decodes ONNX's ValueInfoProto and TypeProto.
#pragma once

#include "formats/onnx_proto.hpp"

namespace yoke {

OnnxPort read_port(Message message);
// Reads a TypeProto that lies inside the containers that `info` already has.
void read_type(Message type, OnnxPort& info);

}  // namespace yoke
