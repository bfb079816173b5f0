// The types of a tensor's elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace yoke {

// The narrowest type in which a device may do float32 work. `half` is the device's faster one.
enum class Precision : uint8_t { exact, fp16, bf16, half };

// Numbered as in ONNX's TensorProto.DataType. An element of fewer than 8 bits takes a byte.
enum class DataType : int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  complex64 = 14,
  complex128 = 15,
  bfloat16 = 16,
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
  float6_e2m3fn = 27,
  float6_e3m2fn = 28,
};

std::string_view to_string(DataType type);  // as numpy spells it: "float32", "bool"
size_t size_of(DataType type);
bool is_floating(DataType type);  // a real floating-point type, of any width
bool is_integer(DataType type);   // signed or not, of any width; not bool

// An element of a string tensor. The text belongs to the tensor.
struct String {
  const char* text = nullptr;
  size_t length = 0;

  operator std::string_view() const { return {text, length}; }
};

template <class T>
consteval DataType data_type_of() {
  using enum DataType;
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return boolean;
  } else if constexpr (std::is_same_v<U, String>) {
    return string;
  } else if constexpr (std::is_same_v<U, float> || std::is_same_v<U, double>) {
    return sizeof(U) == 4 ? float32 : float64;
  } else {
    static_assert(std::is_integral_v<U>, "not an element type");
    if (std::is_signed_v<U>) {
      return sizeof(U) == 1 ? int8 : sizeof(U) == 2 ? int16 : sizeof(U) == 4 ? int32 : int64;
    }
    return sizeof(U) == 1 ? uint8 : sizeof(U) == 2 ? uint16 : sizeof(U) == 4 ? uint32 : uint64;
  }
}

}  // namespace yoke
