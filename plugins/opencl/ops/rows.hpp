// Kernels in which several work-items share one row of a tensor.
#pragma once

#include "builder.hpp"
#include "expression.hpp"
#include "indexing.hpp"

namespace yoke::opencl {

// No less than a row kernel's arguments take, besides its prologue and epilogue.
constexpr size_t kRowArgumentBytes = sizeof(Rows) + 64;

// Stands for a prologue where the input is a temporary: its only argument is that tensor.
constexpr std::string_view kPlainPrologue =
    "#define PROLOGUE_PARAMETERS , TENSOR(input)\n"
    "#define PROLOGUE(value, i, channel) DATA(T, input)[i]\n";

// A kernel on kernels/rows.cl, which combines values of `type`.
class RowKernel {
 public:
  RowKernel(Builder& builder, yoke_type type, const Source& source);

  // A row runs along the marked axes of a dense tensor. With `may_cut`, rows that are too few to
  // keep the device busy are cut into pieces.
  Rows rows_of(const Shape& shape, const std::vector<bool>& along, bool may_cut = false) const;
  // The caller passes what follows `rows`.
  Launch& launch(Binder& binder, const Rows& rows) const;
  // The same, for whole rows along axes [begin, end).
  Launch& launch(Binder& binder, const Shape& shape, size_t begin, size_t end) const;

 private:
  int lanes_for(int count, int length, bool side_by_side) const;

  bool cpu_like_;
  const Kernel* kernel_;
};

}  // namespace yoke::opencl
