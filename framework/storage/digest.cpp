// Hashes with XXH3.
#include "storage/digest.hpp"

#include <fmt/core.h>
#include <tbb/parallel_for.h>
#include <xxhash.h>
// Without it, the library keeps to SSE2.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>

namespace yoke {
namespace {

// `block` gives the bytes at an offset, and may put them in the buffer that it is lent.
template <class Block>
std::vector<Digest> hash_blocks(size_t bytes, Threads threads, Block block) {
  constexpr size_t kBlocksPerTask = 32;
  std::vector<Digest> digests(block_count(bytes));
  const auto hash = [&](const tbb::blocked_range<size_t>& blocks) {
    std::string buffer;
    for (size_t i = blocks.begin(); i < blocks.end(); ++i) {
      const size_t offset = i * kBlockBytes;
      digests[i] = digest_of(block(offset, std::min(kBlockBytes, bytes - offset), buffer));
    }
  };
  const tbb::blocked_range<size_t> all(0, digests.size(), kBlocksPerTask);
  if (threads == Threads::arena && all.is_divisible()) {
    // Else the failure of one of the caller's other tasks would end the loop early, and in silence.
    tbb::task_group_context whole(tbb::task_group_context::isolated);
    tbb::parallel_for(all, hash, whole);
  } else {
    hash(all);
  }
  return digests;
}

}  // namespace

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

std::string hexadecimal(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest[1], digest[0]);
}

ReadBytes reader_of(std::string_view bytes) {
  return [bytes](size_t offset, size_t length, void* into) {
    bytes.copy(static_cast<char*>(into), length, offset);
  };
}

std::vector<Digest> block_digests(size_t bytes, const ReadBytes& read, Threads threads) {
  return hash_blocks(bytes, threads, [&](size_t offset, size_t length, std::string& buffer) {
    buffer.resize(length);
    read(offset, length, buffer.data());
    return std::string_view(buffer);
  });
}

std::vector<Digest> block_digests(std::string_view bytes, Threads threads) {
  return hash_blocks(bytes.size(), threads, [&](size_t offset, size_t length, std::string&) {
    return bytes.substr(offset, length);
  });
}

Digest checksum_of(size_t bytes, const ReadBytes& read, Threads threads) {
  return digest_of(bytes_of<Digest>(block_digests(bytes, read, threads)));
}

Digest checksum_of(std::string_view bytes, Threads threads) {
  return digest_of(bytes_of<Digest>(block_digests(bytes, threads)));
}

}  // namespace yoke
