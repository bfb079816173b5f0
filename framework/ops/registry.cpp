// The operators that programs and plugins have added to this process.
#include "ops/registry.hpp"

#include <fmt/core.h>

#include "ops/inference.hpp"
#include "storage/fork.hpp"

namespace yoke {
namespace {

struct Registry {
  BriefMutex mutex;
  std::deque<AddedOp> all;
  std::map<std::string, const AddedOp*, std::less<>> current;
};

// Never destroyed: what it holds may belong to an interpreter that has already ended.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void add_op(AddedOp added) {
  const std::string& name = added.definition.name;
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos || dot == 0 || dot + 1 == name.size() || name.starts_with("yoke.") ||
      name.substr(0, dot) == "ai.onnx") {
    throw ConfigError(
        fmt::format("custom operator \"{}\" needs a domain of its own, as in acme.Scale", name));
  }
  if (find_op(name) != nullptr && find_added_op(name) == nullptr) {
    throw ConfigError(fmt::format("yoke already has the operator \"{}\"", name));
  }
  const std::vector<DataType>& types = added.definition.output_types;
  if (types.empty()) throw ConfigError(fmt::format("custom operator \"{}\" needs an output", name));

  added.op.inputs = {1, kMany};
  added.op.outputs = {types.size(), types.size()};
  added.op.keeps_types = true;
  added.op.is_random = true;  // nothing says that it is pure
  added.op.infer = [types, shapes = std::move(added.op.infer)](Inference& op) {
    for (size_t i = 0; i < types.size(); ++i) {
      if (types[i] != DataType::undefined) op.set_type(types[i], i);
    }
    if (shapes) shapes(op);
  };
  const std::lock_guard lock(registry().mutex);
  AddedOp& kept = registry().all.emplace_back(std::move(added));
  kept.op.name = kept.definition.name;
  for (const auto& [key, value] : kept.definition.attributes) {
    std::visit(
        [&, name = std::string_view(key)]<class T>(const T& held) {
          if constexpr (!std::is_same_v<T, Tensor>) kept.op.attributes.push_back({name, held});
        },
        value);
  }
  registry().current[kept.definition.name] = &kept;
}

const AddedOp* find_added_op(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().current.find(name);
  return found == registry().current.end() ? nullptr : found->second;
}

std::vector<const AddedOp*> added_ops() {
  const std::lock_guard lock(registry().mutex);
  std::vector<const AddedOp*> ops;
  ops.reserve(registry().current.size());
  for (const auto& entry : registry().current) ops.push_back(entry.second);
  return ops;
}

}  // namespace yoke
