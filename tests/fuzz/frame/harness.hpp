// What the fuzz targets share. A finding is a crash, a sanitizer's report, a time-out, a large
// allocation, a failed `require`, or any exception but yoke::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <yoke/error.hpp>

// libFuzzer's interface. A target defines the first, and may define the second, which may call the
// third.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed);
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace yoke::fuzz {

inline std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// A folder of this process's own, which is also its home and its cache.
const std::filesystem::path& scratch();
// Makes a new file of that name in scratch().
std::filesystem::path as_file(std::string_view name, std::string_view bytes);

void require(bool holds, std::string_view property);

// False if `work` throws yoke::Error.
template <class Work>
bool accepts(Work work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace yoke::fuzz
