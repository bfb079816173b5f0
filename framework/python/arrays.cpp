// Converts between numpy arrays and tensors through numpy's C API, which takes every layout in one
// call and costs less for each run than DLPack or the buffer protocol.
#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <yoke/error.hpp>

namespace yoke::python {
namespace {

struct NumpyType {
  DataType type;
  int number;
};

constexpr auto numpy_types = std::to_array<NumpyType>({
    {DataType::float32, NPY_FLOAT32},     {DataType::int64, NPY_INT64},
    {DataType::int32, NPY_INT32},         {DataType::boolean, NPY_BOOL},
    {DataType::float16, NPY_FLOAT16},     {DataType::float64, NPY_FLOAT64},
    {DataType::int8, NPY_INT8},           {DataType::int16, NPY_INT16},
    {DataType::uint8, NPY_UINT8},         {DataType::uint16, NPY_UINT16},
    {DataType::uint32, NPY_UINT32},       {DataType::uint64, NPY_UINT64},
    {DataType::complex64, NPY_COMPLEX64}, {DataType::complex128, NPY_COMPLEX128},
    {DataType::string, NPY_OBJECT},       {DataType::string, NPY_UNICODE},
    {DataType::string, NPY_STRING},       {DataType::int64, NPY_LONGLONG},
    {DataType::uint64, NPY_ULONGLONG},
});

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// Put off until the first array, so that `import yoke` does not import numpy.
void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

std::string type_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

std::string to_utf8(nb::handle text) {
  if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) {  // as names mostly are: it needs no encoding
    return {static_cast<const char*>(PyUnicode_DATA(text.ptr())),
            static_cast<size_t>(PyUnicode_GET_LENGTH(text.ptr()))};
  }
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) {
    PyErr_Clear();
    throw InputError(fmt::format("{} is not valid Unicode", nb::repr(text).c_str()));
  }
  return {bytes.c_str(), bytes.size()};
}

DataType element_type(PyArrayObject* array) {
  for (const NumpyType& known : numpy_types) {
    if (known.number == PyArray_TYPE(array)) return known.type;
  }
  if (PyArray_DESCR(array)->kind == 'T') return DataType::string;
  constexpr std::string_view kPackage = "ml_dtypes.";
  const std::string_view scalar = PyArray_DESCR(array)->typeobj->tp_name;
  return type_named(scalar.starts_with(kPackage) ? scalar.substr(kPackage.size()) : "");
}

DataType element_type(nb::dlpack::dtype dtype) {
  if (dtype.lanes != 1 || dtype.bits < 8) return DataType::undefined;
  // By DLDataTypeCode. A name without a width takes the one given.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"int", "uint", "float", "", "bfloat", "complex", "bool", "", "", "", "float8_e4m3fn",
       "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"});
  const std::string_view name = dtype.code < kNames.size() ? kNames[dtype.code] : "";
  return type_named(dtype.code < 6 ? fmt::format("{}{}", name, dtype.bits) : std::string(name));
}

// A new reference.
PyArray_Descr* to_dtype(DataType type) {
  for (const NumpyType& known : numpy_types) {
    if (known.type == type) return PyArray_DescrFromType(known.number);
  }
  try {
    const nb::object scalar = nb::module_::import_("ml_dtypes").attr(to_str(to_string(type)));
    return PyArray_DescrFromTypeObject(scalar.ptr());
  } catch (const nb::python_error&) {
    throw Error(fmt::format("numpy lacks {}. Install the package ml_dtypes, or a newer one.",
                            to_string(type)));
  }
}

// An array over memory that a copy of `owner` keeps alive. Strides are in bytes; null if dense.
template <class Owner>
nb::object view_as_array(const Owner& owner, DataType type, const Sizes& shape,
                         const int64_t* strides, int flags) {
  auto* kept = new Owner(owner);
  nb::capsule base(kept, [](void* pointer) noexcept { delete static_cast<Owner*>(pointer); });
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, to_dtype(type), shape.size(), shape.data(), strides,
      const_cast<void*>(static_cast<const void*>(kept->data())), flags, nullptr));
  if (PyArray_SetBaseObject(as_numpy(array), base.release().ptr()) < 0) throw nb::python_error();
  return array;
}

// None if `value` declines, as PyTorch does for a tensor whose memory does not hold its values.
nb::object dlpack_capsule(nb::handle value) {
  // Older producers take no version, and cannot give read-only memory.
  for (const bool versioned : {true, false}) {
    try {
      const auto give = value.attr("__dlpack__");
      return versioned ? give(nb::arg("max_version") = nb::make_tuple(1, 0)) : give();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
    }
  }
  return nb::none();
}

