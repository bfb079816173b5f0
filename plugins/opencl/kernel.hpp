// A kernel's source and its built form, as operators see them: free of OpenCL's headers.
#pragma once

#include <fmt/format.h>
#include <yoke_plugin.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace cl {
class Program;
}

namespace yoke::opencl {

// Macro definitions and files, in order; kernels/prelude.cl comes before them all. Equal texts are
// built once, so sizes and attributes belong in arguments. Nothing from a model's text may enter.
struct Source {
  std::string entry;  // the kernel function's name
  std::string text;

  template <class T>
  Source& define(std::string_view name, const T& value) {
    return add(fmt::format("#define {} {}\n", name, value));
  }
  Source& add(std::string_view code) {
    text += code;
    return *this;
  }
};

// It lives as long as its device.
struct Kernel {
  const cl::Program* program = nullptr;
  std::string entry;
  // Work-items in each group, a power of two. It is the same in every launch, because some drivers
  // compile again for each size.
  int group = 0;
  bool fits = false;  // whether the device has the work-items and local memory that it needs
};

// What operators may know of the device.
struct Traits {
  bool cpu_like = false;  // few work-items with wide vectors suit it, not many narrow ones
  size_t max_group = 0;
  size_t local_bytes = 0;
  int units = 1;               // compute units
  bool tensor_cores = false;   // kernels/tile_hopper.cl runs here
  bool float16_cores = false;  // so does its float16 form, which is checked for graphs that ask
  bool tune = false;           // choices between kernels are timed
};

// The OpenCL C type for arithmetic on `type`, or "" if kernels have none.
constexpr std::string_view arithmetic_type(yoke_type type) {
  switch (type) {
    case YOKE_FLOAT32:
      return "float";
    case YOKE_INT32:
      return "int";
    case YOKE_INT64:
      return "long";
    case YOKE_BOOL:
      return "uchar";
    default:
      return "";
  }
}

// The name in kernels/blocks.cl of a type in which float32 values are stored.
constexpr std::string_view block_type(yoke_type type) {
  return type == YOKE_FLOAT16 ? "Half" : type == YOKE_BFLOAT16 ? "BFloat" : "float";
}

// The OpenCL C type that moves an element of 1, 2, 4 or 8 bytes.
constexpr std::string_view storage_type(size_t bytes) {
  return bytes == 1 ? "uchar" : bytes == 2 ? "ushort" : bytes == 4 ? "uint" : "ulong";
}

}  // namespace yoke::opencl
