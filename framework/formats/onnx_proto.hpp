// An ONNX file as it is written: names instead of links, and nothing checked but the encoding.
#pragma once

#include <yoke/model.hpp>

#include "formats/onnx_tensor.hpp"
#include "graph/graph.hpp"

namespace yoke {

// In a whole model, with its bodies and with its functions expanded.
inline constexpr size_t kMaxNodes = 1'000'000;

struct OnnxGraph;

// Whole fields that yoke does not interpret, such as doc strings and metadata. They stay in the
// model's source until it is saved.
using Kept = std::vector<ByteRange>;

// Without a constant, it stands for a type.
struct OnnxTensor {
  Value value;
  ByteRange message;  // the TensorProto or TypeProto that it was read from, if any
};

struct OnnxNode {
  std::string name, domain, overload;
  std::string op;     // it begins with the domain, unless that is ai.onnx
  std::string label;  // what a node without a name is called, so that edits do not change that
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
  std::map<std::string, OnnxTensor> tensors;  // the attributes that are tensors, or types
  std::map<std::string, std::shared_ptr<const OnnxGraph>> graphs;
  // In a function: the attributes that stand for one of the call's, and its name.
  std::map<std::string, std::string> references;
  std::string unreadable;  // an attribute of a kind that yoke lacks
  Kept kept;
  std::map<std::string, Kept> kept_of_attributes;

  const std::string& shown_name() const { return name.empty() ? label : name; }
};

// One that does not state its type has DataType::undefined.
struct OnnxPort : ValueInfo {
  std::string denotation;
  std::map<size_t, std::string> axis_denotations;
  Kept kept;
};

struct OnnxGraph {
  std::string name;
  std::vector<OnnxNode> nodes;
  std::vector<OnnxTensor> initializers;
  std::vector<OnnxPort> inputs, outputs;
  Kept value_info, kept;
};

using Opsets = std::map<std::string, int64_t>;  // by domain; "" is ai.onnx

struct OnnxFunction {
  OnnxNode signature;  // as a call that names the parameters and gives the default attributes
  std::vector<OnnxNode> nodes;
  Opsets opsets;
  Kept value_info, kept;
};

struct OnnxProto {
  int64_t ir_version = 0;
  Opsets opsets;
  std::string producer;
  OnnxGraph graph;
  std::map<std::pair<std::string, std::string>, OnnxFunction> functions;  // by op and overload
  Kept kept;
  // Whether an edit may have falsified value_info, and the shapes that bodies declare.
  bool has_stale_shapes = false;
};

OnnxProto read_onnx_proto(ModelFiles& files);

}  // namespace yoke