// Null unless the capsule holds a tensor in the host's memory, with the `Access` asked for. numpy's
// own from_dlpack refuses bfloat16 and the 8-bit floats.
template <class... Access>
nb::object from_dlpack(nb::handle capsule) {
  nb::ndarray<nb::device::cpu, Access...> tensor;
  if (capsule.is_none() || !nb::try_cast(capsule, tensor, /*convert=*/false)) return {};
  const DataType type = element_type(tensor.dtype());
  if (type == DataType::undefined) return {};
  const Sizes shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  Sizes strides(tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim());
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(size_of(type));
  return view_as_array(tensor, type, shape, strides.data(),
                       sizeof...(Access) == 0 ? NPY_ARRAY_WRITEABLE : 0);
}

nb::object to_array(nb::handle value, int requirements) {
  nb::object shared;
  if (!PyArray_Check(value.ptr()) && nb::hasattr(value, "__dlpack__")) {
    // PyTorch keeps a negation as a flag on a view, and its DLPack export drops the flag.
    const nb::object plain =
        nb::hasattr(value, "resolve_neg") ? value.attr("resolve_neg")() : nb::borrow(value);
    const nb::object capsule = dlpack_capsule(plain);
    shared = from_dlpack<>(capsule);
    if (!shared.is_valid()) shared = from_dlpack<nb::ro>(capsule);
  }
  return checked(PyArray_CheckFromAny(shared.is_valid() ? shared.ptr() : value.ptr(), nullptr, 0, 0,
                                      requirements, nullptr));
}

bool is_untyped(nb::handle value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyTuple_Check(object) || PyFloat_CheckExact(object) ||
         PyLong_Check(object);
}

Tensor to_strings(PyArrayObject* array, Sizes shape, const std::string& name) {
  std::vector<std::string> texts;
  texts.reserve(PyArray_SIZE(array));
  for (npy_intp i = 0; i < PyArray_SIZE(array); ++i) {
    const nb::object item =
        checked(PyArray_GETITEM(array, PyArray_BYTES(array) + i * PyArray_ITEMSIZE(array)));
    if (nb::isinstance<nb::str>(item)) {
      texts.push_back(to_utf8(item));
    } else if (nb::isinstance<nb::bytes>(item)) {
      texts.emplace_back(PyBytes_AS_STRING(item.ptr()), PyBytes_GET_SIZE(item.ptr()));
    } else {
      throw InputError(fmt::format(
          "input \"{}\": expected an array of numbers or strings, got {} in one of dtype object",
          name, type_of(item)));
    }
  }
  return {std::move(shape), texts};
}

nb::object to_python(std::monostate) { return nb::none(); }

nb::object to_python(const Tensor& tensor) {
  const Sizes& shape = tensor.shape();
  if (tensor.type() != DataType::string) {
    return view_as_array(tensor, tensor.type(), shape, nullptr, NPY_ARRAY_CARRAY);
  }
  nb::object array = checked(PyArray_SimpleNew(shape.size(), shape.data(), NPY_OBJECT));
  auto* slot = static_cast<PyObject**>(PyArray_DATA(as_numpy(array)));
  for (const String& text : tensor.values<String>()) *slot++ = to_str(text).release().ptr();
  return array;
}

nb::object to_python(const Sequence& sequence) {
  nb::list arrays;
  for (const Tensor& tensor : sequence) arrays.append(to_python(tensor));
  return arrays;
}

nb::object to_python(const DeviceTensor& tensor) { return nb::cast(tensor, nb::rv_policy::copy); }

nb::object to_python(const Maps& maps) {
  const nb::object keys = to_python(maps.keys).attr("tolist")();
  const nb::object values = to_python(maps.values).attr("tolist")();
  const auto zip = [&](nb::handle row) {
    nb::dict map;
    for (size_t i = 0; i < maps.keys.size(); ++i) map[nb::object(keys[i])] = nb::object(row[i]);
    return map;
  };
  if (maps.values.shape().size() == 1) return zip(values);
  nb::list rows;
  for (const nb::handle row : values) rows.append(zip(row));
  return rows;
}

std::string onnx_name(DataType type) {
  if (type == DataType::float32) return "float";
  if (type == DataType::float64) return "double";
  std::string name(to_string(type));
  std::erase(name, '_');
  if (name.starts_with("float4") || name.starts_with("float6"))
    name.resize(name.size() - 2);  // "fn"
  return type == DataType::float8_e8m0fnu ? "float8e8m0" : name;
}

}  // namespace

nb::str to_str(std::string_view text) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape")));
}

std::string to_text(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) {
    throw InputError(fmt::format("expected a str as a name, got {}", type_of(text)));
  }
  return to_utf8(text);
}

DataType type_named(std::string_view name) {
  for (int number = 1; size_of(DataType{number}) > 0; ++number) {
    if (to_string(DataType{number}) == name) return DataType{number};
  }
  return DataType::undefined;
}

std::vector<std::string> to_names(nb::handle names) {
  std::vector<std::string> result;
  if (names.is_none()) return result;
  if (nb::isinstance<nb::str>(names) || !PySequence_Check(names.ptr())) {
    throw InputError(
        fmt::format("run(output_names, input_feed): expected None or a list as the names, got {}",
                    type_of(names)));
  }
  for (const nb::handle name : names) result.push_back(to_text(name));
  return result;
}

