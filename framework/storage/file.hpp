// Open files, the stamps that stand for their contents, and their mappings. Failures are
// std::system_errors.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "storage/blob.hpp"
#include "storage/digest.hpp"

namespace yoke {

// A regular file. `flags` are those of open(2); a symbolic link is not followed.
class File {
 public:
  File(const std::filesystem::path& path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  uint64_t size() const;
  void read(uint64_t offset, size_t length, void* into) const;
  void write(uint64_t offset, std::string_view bytes) const;
  // Takes the room on the disk ahead, where the file system can, which makes writing quicker.
  // The disk has other users, so more than half of what is free is refused.
  void reserve(uint64_t size) const;
  ReadBytes reader() const;

 private:
  int descriptor_;
};

// How bytes will be read once they are mapped. The kernel caches a file in pieces as large as the
// writes that made it, and maps a whole piece at a touch.
enum class Access { whole, sparse };

// Copies `bytes` bytes to `offset` in a file, in pieces that suit the access.
void write_for(Access access, const File& file, uint64_t offset, size_t bytes,
               const ReadBytes& read);
void advise(Access access, const Blob& mapped);
// Makes mapped bytes resident. False if they cannot be read, when a touch would end the process, or
// if the kernel is too old to tell.
bool bring_in(const Blob& mapped);

// Fewer bytes are sooner read.
inline constexpr size_t kWorthMapping = 256 << 10;
inline constexpr size_t kBlobAlignment = 256;

// All of a file that is not empty. A process maps a file once, however often it asks.
Blob map_file(int descriptor);
// Fills an empty file with bytes that will be read sparsely, and maps it.
Blob map_copy(const File& file, size_t bytes, const ReadBytes& read);
// A copy in memory, aligned to kBlobAlignment. A process has one for each `identity`.
Blob copy_of(const Digest& identity, size_t bytes, const ReadBytes& read);
// The same for bytes that are seldom read. Many go to a temporary file without a name, if they can.
Blob sparse_copy_of(const Digest& identity, size_t bytes, const ReadBytes& read);

// The system's file times advance in ticks, which are shorter than this.
inline constexpr std::chrono::milliseconds kSettlingTime{25};

// Stands for a file's contents until the next boot: its device, inode, size, mtime and ctime. None
// if a further change could leave those as they are: within kSettlingTime of the last, or where
// times are whole seconds, as on old file systems and in images.
std::optional<Digest> stamp_of(int descriptor);

}  // namespace yoke
