// Converts shapes, types and attributes between Python and C++. The caller holds the interpreter's
// lock.
#pragma once

#include <fmt/core.h>

#include <yoke/error.hpp>
#include <yoke/model.hpp>

#include "arrays.hpp"

namespace yoke::python {

inline nb::object to_python(const std::string& text) { return to_str(text); }
inline nb::object to_python(int64_t number) { return nb::int_(number); }
inline nb::object to_python(float number) { return nb::float_(number); }
inline nb::object to_python(const Tensor& tensor) { return to_arrays({{"", tensor}})[0]; }
inline nb::object to_python(const Dimension& size) {
  if (size == Dimension("?")) return nb::none();
  return std::visit([](const auto& held) { return to_python(held); }, size);
}
template <class T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

template <class T>
T to_number(nb::handle number) {
  T result{};
  if (nb::try_cast(number, result)) return result;
  throw ModelError(fmt::format("expected {}, got {}",
                               std::is_integral_v<T> ? "an integer" : "a number",
                               nb::repr(number).c_str()));
}

template <class Convert>
auto to_vector(nb::handle items, Convert convert) {
  std::vector<decltype(convert(items))> result;
  result.reserve(nb::len(items));
  for (const nb::handle item : items) result.push_back(convert(item));
  return result;
}

inline Dimension to_dimension(nb::handle size) {
  if (size.is_none()) return "?";
  if (nb::isinstance<nb::str>(size)) return to_text(size);
  return to_number<int64_t>(size);
}

inline Shape to_shape(nb::handle sizes) {
  return sizes.is_none() ? Shape() : Shape(to_vector(sizes, to_dimension));
}

inline DataType to_type(const std::string& name) {
  if (const DataType type = type_named(name); type != DataType::undefined) return type;
  throw ModelError(fmt::format("expected an element type, such as float32, got \"{}\"", name));
}

inline Tensor to_tensor(const std::string& name, nb::handle array) {
  nb::dict feed;
  feed[to_str(name)] = array;
  return Feeds(feed, {}).tensors()[0].clone();
}

// A list is of integers unless it holds a str or a float.
inline AttributeValue to_attribute(const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return to_text(value);
  if (PyFloat_Check(value.ptr())) return to_number<float>(value);
  if (PyLong_Check(value.ptr())) return to_number<int64_t>(value);
  if (!nb::isinstance<nb::list>(value)) return to_tensor(name, value);
  for (const nb::handle item : value) {
    if (nb::isinstance<nb::str>(item)) return to_names(value);
    if (PyFloat_Check(item.ptr())) return to_vector(value, to_number<float>);
  }
  return to_vector(value, to_number<int64_t>);
}

inline nb::dict to_dict(const std::map<std::string, AttributeValue>& attributes) {
  nb::dict dict;
  for (const auto& [key, value] : attributes) {
    dict[to_str(key)] = std::visit([](const auto& held) { return to_python(held); }, value);
  }
  return dict;
}

}  // namespace yoke::python
