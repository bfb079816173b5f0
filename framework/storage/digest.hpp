// 128-bit hashes that stand for bytes. They tell damage and change, but do not resist an attacker.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace yoke {

using Digest = std::array<uint64_t, 2>;

Digest digest_of(std::string_view bytes);
std::string hexadecimal(const Digest& digest);

template <class T>
std::string_view bytes_of(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

// A digest of integers and digests. `purpose` keeps those of different uses apart.
template <class... Parts>
Digest combine(std::string_view purpose, const Parts&... parts) {
  static_assert((std::has_unique_object_representations_v<Parts> && ...));
  std::string bytes(purpose);
  (bytes.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
  return digest_of(bytes);
}

// Long data is hashed in blocks, so that threads can share the work and a part can be checked
// alone. Compiled files depend on this size.
inline constexpr size_t kBlockBytes = size_t{64} << 10;

constexpr size_t block_count(uint64_t bytes) {
  return bytes / kBlockBytes + (bytes % kBlockBytes != 0 ? 1 : 0);
}

using ReadBytes = std::function<void(size_t offset, size_t length, void* into)>;
ReadBytes reader_of(std::string_view bytes);

enum class Threads { one, arena };  // the caller alone, or with the TBB arena that it is in

std::vector<Digest> block_digests(size_t bytes, const ReadBytes& read, Threads threads);
std::vector<Digest> block_digests(std::string_view bytes, Threads threads);
// The digest of the blocks' digests.
Digest checksum_of(size_t bytes, const ReadBytes& read, Threads threads);
Digest checksum_of(std::string_view bytes, Threads threads);

}  // namespace yoke
