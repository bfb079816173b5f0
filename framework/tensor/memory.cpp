// Host memory for tensors and arenas, and the limits on their sizes.
#include "tensor/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <yoke/error.hpp>
#include <yoke_sdk/pages.hpp>

namespace yoke {
namespace {

std::shared_ptr<void> allocate(size_t bytes, size_t alignment, bool huge) {
  void* data = nullptr;
  if (posix_memalign(&data, huge ? sdk::kHugePage : alignment, std::max<size_t>(bytes, 1)) != 0) {
    throw Error(fmt::format("out of memory: cannot allocate {} bytes", bytes));
  }
  if (huge) madvise(data, bytes / sdk::kHugePage * sdk::kHugePage, MADV_HUGEPAGE);
  return {data, std::free};
}

}  // namespace

size_t checked_element_count(DataType type, const Sizes& shape) {
  int64_t bytes = static_cast<int64_t>(size_of(type));
  size_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      throw Error(fmt::format("{}[{}] {}", to_string(type), fmt::join(shape, ","),
                              size < 0 ? "has a negative size" : "is over the limit of 1 TiB"));
    }
    count *= size;
  }
  return count;
}

std::shared_ptr<void> allocate(size_t bytes, size_t alignment) {
  return allocate(bytes, alignment, bytes >= sdk::kHugePage);
}

std::shared_ptr<void> allocate_lasting(size_t bytes, size_t alignment) {
  return allocate(bytes, alignment, bytes >= sdk::kHugePage && sdk::suits_huge_pages(bytes));
}

}  // namespace yoke
