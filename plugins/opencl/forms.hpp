// Values in other orders and types than the model's, and the conversions between them.
//
// Only kernels that work on blocks (layers.hpp) ask for other forms. Any other kernel gets its
// inputs from Builder::tensor, which converts them back first.
#pragma once

#include <map>
#include <yoke_sdk/geometry.hpp>

#include "kernel.hpp"
#include "plan.hpp"

namespace yoke::opencl {

class Builder;
class Context;

// How a float32 value is stored. The default, the plain form, is the model's own.
struct Form {
  bool channels_last = false;  // axis 1 is innermost
  yoke_type type = YOKE_FLOAT32;

  auto operator<=>(const Form&) const = default;
};

struct Stored {
  Tensor tensor;  // it may be shaped as another value of which this one is a reshape
  Form form;
};

// A tensor seen as a matrix: where each line begins, and the way along one.
struct Lines {
  sdk::View starts, along;
};

class Forms {
 public:
  Forms(Builder& builder, Context& context, Plan& plan)
      : builder_(builder), context_(context), plan_(plan) {}

  // Where the current step is to write a value: in that order, and as narrow as precision allows,
  // if a later step can make use of that.
  Stored write(int value, bool channels_last);
  // A value in that form. It is converted before the current step, unless an earlier one had it so.
  Tensor read(int value, Form form);
  // A value in that order, and in whichever type needs no conversion.
  Stored read_any(int value, bool channels_last);
  // The rows of a product whose factors have that form. The portable tiles take float32 rows too.
  Stored read_rows(int value, Form form);
  // Whether a value was written channels-last.
  bool is_channels_last(int value) const { return origin_of(value).form.channels_last; }
  // Whether the order of channels and pixels matters to it.
  bool has_pixels(int value) const;
  void make_plain(int value);

  // The lines of some weights, one after another and each padded with zeros to whole blocks. If
  // they are constants, that is done now and shared between programs, and otherwise in each run.
  // Several weights must be constants of one shape.
  using Packed = std::function<Tensor(Binder&)>;
  Packed pack(const std::vector<int>& weights, yoke_type type,
              Lines (*lines_of)(const Node&, const Shape&), const Node& node);

 private:
  // Forms of the dense order are shared by a value's reshapes.
  int key_of(int value, Form form) const {
    return form.channels_last ? value : plan_.owner_of(value);
  }
  Stored origin_of(int value) const;
  Form any_form(int value, bool channels_last);
  Tensor add_copy(int value, yoke_type type, std::shared_ptr<const Buffer> weight = nullptr);
  void convert(int value, const Stored& from, const Stored& to);
  const Kernel* converter(yoke_type from, yoke_type to);

  Builder& builder_;
  Context& context_;
  Plan& plan_;
  std::map<int, Stored> origins_;                 // of the values that were not written plain
  std::map<std::pair<int, Form>, Tensor> known_;  // by key_of
};

}  // namespace yoke::opencl
