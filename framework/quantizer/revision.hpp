// The document of a quantized model, which is written node by node from that of a float one.
#pragma once

#include "model/fresh_names.hpp"
#include "quantizer/codes.hpp"
#include "quantizer/float_model.hpp"

namespace yoke {

class Revision {
 public:
  // With all of the model but its nodes.
  explicit Revision(const FloatModel& model);

  // A name that no value and no node has yet.
  std::string fresh(const std::string& wanted) { return fresh_(wanted); }
  // One of the model's own nodes, perhaps changed.
  void keep(OnnxNode node);
  // These give the name of the result. But for `output`, it is made fresh.
  std::string add(const std::string& op, Strings inputs, const std::string& output,
                  Attributes attributes = {});
  std::string constant(const std::string& name, Tensor tensor);
  // Equal codes and equal scales are stored once.
  std::string dequantized(const std::string& name, const Codes& codes, Attributes attributes);
  // These initializers have gone into codes, and so can no longer be fed.
  void bake(const Strings& sources) { baked_.insert(sources.begin(), sources.end()); }

  // Drops the constants that nothing reads any more, and raises the opset if it is lower.
  Model finish(int opset) &&;

 private:
  void drop_unread_constants();

  const FloatModel& model_;
  OnnxProto proto_;
  FreshNames fresh_;
  std::unordered_set<std::string> clashing_, baked_;
  std::unordered_map<Tensor, std::string> stored_;
};

// A changed document over a model's files. Throws ModelError.
Model with_document(ModelFiles files, OnnxProto proto);

}  // namespace yoke
