// Bytes that are read on demand: a model's file, a file of its weights, or a copy in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "storage/blob.hpp"
#include "storage/digest.hpp"

namespace yoke {

class Memo;
enum class Access;

// Users' files are read with pread and never mapped: a mapped file that shrinks kills the process.
// Thread-safe. Failures are ModelErrors.
class Source {
 public:
  // Without `keep_open`, each read opens the file again, so any number of sources can exist.
  Source(const std::filesystem::path& path, bool keep_open);
  explicit Source(std::span<const std::byte> bytes);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source();

  const std::filesystem::path& path() const { return path_; }  // empty for bytes
  uint64_t size() const { return stamp_.size; }
  // Stands for the contents in any process, if that is known without reading them.
  const std::optional<Digest>& origin() const { return origin_; }

  // Never gives bytes of a file that has changed.
  virtual void read(uint64_t offset, size_t length, void* into) const;
  // Some bytes in place. Null, but for a part of a file that yoke wrote.
  virtual Blob map(uint64_t offset, size_t length, Access access, const Memo* memo) const;
  // Throws if what has been read may not be what the file held when it was opened.
  virtual void check_unchanged() const;

 protected:
  // For a part of another source.
  Source(const Source& whole, uint64_t size, const Digest& origin);
  // All of a source's file; null if it is in memory, or cannot be mapped.
  static Blob mapping_of(const Source& whole);

 private:
  struct Stamp {
    uint64_t inode = 0, size = 0;
    int64_t seconds = 0, nanoseconds = 0;
    bool operator==(const Stamp&) const = default;
  };
  class Descriptor;
  Stamp stamp_of(int descriptor) const;
  [[noreturn]] void changed() const;

  std::filesystem::path path_;
  std::vector<std::byte> bytes_;
  int descriptor_ = -1;
  Stamp stamp_;
  std::optional<Digest> origin_;
};

}  // namespace yoke
