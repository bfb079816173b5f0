// Tells whether a calibration is a model's.
#include "quantizer/fingerprint.hpp"

#include <algorithm>

#include "formats/onnx.hpp"
#include "storage/digest.hpp"

namespace yoke {
namespace {

// Each list is led by its length, so that no two parts run into each other.
struct Text {
  std::string bytes;

  template <class T>
  void operator()(const T& number) requires std::is_arithmetic_v<T> {
    bytes += bytes_of(std::span<const T>(&number, 1));
  }
  void operator()(TensorAttribute) {}  // a document has none
  void operator()(const std::string& text) {
    (*this)(uint64_t{text.size()});
    bytes += text;
  }
  template <class T>
  void operator()(const std::vector<T>& list) {
    (*this)(uint64_t{list.size()});
    for (const T& item : list) (*this)(item);
  }
  void operator()(const Value& tensor) {
    if (!tensor.constant || tensor.type == DataType::string) return;
    (*this)(static_values(tensor.dims()).value());
    const auto read = [&](size_t offset, size_t length, void* into) {
      tensor.constant->read(offset, length, into);
    };
    (*this)(hexadecimal(checksum_of(tensor.constant->bytes(), read, Threads::one)));
  }
};

}  // namespace

std::string fingerprint_of(const Model& model) {
  const OnnxGraph& graph = model.state().proto.graph;
  std::vector<Digest> parts;
  parts.reserve(graph.initializers.size() + graph.nodes.size());
  for (const OnnxTensor& tensor : graph.initializers) {
    Text text;
    text(tensor.value.name);
    text(tensor.value);
    parts.push_back(digest_of(text.bytes));
  }
  for (const OnnxNode& node : graph.nodes) {
    Text text;
    text(node.op);
    text(node.inputs);
    text(node.outputs);
    for (const auto& entry : node.attributes) {
      text(entry.first);
      std::visit(text, entry.second);
    }
    for (const auto& entry : node.tensors) text(entry.second.value);
    parts.push_back(digest_of(text.bytes));
  }
  model.state().files.check_unchanged();
  std::ranges::sort(parts);
  return hexadecimal(digest_of(bytes_of<Digest>(parts)));
}

}  // namespace yoke
