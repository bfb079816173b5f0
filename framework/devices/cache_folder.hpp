// The cache's files: an index from keys to checksums, and entries that are named by their checksum.
#pragma once

#include <yoke/cache.hpp>

#include "storage/file.hpp"
#include "storage/memo.hpp"

namespace yoke {

// Thread-safe. What writes throws std::system_error.
class CacheFolder {
 public:
  // A file in the folder that becomes an entry, or else vanishes.
  class Draft;

  // Empty if the user wants no cache, or has no home.
  static std::filesystem::path path_for(const CacheChoice& choice);
  // Throws ConfigError if the limit in the environment is not a size.
  explicit CacheFolder(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t limit() const { return limit_; }
  const Memo& index() const { return index_; }

  // Null if it is missing or damaged.
  Blob load(std::string_view kind, const Digest& key, Access access) const;
  void store(std::string_view kind, const Digest& key, const Blob& blob) const;

  // The same in two steps, for bytes that are wanted as a mapping at once.
  std::pair<std::shared_ptr<Draft>, Blob> draft(size_t bytes, const ReadBytes& read) const;
  void store(std::string_view kind, const Digest& key, Draft& draft) const;

  // Only files that yoke made, the most recently used first.
  std::vector<CacheEntry> entries() const;
  // Removes the least recently used, down to the limit.
  void trim() const;

 private:
  std::shared_ptr<Draft> draft_for(size_t bytes) const;
  void store(std::string_view kind, const Digest& key, const Digest& checksum,
             const std::function<void(const std::filesystem::path&)>& create) const;
  bool is_sound(const File& file, const Digest& checksum, Threads threads) const;

  std::filesystem::path path_;
  uint64_t limit_;
  Memo index_;
};

// "<kind>-<digest>", in characters that any file's name may have.
std::string entry_name(std::string_view kind, const Digest& digest);
std::string kind_of(std::string_view entry_name);

}  // namespace yoke
