// Open files, the stamps that stand for their contents, and their mappings.
#include "storage/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <map>
#include <new>
#include <system_error>

#include "storage/fork.hpp"

namespace yoke {
namespace {

[[noreturn]] void fail(int error = errno) {
  throw std::system_error(error, std::generic_category());
}

struct stat status_of(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail();
  return status;
}

// The system would answer a larger file with a signal that ends the process.
void expect_allowed(uint64_t size) {
  if (rlimit most{}; getrlimit(RLIMIT_FSIZE, &most) == 0 && size > most.rlim_cur) fail(EFBIG);
}

// Repeats pread or pwrite until all is done.
template <class Transfer, class Byte>
void transfer_all(Transfer transfer, int descriptor, Byte* data, size_t length, uint64_t offset) {
  for (size_t done = 0; done < length;) {
    const ssize_t count =
        transfer(descriptor, data + done, length - done, static_cast<off_t>(offset + done));
    if (count == 0) fail(ENODATA);
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) done += count;
  }
}

// What `make` gave for this key, if anyone still holds it.
std::shared_ptr<const void> shared(const Digest& key,
                                   const std::function<std::shared_ptr<const void>()>& make) {
  static BriefMutex mutex;
  static auto* const live = new std::map<Digest, std::weak_ptr<const void>>;
  std::unique_lock lock(mutex);
  if (auto known = (*live)[key].lock()) return known;
  lock.unlock();
  std::shared_ptr<const void> made = make();
  lock.lock();
  std::erase_if(*live, [](const auto& entry) { return entry.second.expired(); });
  (*live)[key] = made;
  return made;
}

bool give_advice(const Blob& mapped, int advice) {
  const auto address = reinterpret_cast<uintptr_t>(mapped.data.get());
  const size_t lead = address % sysconf(_SC_PAGESIZE);
  return madvise(reinterpret_cast<void*>(address - lead), lead + mapped.bytes, advice) == 0;
}

Digest this_boot() {
  std::array<char, 36> id{};
  try {
    File("/proc/sys/kernel/random/boot_id", O_RDONLY).read(0, id.size(), id.data());
  } catch (const std::system_error&) {
    id = {};  // stamps then outlast a boot
  }
  return combine("boot", id);
}

}  // namespace

// O_NONBLOCK, so that a named pipe is refused rather than waited for.
File::File(const std::filesystem::path& path, int flags)
    : descriptor_(open(path.c_str(),
                       flags | O_CLOEXEC | O_NONBLOCK | (flags & O_DIRECTORY ? 0 : O_NOFOLLOW),
                       0666)) {
  if (descriptor_ < 0) fail();
  if (struct stat status{}; fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(EINVAL);
  }
}

File::~File() { close(descriptor_); }

uint64_t File::size() const { return status_of(descriptor_).st_size; }

void File::read(uint64_t offset, size_t length, void* into) const {
  transfer_all(pread, descriptor_, static_cast<char*>(into), length, offset);
}

void File::write(uint64_t offset, std::string_view bytes) const {
  expect_allowed(offset + bytes.size());
  transfer_all(pwrite, descriptor_, bytes.data(), bytes.size(), offset);
}

void File::reserve(uint64_t size) const {
  expect_allowed(size);
  struct statvfs disk {};
  if (fstatvfs(descriptor_, &disk) == 0 && size > disk.f_bavail * disk.f_frsize / 2) fail(ENOSPC);
  if (fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) != 0 && errno == ENOSPC) fail();
}

ReadBytes File::reader() const {
  return [this](size_t offset, size_t length, void* into) { read(offset, length, into); };
}

void write_for(Access access, const File& file, uint64_t offset, size_t bytes,
               const ReadBytes& read) {
  const size_t step = access == Access::whole ? 2 << 20 : 64 << 10;
  std::string piece;
  for (size_t done = 0; done < bytes; done += piece.size()) {
    piece.resize(std::min<size_t>(step - (offset + done) % step, bytes - done));
    read(done, piece.size(), piece.data());
    file.write(offset + done, piece);
  }
}

void advise(Access access, const Blob& mapped) {
  give_advice(mapped, access == Access::whole ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  if (access == Access::sparse) give_advice(mapped, MADV_RANDOM);
}

bool bring_in(const Blob& mapped) { return give_advice(mapped, MADV_POPULATE_READ); }

Blob map_file(int descriptor) {
  const struct stat status = status_of(descriptor);
  const auto bytes = static_cast<size_t>(status.st_size);
  const auto map = [&] {
    void* data = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED) fail();
    return std::shared_ptr<void>(data, [bytes](void* mapping) { munmap(mapping, bytes); });
  };
  // A mapping follows its file's contents, and keeps its inode's number from being used again.
  return {shared(combine("mapping", status.st_dev, status.st_ino, bytes), map), bytes};
}

Blob map_copy(const File& file, size_t bytes, const ReadBytes& read) {
  file.reserve(bytes);
  write_for(Access::sparse, file, 0, bytes, read);
  Blob mapped = map_file(file.descriptor());
  advise(Access::sparse, mapped);
  return mapped;
}

Blob copy_of(const Digest& identity, size_t bytes, const ReadBytes& read) {
  static constexpr std::align_val_t kAlignment{kBlobAlignment};
  const auto copy = [&] {
    std::shared_ptr<void> data(operator new(bytes, kAlignment),
                               [](void* block) { operator delete(block, kAlignment); });
    read(0, bytes, data.get());
    return data;
  };
  return {shared(combine("copy", identity, bytes), copy), bytes};
}

Blob sparse_copy_of(const Digest& identity, size_t bytes, const ReadBytes& read) {
  constexpr size_t kWorthAFile = 64 << 20;
  if (bytes < kWorthAFile) return copy_of(identity, bytes, read);
  const auto copy = [&] {
    const File file(std::filesystem::temp_directory_path(), O_RDWR | O_TMPFILE);
    return map_copy(file, bytes, read).data;
  };
  try {
    return {shared(combine("file", identity, bytes), copy), bytes};
  } catch (const std::system_error&) {
    return copy_of(identity, bytes, read);
  }
}

std::optional<Digest> stamp_of(int descriptor) {
  using namespace std::chrono;
  const auto now = system_clock::now().time_since_epoch();
  const struct stat status = status_of(descriptor);
  const timespec& changed = status.st_ctim;
  if (changed.tv_nsec == 0 ||
      now - seconds(changed.tv_sec) - nanoseconds(changed.tv_nsec) < kSettlingTime) {
    return {};
  }
  // Devices are numbered anew at each boot, and alike on machines that share a cache.
  static const Digest boot = this_boot();
  return combine("stamp", boot, status.st_dev, status.st_ino, status.st_size, status.st_mtim,
                 changed);
}

}  // namespace yoke
