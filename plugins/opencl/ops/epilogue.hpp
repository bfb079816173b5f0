// Fuses elementwise nodes into the kernel that makes their input.
#pragma once

#include "builder.hpp"
#include "expression.hpp"

namespace yoke::opencl {

// The expression that a kernel applies to each float32 element of its node's result.
class Epilogue {
 public:
  // The channel that the kernel passes to EXPRESSION counts along axes [begin, end) of the result.
  Epilogue(Builder& builder, const Node& node, int begin, int end);
  Epilogue(const Epilogue&) = delete;
  Epilogue& operator=(const Epilogue&) = delete;
  virtual ~Epilogue() = default;

  // Reads a value that broadcasts to the result, in the cheapest way that its shape allows.
  Expression::Term load(int value) { return read(value, access_of(value)); }
  Expression::Term parameter(float value) { return expression_.parameter(value); }
  // In `formula`, {0} is the element so far, and {1}, {2}... are `terms`.
  void apply(std::string_view formula, std::vector<Expression::Term> terms);
  // These two apply a node's own last inputs, as far as it has them.
  void add_bias(const Node& convolution);
  void scale_and_shift(const Node& normalization);

  // Takes over the elementwise nodes that follow, and returns the tensor that is then written.
  Tensor absorb_readers() { return builder_.tensor(absorb()); }

  const Expression& expression() const { return expression_; }

 protected:
  virtual Expression::Term read(int value, Access access);
  // Returns the value that is then written.
  int absorb();

  Builder& builder_;
  Expression expression_;

 private:
  Access access_of(int value) const;
  bool can_absorb(const Node& reader) const;

  int result_;
  int channel_begin_, channel_end_;
};

}  // namespace yoke::opencl
