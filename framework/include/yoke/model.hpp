// An ONNX model that can be read, edited and saved. Its weights stay in their files.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include <yoke/datum.hpp>
#include <yoke/preprocessing.hpp>

namespace yoke {

struct NodeInfo {
  std::string name;  // an unnamed node is called <op>_<position>
  std::string op;
};

using AttributeValue = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                                    std::vector<float>, std::vector<std::string>, Tensor>;

// A node as the model has it, in the model's opset.
struct NodeDefinition {
  std::string op;                            // "Conv", or with its domain: "com.microsoft.Gelu"
  std::vector<std::string> inputs, outputs;  // the names of values; "" for one that is left out
  std::map<std::string, AttributeValue> attributes;  // all but graphs and types
  std::string name;
};

struct ScopedValue {
  ValueInfo info;
  std::string scope;  // empty in the main graph; in a body, such as "loop/body"
};

enum class Weights {
  automatic,  // beside the file if the model was loaded so or is too large, and else inside
  inside,
  beside,  // in <file>.data
};

// Copies are cheap, and an edit changes no other copy and no Session. An edit is checked and
// inferred at once: if it throws, as ModelError, the model is as it was.
class Model {
 public:
  // An empty model.
  explicit Model(std::string name, int opset = 21);
  static Model load(const std::filesystem::path& path);
  // From a serialized model, which is copied. It cannot have external data.
  static Model from_bytes(std::span<const std::byte> bytes);

  // The references that these give last until the next edit.
  const std::string& name() const;
  const std::string& producer() const;
  int opset() const;
  // The one type that it computes in and keeps its weights in, such as "float32", or "mixed".
  std::string_view precision() const;
  // The inputs that a run must give. An initializer that the model also lists as an input may be
  // given too, but is not among these.
  std::vector<ValueInfo> inputs() const;
  std::vector<ValueInfo> outputs() const;
  // Those inside the bodies of control flow too. A call of a function is one node.
  const std::vector<NodeInfo>& nodes() const;
  size_t weight_bytes() const;

  NodeDefinition node(const std::string& name) const;
  ValueInfo value(const std::string& name) const;
  // A size that depends on data has a symbol of its own, such as n1.
  std::vector<ScopedValue> values() const;
  Tensor initializer(const std::string& name) const;

  // Each of these infers only what it adds.
  void add_input(const ValueInfo& input);
  void add_initializer(const std::string& name, const Tensor& tensor);  // it is copied
  // Gives the node's name, which is made up if it has none. Its inputs must exist.
  std::string add_node(NodeDefinition node);
  // Makes any value of the main graph an output.
  void add_output(const std::string& name);
  // Imports an opset of another domain. Without this, a node of a new domain imports version 1.
  void add_opset(const std::string& domain, int version);

  // Each of these infers the whole model again.
  void remove_output(const std::string& name);
  // The new node keeps the name, unless it has one, and for the same operator the bodies.
  void replace_node(const std::string& name, NodeDefinition node);
  // What read its first output, among nodes and outputs, reads its first input instead.
  void remove_node(const std::string& name);
  void reshape(const std::map<std::string, Shape>& inputs);
  void preprocess(const std::map<std::string, Preprocessing>& inputs);

  // The size of the inputs' axes that are marked as the batch or named like one, or else of the
  // first input's first axis. None if no input has an axis.
  std::optional<Dimension> batch_size() const;
  void set_batch_size(const Dimension& size);

  // Atomic, and safe over the model's own files. Throws InputError if it cannot write.
  void save(const std::filesystem::path& path, Weights weights = Weights::automatic) const;
  std::vector<std::byte> to_bytes() const;

  struct State;
  explicit Model(State state);
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

}  // namespace yoke
