// Constants that are made from others as they are read, so that no copy of them is kept.
#pragma once

#include "graph/value.hpp"
#include "storage/digest.hpp"

namespace yoke {

// Writes `count` elements, from number `first` on. It is asked for so few that they stay in cache.
using Producer = std::function<void(size_t first, size_t count, void* into)>;

// `origin` must cover the sources' origins, and all else that the elements depend on.
Value derived(std::string name, DataType type, const Sizes& shape, std::optional<Digest> origin,
              Producer produce);

// None unless the source has one.
template <class... Parts>
std::optional<Digest> origin_from(std::string_view purpose, const Constant& source,
                                  const Parts&... parts) {
  if (!source.origin()) return {};
  return combine(purpose, *source.origin(), parts...);
}

// A constant of float16 or bfloat16, in float32.
Value widened(const Value& narrow);

// The matrix of the first `columns` fields in each of the equal `rows` of a constant's bytes. For
// int4 or int8, each is less half of its range.
Value unpacked(const Value& packed, int64_t rows, int64_t columns, int64_t bits, DataType type);

}  // namespace yoke
