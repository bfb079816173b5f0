// Moves tensors and names between Python and C++. The caller holds the interpreter's lock.
#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>
#include <yoke/datum.hpp>

namespace yoke::python {

namespace nb = nanobind;

// Bytes that are not UTF-8 become surrogates, as in file names, so that any name makes the round
// trip.
nb::str to_str(std::string_view text);

inline std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// The reverse of to_str. Throws InputError.
std::string to_text(nb::handle text);

// DataType::undefined if yoke has no type of that name.
DataType type_named(std::string_view name);

// A run's `output_names`: None or a list of strings. Throws InputError.
std::vector<std::string> to_names(nb::handle names);

// As ONNX Runtime spells it: "tensor(float)", "seq(map(int64,tensor(float)))".
std::string onnx_type_name(const ValueInfo& value);

// A run's `input_feed`, as views of its arrays and DLPack tensors. Only strings, and an array that
// is not dense, aligned and in the machine's byte order, are copied.
class Feeds {
 public:
  // `inputs` tell a list that is a sequence from one that is a tensor. Throws InputError.
  Feeds(nb::handle mapping, std::span<const ValueInfo> inputs);
  const Tensors& tensors() const { return tensors_; }

 private:
  Tensor to_tensor(nb::handle value, const std::string& name);
  Tensor to_tensor(nb::handle value, const ValueInfo& input);
  Maps to_maps(nb::handle value, const ValueInfo& input);
  Datum to_datum(nb::handle value, const std::string& name, std::span<const ValueInfo> inputs);

  // Held here and not by the tensors, whose copies may end on a thread without the lock.
  std::vector<nb::object> arrays_;
  Tensors tensors_;
};

nb::object numpy_dtype(DataType type);

// An array over the memory of `value`, which may be a DLPack tensor, or else one made from it.
nb::object as_array(nb::handle value);

// A tensor becomes an array that shares its memory and keeps it alive, or an array of str. A
// sequence becomes a list, a map a dict, and an empty optional None.
nb::list to_arrays(const Tensors& tensors);

}  // namespace yoke::python
