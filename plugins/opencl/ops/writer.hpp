// The last part of a kernel that works on blocks: its epilogue, and the store of its result.
#pragma once

#include "ops/epilogue.hpp"

namespace yoke::opencl {

// A kernel ends its parameters with WRITER_PARAMETERS. For each block of its result and that
// block's Site, it calls STORE(FINISH(block, site), site). The code includes kernels/blocks.cl.
struct Writer {
  // A tensor of which the kernel moves a block at each site.
  struct Port {
    Tensor tensor;
    yoke_type type = YOKE_FLOAT32;
    enum { dense, plain, channel } index = dense;  // the field of Site that says where
  };

  Port result;
  std::vector<Port> operands;
  Expression expression;
  bool whole_blocks = false;  // all of them are full, contiguous and aligned

  // Gives the expression's term for an element of a new operand.
  Expression::Term add(const Port& operand, Expression& user);
  std::string code() const;
  // `shape` is the one to which the expression's operands broadcast.
  void pass(const Binder& binder, Launch& launch, const Shape& shape) const;
};

// An epilogue that reads and writes values in whichever form suits.
class BlockEpilogue : public Epilogue {
 public:
  // Blocks run along axes [begin, end) of the node's result. Those are the last axes, or else the
  // channels of images.
  BlockEpilogue(Builder& builder, const Node& node, int begin, int end, bool whole_blocks);

  // Takes over the elementwise nodes that follow.
  Writer finish();

 private:
  Expression::Term read(int value, Access access) override;
  Writer::Port port_of(const Stored& stored) const;

  bool channels_last_;
  Writer writer_;
};

}  // namespace yoke::opencl
