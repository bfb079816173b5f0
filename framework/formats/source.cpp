// Bytes that are read on demand: a model's file, a file of its weights, or a copy in memory.
#include "formats/source.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>
#include <utility>
#include <yoke/error.hpp>

#include "storage/file.hpp"

namespace yoke {
namespace {

[[noreturn]] void cannot_read(const std::filesystem::path& path, const std::string& why) {
  throw ModelError(fmt::format("cannot read {}: {}", path.string(), why));
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

// The source's own descriptor, or one opened for a moment.
class Source::Descriptor {
 public:
  explicit Descriptor(const Source& source)
      : owned_(source.descriptor_ < 0),
        // O_NONBLOCK, so that a named pipe is refused rather than waited for.
        number_(owned_ ? open(source.path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                       : source.descriptor_) {
    if (number_ < 0) cannot_read(source.path_, last_error());
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (owned_) close(number_);
  }

  int number() const { return number_; }
  int release() {
    owned_ = false;
    return number_;
  }

 private:
  bool owned_;
  int number_;
};

Source::Source(const std::filesystem::path& path, bool keep_open) : path_(path) {
  Descriptor file(*this);
  stamp_ = stamp_of(file.number());
  origin_ = yoke::stamp_of(file.number());
  path_ = absolute(path);
  if (keep_open) descriptor_ = file.release();
}

Source::Source(std::span<const std::byte> bytes)
    : bytes_(bytes.begin(), bytes.end()), stamp_{.size = bytes.size()} {}

Source::Source(const Source& whole, uint64_t size, const Digest& origin)
    : path_(whole.path_), stamp_{.size = size}, origin_(origin) {}

Source::~Source() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Source::read(uint64_t offset, size_t length, void* into) const {
  if (length == 0) return;
  if (path_.empty()) {
    std::memcpy(into, bytes_.data() + offset, length);
    return;
  }
  const Descriptor file(*this);
  for (size_t done = 0; done < length;) {
    const ssize_t count = pread(file.number(), static_cast<char*>(into) + done, length - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) changed();
    if (count < 0 && errno != EINTR) cannot_read(path_, last_error());
    if (count > 0) done += count;
  }
  // What is made from these bytes is cached under the name of the old ones, whether or not the
  // session then fails. A write changes a file's times before its bytes.
  if (stamp_of(file.number()) != stamp_) changed();
}

Blob Source::map(uint64_t, size_t, Access, const Memo*) const { return {}; }

Blob Source::mapping_of(const Source& whole) {
  try {
    return whole.descriptor_ < 0 ? Blob() : map_file(whole.descriptor_);
  } catch (const std::system_error&) {
    return {};
  }
}

void Source::check_unchanged() const {
  if (!path_.empty() && stamp_of(Descriptor(*this).number()) != stamp_) changed();
}

Source::Stamp Source::stamp_of(int descriptor) const {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) cannot_read(path_, last_error());
  if (!S_ISREG(status.st_mode)) {
    cannot_read(path_, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  return {status.st_ino, static_cast<uint64_t>(status.st_size), status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

void Source::changed() const {
  throw ModelError(
      fmt::format("{} has changed since the model was loaded. Load it again.", path_.string()));
}

}  // namespace yoke
