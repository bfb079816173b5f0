// Lists of Dims, such as shapes.
#include "tensor/dims.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tensor/memory.hpp"

namespace yoke {

bool has_unknown(const Dims& dims) {
  return std::any_of(dims.begin(), dims.end(), [](const Dim& dim) { return dim.is_unknown(); });
}

std::optional<Dims> join(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b || a->size() != b->size()) return {};
  Dims common = *a;
  for (size_t i = 0; i < common.size(); ++i) {
    if (common[i] != (*b)[i]) common[i] = Dim::unknown();
  }
  return common;
}

Dim product(const Dims& dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

std::optional<std::vector<int64_t>> static_values(const Dims& dims) {
  std::vector<int64_t> values;
  for (const Dim& dim : dims) {
    if (!dim.is_static()) return {};
    values.push_back(dim.value());
  }
  return values;
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(dim.text());
  return fmt::format("[{}]", fmt::join(parts, ","));
}

bool is_within_limit(DataType type, const Dims& shape) {
  auto bytes = static_cast<int64_t>(size_of(type));
  return std::ranges::none_of(shape, [&](const Dim& size) {
    return size.is_static() && size.value() > 0 &&
           (__builtin_mul_overflow(bytes, size.value(), &bytes) || bytes > kMaxTensorBytes);
  });
}

}  // namespace yoke
