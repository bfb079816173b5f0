// Which operators a model needs once its own functions are expanded, and how a call is bound.
#include "formats/onnx_functions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/op.hpp"

namespace yoke {
namespace {

// A few functions that each call the next twice would otherwise fill the memory.
constexpr size_t kMaxInlinedBytes = size_t{1} << 30;
constexpr int kMaxNesting = 128;  // of calls and bodies together

// About what a copy of each takes in memory.
template <class T>
size_t bytes_of(const T&) {
  return sizeof(T);
}
size_t bytes_of(const std::string& text) { return sizeof(std::string) + text.size(); }
size_t bytes_of(const OnnxPort& port) { return sizeof(Value) + port.name.size(); }
size_t bytes_of(const OnnxTensor& tensor) { return sizeof(Value) + tensor.value.name.size(); }

template <class T>
size_t bytes_of(const std::vector<T>& list) {
  size_t bytes = 0;
  for (const T& item : list) bytes += bytes_of(item);
  return bytes;
}

size_t attribute_bytes(const OnnxNode& node) {
  size_t bytes = 0;
  for (const auto& entry : node.attributes)
    bytes += std::visit([](const auto& value) { return bytes_of(value); }, entry.second);
  return bytes;
}

class Census {
 public:
  explicit Census(const OnnxProto& proto) : proto_(proto) {}

  void check(std::span<const OnnxNode> nodes) {
    const Extent extent = visit(nodes, proto_.opsets, 0);
    std::vector<std::string> listed;
    listed.reserve(unknown_.size());
    for (const auto& [op, node] : unknown_)
      listed.push_back(node.empty() ? op : fmt::format("{} (node \"{}\")", op, node));
    if (!listed.empty()) {
      throw ModelError(fmt::format("unsupported operator{}: {}", listed.size() > 1 ? "s" : "",
                                   fmt::join(listed, ", ")));
    }
    for (const Opsets* opsets : users_of_onnx_) check_opset(*opsets);
    check_nesting(extent.height);
  }

 private:
  struct Extent {
    size_t nodes = 0;
    size_t bytes = 0, inlined_bytes = 0;  // of what is written there, and of what calls add
    size_t references = 0;                // each of which copies an attribute of the call
    int height = 0;
  };

  static void check_expansion(const Extent& extent) {
    if (extent.nodes > kMaxNodes)
      throw ModelError(fmt::format("its functions expand past the limit of {} nodes", kMaxNodes));
    if (extent.inlined_bytes > kMaxInlinedBytes)
      throw ModelError("its functions expand past the limit of 1 GiB of names and attributes");
  }

  static void check_nesting(int depth) {
    if (depth <= kMaxNesting) return;
    throw ModelError(fmt::format("its functions are nested past the limit of {}", kMaxNesting));
  }

  void check_opset(const Opsets& opsets) const {
    const bool is_own = &opsets != &proto_.opsets && opsets.contains("");
    const Opsets& used = is_own ? opsets : proto_.opsets;
    if (!used.contains("")) throw ModelError("the model names no ai.onnx opset. Is it truncated?");
    if (const int64_t opset = used.at(""); opset < kOldestOpset || opset > kOpset) {
      throw ModelError(fmt::format("{} has opset {}, and yoke reads {} to {}",
                                   is_own ? "a function" : "the model", opset, kOldestOpset,
                                   kOpset));
    }
  }

  Extent visit(std::span<const OnnxNode> nodes, const Opsets& opsets, int depth) {
    check_nesting(depth);
    Extent extent{nodes.size()};
    for (const OnnxNode& node : nodes) {
      extent.bytes += bytes_of(node.inputs) + bytes_of(node.outputs) + attribute_bytes(node);
      extent.references += node.references.size();
      if (const OnnxFunction* function = function_called(proto_, node)) {
        const Extent inner = visit(*function, depth + 1);
        const OnnxNode& signature = function->signature;
        extent.nodes += inner.nodes;
        extent.inlined_bytes +=
            inner.bytes + inner.inlined_bytes + bytes_of(signature.inputs) +
            inner.references * (attribute_bytes(node) + attribute_bytes(signature));
        if (!node.references.empty()) extent.references += inner.references;
        extent.height = std::max(extent.height, inner.height + 1);
      } else if (find_op(node.op) == nullptr || node.op.starts_with("yoke.")) {
        unknown_.emplace(node.op, node.name);  // yoke's own domain is for decompositions alone
      } else if (node.domain.empty()) {
        users_of_onnx_.insert(&opsets);
      }
      for (const auto& entry : node.graphs) {
        const OnnxGraph& body = *entry.second;
        const Extent inner = visit(body.nodes, opsets, depth + 1);
        extent.nodes += inner.nodes;
        extent.bytes += inner.bytes + bytes_of(body.initializers) + bytes_of(body.inputs) +
                        bytes_of(body.outputs);
        extent.inlined_bytes += inner.inlined_bytes;
        extent.references += inner.references;
        extent.height = std::max(extent.height, inner.height + 1);
      }
      check_expansion(extent);
    }
    return extent;
  }

  Extent visit(const OnnxFunction& function, int depth) {
    const auto [entry, is_new] = functions_.try_emplace(&function);
    std::optional<Extent>& extent = entry->second;
    if (is_new) extent = visit(function.nodes, function.opsets, depth);
    if (!extent) throw ModelError(fmt::format("function {} calls itself", function.signature.op));
    return *extent;
  }

  const OnnxProto& proto_;
  std::map<std::string, std::string> unknown_;  // each with its first node
  std::set<const Opsets*> users_of_onnx_;
  std::map<const OnnxFunction*, std::optional<Extent>> functions_;  // none while it is visited
};

// Returns whether `giver` has the attribute.
bool take_attribute(OnnxNode& node, const std::string& key, const OnnxNode& giver,
                    const std::string& name) {
  if (giver.attributes.contains(name)) {
    node.attributes[key] = giver.attributes.at(name);
  } else if (giver.tensors.contains(name)) {
    node.tensors[key] = giver.tensors.at(name);
  } else if (giver.graphs.contains(name) || giver.unreadable == name) {
    node.unreadable = key;
  } else {
    return false;
  }
  return true;
}

}  // namespace

const OnnxFunction* function_called(const OnnxProto& proto, const OnnxNode& node) {
  if (proto.functions.empty()) return nullptr;
  const auto found = proto.functions.find({node.op, node.overload});
  return found == proto.functions.end() ? nullptr : &found->second;
}

void check_operators(const OnnxProto& proto, std::span<const OnnxNode> nodes) {
  Census(proto).check(nodes);
}

OnnxNode bind_attributes(OnnxNode node, const OnnxFunction& function, const OnnxNode& call) {
  for (const auto& [key, name] : node.references) {
    if (!take_attribute(node, key, call, name)) take_attribute(node, key, function.signature, name);
  }
  node.references.clear();
  return node;
}

}  // namespace yoke
