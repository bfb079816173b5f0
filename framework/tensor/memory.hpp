// Host memory for tensors and arenas, and the limits on their sizes.
#pragma once

#include <memory>
#include <yoke/tensor.hpp>

namespace yoke {

inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
inline constexpr size_t kMaxRank = 32;

// Throws if a size is negative, or if the tensor would pass kMaxTensorBytes without its empty axes.
size_t checked_element_count(DataType type, const Sizes& shape);

// Uninitialized and never null. Large blocks ask for huge pages, since touching fresh memory one
// small page at a time can cost as much as the work done in it.
std::shared_ptr<void> allocate(size_t bytes, size_t alignment);
// The same for a block that is kept from run to run, and so seldom gets pages that were just freed.
std::shared_ptr<void> allocate_lasting(size_t bytes, size_t alignment);

}  // namespace yoke