std::string onnx_type_name(const ValueInfo& value) {
  using enum Container;
  std::string name = "tensor(" + onnx_name(value.type) + ")";
  const auto wrap = [&](const std::string& opening, std::initializer_list<Container> containers) {
    if (std::ranges::count(containers, value.container) > 0) name = opening + name + ")";
  };
  wrap("map(" + onnx_name(value.key_type) + ",", {map, map_sequence});
  wrap("seq(", {sequence, optional_sequence, map_sequence});
  wrap("optional(", {optional, optional_sequence});
  return name;
}

Tensor Feeds::to_tensor(nb::handle value, const std::string& name) {
  constexpr int kDense = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED;
  const bool is_dense = PyArray_Check(value.ptr()) && PyArray_ISCARRAY_RO(as_numpy(value));
  PyArrayObject* array =
      as_numpy(arrays_.emplace_back(is_dense ? nb::borrow(value) : to_array(value, kDense)));
  const DataType type = element_type(array);
  if (type == DataType::undefined) {
    throw InputError(fmt::format(
        "input \"{}\": expected an array of numbers or strings, got {} of dtype {}", name,
        type_of(value), nb::str(nb::object(arrays_.back().attr("dtype"))).c_str()));
  }
  Sizes shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  if (type == DataType::string) return to_strings(array, std::move(shape), name);
  return Tensor::view(type, std::move(shape), PyArray_DATA(array));
}

// Python's numbers have no width, so they take the model's type.
Tensor Feeds::to_tensor(nb::handle value, const ValueInfo& input) {
  if (!is_untyped(value)) return to_tensor(value, input.name);
  const nb::object as_dtype = nb::module_::import_("yoke._lists").attr("as_dtype");
  return to_tensor(as_dtype(value, numpy_dtype(input.type)), input.name);
}

Maps Feeds::to_maps(nb::handle value, const ValueInfo& input) {
  nb::list rows;
  if (input.container == Container::map) {
    rows.append(value);
  } else {
    rows.extend(value);
  }
  const nb::list keys = rows.empty() ? nb::list() : nb::list(rows[0].attr("keys")());
  nb::list values;
  for (const nb::handle row : rows) {
    if (nb::len(row) != keys.size()) {
      throw InputError(fmt::format("input \"{}\": its maps differ in their keys", input.name));
    }
    for (const nb::handle key : keys) values.append(row[key]);
  }
  Sizes shape{static_cast<int64_t>(rows.size()), static_cast<int64_t>(keys.size())};
  if (input.container == Container::map) shape.erase(shape.begin());
  return {keys.empty() ? Tensor(input.key_type, {0}) : to_tensor(keys, input.name),
          values.empty() ? Tensor(input.type, std::move(shape))
                         : to_tensor(values, input).reshape(std::move(shape))};
}

Datum Feeds::to_datum(nb::handle value, const std::string& name,
                      std::span<const ValueInfo> inputs) {
  if (PyArray_Check(value.ptr())) return to_tensor(value, name);
  if (value.is_none()) return {};
  if (nb::isinstance<DeviceTensor>(value)) return nb::cast<const DeviceTensor&>(value);
  const auto input = std::ranges::find(inputs, name, &ValueInfo::name);
  if (input == inputs.end()) return to_tensor(value, name);
  const Container container = input->container;
  if (container == Container::map || container == Container::map_sequence) {
    return to_maps(value, *input);
  }
  if (container == Container::tensor || container == Container::optional) {
    return to_tensor(value, *input);
  }
  Sequence sequence;
  for (const nb::handle item : value) sequence.push_back(to_tensor(item, *input));
  return sequence;
}

Feeds::Feeds(nb::handle mapping, std::span<const ValueInfo> inputs) {
  import_numpy();
  if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "keys")) {
    throw InputError(
        fmt::format("expected a dict from input names to arrays, got {}", type_of(mapping)));
  }
  // A copy, since converting a value can run code that changes the caller's.
  nb::dict feeds;
  feeds.update(mapping);
  arrays_.reserve(feeds.size());
  for (const auto [key, value] : feeds) {
    std::string name = to_text(key);
    try {
      Datum datum = to_datum(value, name, inputs);
      tensors_.add(std::move(name), std::move(datum));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw InputError(fmt::format("input \"{}\": cannot make an array of this {}: {}",
                                   to_text(key), type_of(value), nb::str(error.value()).c_str()));
    }
  }
}

nb::object numpy_dtype(DataType type) {
  import_numpy();
  return checked(reinterpret_cast<PyObject*>(to_dtype(type)));
}

nb::object as_array(nb::handle value) {
  import_numpy();
  return to_array(value, NPY_ARRAY_ENSUREARRAY);
}

nb::list to_arrays(const Tensors& tensors) {
  import_numpy();
  nb::list arrays;
  for (const NamedTensor& item : tensors) {
    arrays.append(std::visit([](const auto& datum) { return to_python(datum); }, item.value));
  }
  return arrays;
}

}  // namespace yoke::python
