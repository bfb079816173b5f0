// Decodes the messages of onnx.proto, whose field numbers and names appear here.
#include "formats/onnx_proto.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "formats/onnx_functions.hpp"
#include "formats/onnx_port.hpp"

namespace yoke {
namespace {

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

struct Reading {
  ModelFiles& files;
  size_t nodes = 0;  // so far, in all graphs and functions
};

OnnxGraph read_graph(Message message, Reading& reading, int depth);

ByteRange range_of(const Message& message) { return {message.offset(), message.size()}; }

OnnxTensor read_tensor(const Message& message, ModelFiles& files) {
  return {read_onnx_tensor(message, files), range_of(message)};
}

void set_domain(OnnxNode& node, std::string domain) {
  if (is_default_domain(domain)) return;
  node.op = domain + "." + node.op;
  node.domain = std::move(domain);
}

// Returns false if only its bytes can say all that it is.
bool read_attribute(Message message, Reading& reading, int depth, OnnxNode& node) {
  std::string name;
  std::string reference;
  Kept kept;
  int64_t type = 0;
  float f = 0;
  int64_t i = 0;
  std::string s;
  std::optional<Message> inner;
  std::vector<std::byte> float_bytes;
  Ints ints;
  Strings strings;
  while (message.next()) {
    switch (message.tag()) {
      case 1:
        name = message.text();
        break;
      case 2:
        f = message.real();
        break;
      case 3:
        i = message.integer();
        break;
      case 4:
        s = message.text();
        break;
      case 5:   // t
      case 6:   // g
      case 14:  // tp
      case 22:  // sparse_tensor
        inner = message.message();
        break;
      case 7:
        message.append_fixed(float_bytes, sizeof(float));
        break;
      case 8:
        message.append(ints);
        break;
      case 9:
        strings.push_back(message.text());
        break;
      case 20:
        type = message.integer();
        break;
      case 21:
        reference = message.text();
        break;
      default:
        kept.push_back(message.field());
    }
  }
  if (!reference.empty()) {
    node.references[name] = std::move(reference);
    return false;
  }
  if (!kept.empty()) node.kept_of_attributes[name] = std::move(kept);
  Floats floats(float_bytes.size() / sizeof(float));
  std::copy(float_bytes.begin(), float_bytes.end(), reinterpret_cast<std::byte*>(floats.data()));

  enum { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings, kType = 13 };
  switch (type) {
    case kFloat:
      node.attributes[name] = f;
      break;
    case kInt:
      node.attributes[name] = i;
      break;
    case kString:
      node.attributes[name] = std::move(s);
      break;
    case kFloats:
      node.attributes[name] = std::move(floats);
      break;
    case kInts:
      node.attributes[name] = std::move(ints);
      break;
    case kStrings:
      node.attributes[name] = std::move(strings);
      break;
    default:
      if (type == kTensor && inner) {
        node.tensors[name] = read_tensor(*inner, reading.files);
      } else if (type == /*SPARSE_TENSOR*/ 11 && inner && node.op == "Constant") {
        // It is dense from here on. Other operators read their tensors whole as they are linked,
        // and a sparse one may stand for any size.
        node.tensors[name == "sparse_value" ? "value" : name] = {
            read_sparse_onnx_tensor(*inner, reading.files)};
      } else if (type == kGraph && inner) {
        node.graphs[name] =
            std::make_shared<const OnnxGraph>(read_graph(*inner, reading, depth + 1));
      } else if (type == kType && inner) {
        OnnxPort info{{name}};
        read_type(*inner, info);
        node.tensors[name] = {{.type = info.type, .container = info.container}, range_of(*inner)};
      } else {
        node.unreadable = name;
        return false;
      }
  }
  return true;
}

OnnxNode read_node(Message message, Reading& reading, int depth) {
  OnnxNode node;
  std::string domain;
  std::vector<Message> attributes;
  while (message.next()) {
    switch (message.tag()) {
      case 1:
        node.inputs.push_back(message.text());
        break;
      case 2:
        node.outputs.push_back(message.text());
        break;
      case 3:
        node.name = message.text();
        break;
      case 4:
        node.op = message.text();
        break;
      case 5:
        attributes.push_back(message);
        break;
      case 7:
        domain = message.text();
        break;
      case 8:
        node.overload = message.text();
        break;
      default:
        node.kept.push_back(message.field());
    }
  }
  set_domain(node, std::move(domain));
  for (const Message& field : attributes) {
    if (!read_attribute(field.message(), reading, depth, node)) node.kept.push_back(field.field());
  }
  return node;
}

// Nodes are counted before any is read, since each takes far more room in memory than in a file.
void note_node(const Message& field, Reading& reading, std::vector<Message>& nodes) {
  if (++reading.nodes > kMaxNodes)
    throw ModelError(fmt::format("it is over the limit of {} nodes", kMaxNodes));
  nodes.push_back(field.message());
}

std::vector<OnnxNode> read_nodes(const std::vector<Message>& messages, Reading& reading,
                                 int depth) {
  std::vector<OnnxNode> nodes;
  nodes.reserve(messages.size());
  for (const Message& message : messages) nodes.push_back(read_node(message, reading, depth));
  return nodes;
}

OnnxGraph read_graph(Message message, Reading& reading, int depth) {
  constexpr int kMaxDepth = 64;
  if (depth > kMaxDepth) throw ModelError("its subgraphs are nested past the limit of 64");
  OnnxGraph graph;
  std::vector<Message> nodes;
  while (message.next()) {
    switch (message.tag()) {
      case 1:
        note_node(message, reading, nodes);
        break;
      case 2:
        graph.name = message.text();
        break;
      case 5:
        graph.initializers.push_back(read_tensor(message.message(), reading.files));
        break;
      case 11:
        graph.inputs.push_back(read_port(message.message()));
        break;
      case 12:
        graph.outputs.push_back(read_port(message.message()));
        break;
      case 13:
        graph.value_info.push_back(message.field());
        break;
      case 15:
        graph.initializers.push_back({read_sparse_onnx_tensor(message.message(), reading.files)});
        break;
      default:
        graph.kept.push_back(message.field());
    }
  }
  graph.nodes = read_nodes(nodes, reading, depth);
  return graph;
}

void read_opset(Message message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    if (message.tag() == 1) domain = message.text();
    if (message.tag() == 2) version = message.integer();
  }
  opsets[is_default_domain(domain) ? "" : domain] = version;
}

void read_function(Message message, Reading& reading, OnnxProto& proto) {
  OnnxFunction function;
  OnnxNode& signature = function.signature;
  std::vector<Message> nodes;
  std::string domain;
  while (message.next()) {
    bool keep = true;  // all but the fields that may hold tensors, or go stale
    switch (message.tag()) {
      case 1:
        signature.op = message.text();
        break;
      case 4:
        signature.inputs.push_back(message.text());
        break;
      case 5:
        signature.outputs.push_back(message.text());
        break;
      case 7:
        note_node(message, reading, nodes);
        keep = false;
        break;
      case 9:
        read_opset(message.message(), function.opsets);
        break;
      case 10:
        domain = message.text();
        break;
      case 11:
        keep = !read_attribute(message.message(), reading, 0, signature);
        break;
      case 12:
        function.value_info.push_back(message.field());
        keep = false;
        break;
      case 13:
        signature.overload = message.text();
        break;
      default:
        break;
    }
    if (keep) function.kept.push_back(message.field());
  }
  function.nodes = read_nodes(nodes, reading, 0);
  set_domain(signature, std::move(domain));
  const std::pair key{signature.op, signature.overload};
  if (signature.op == "Constant") throw ModelError("a function cannot stand in for Constant");
  if (!proto.functions.emplace(key, std::move(function)).second)
    throw ModelError(fmt::format("function {} is defined twice", key.first));
}

// What people give in place of a model, told by its first bytes.
std::string_view foreign_kind(Window& window) {
  const size_t length = std::min<uint64_t>(window.source().size(), 32);
  if (length == 0) return "it is empty";
  const std::string_view head(window.at(0, length), length);
  if (head.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run git lfs pull";
  if (head.find("ORTM") == 4)
    return "it is in ONNX Runtime's .ort format; give the .onnx file that it was made from";
  if (head.starts_with("PK")) return "it is a zip archive, such as a PyTorch checkpoint";
  if (head.starts_with("\x1f\x8b")) return "it is compressed with gzip";
  if (head.starts_with("<")) return "it is HTML or XML";
  return "";
}

}  // namespace

OnnxProto read_onnx_proto(ModelFiles& files) {
  Window window(*files.model);
  Reading reading{files};
  OnnxProto proto;
  try {
    if (const std::string_view kind = foreign_kind(window); !kind.empty()) {
      throw WireError(std::string(kind));
    }
    std::optional<Message> graph;
    for (Message model(window); model.next();) {
      switch (model.tag()) {
        case 1:
          proto.ir_version = model.integer();
          break;
        case 2:
          proto.producer = model.text();
          break;
        case 7:
          graph = model.message();
          break;
        case 8:
          read_opset(model.message(), proto.opsets);
          break;
        case 25:
          read_function(model.message(), reading, proto);
          break;
        default:
          proto.kept.push_back(model.field());
      }
    }
    if (!graph) throw WireError("it has no graph");
    proto.graph = read_graph(*graph, reading, 0);
  } catch (const WireError& error) {
    // Writers put ir_version first, so a model that was cut short has one.
    throw ModelError(fmt::format(
        "{}: {}",
        proto.ir_version > 0 ? "the ONNX model is truncated or damaged" : "not an ONNX model",
        error.what()));
  }
  return proto;
}

}  // namespace yoke
