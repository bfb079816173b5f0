// Replaces a file in one step, so that a reader or a crash finds the old contents or the new.
#include "formats/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <yoke/error.hpp>

#include "storage/file.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;

// A hidden folder for a draft, and for whatever its writer puts beside it. Its lock ends with the
// process, and each writer takes the first name that is not locked. So what a killed process has
// left goes with the next save, which need not list the user's folder to find it.
class DraftFolder {
 public:
  explicit DraftFolder(const fs::path& parent) {
    for (int i = 0; !claim(parent / fmt::format(".yoke-draft-{}", i)); ++i) lock_.reset();
    clear();
  }
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder() {
    clear();
    unlink((path_ / kLock).c_str());
    lock_.reset();
    rmdir(path_.c_str());
  }

  const fs::path& path() const { return path_; }

 private:
  static constexpr const char* kLock = "lock";

  bool claim(fs::path path) {
    path_ = std::move(path);
    const bool is_new = mkdir(path_.c_str(), S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) throw std::system_error(errno, std::generic_category());
    struct stat status {};
    const bool is_ours = is_new || (lstat(path_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                                    status.st_uid == geteuid());
    if (!is_ours) return false;
    try {
      lock_.emplace(path_ / kLock, O_RDWR | O_CREAT);
    } catch (const std::system_error& error) {
      if (!is_new || error.code() == std::errc::no_such_file_or_directory) return false;
      rmdir(path_.c_str());
      throw;
    }
    // Some file systems have no locks.
    if (flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0) return is_new && errno != EWOULDBLOCK;
    // Its last holder may have finished since it was opened.
    return fstat(lock_->descriptor(), &status) == 0 && status.st_nlink > 0;
  }

  void clear() const {
    std::error_code error;
    for (fs::directory_iterator next(path_, error), end; next != end; next.increment(error)) {
      if (next->path().filename() != kLock) unlink(next->path().c_str());
    }
  }

  fs::path path_;
  std::optional<File> lock_;
};

// Waits until the file or folder is on the disk, where its file system can tell.
void flush(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  if (error != 0 && error != EINVAL) throw std::system_error(error, std::generic_category());
}

}  // namespace

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const auto failure = [&](std::string_view why) {
    return InputError(fmt::format("{}: cannot write it: {}", path.string(), why));
  };
  try {
    const fs::path target = fs::weakly_canonical(absolute(path));  // a symlink stays one
    if (fs::exists(target) && !fs::is_regular_file(target)) throw failure("not a regular file");
    const DraftFolder folder(target.parent_path());
    // Where machines do not see each other's locks, one must not publish another's draft.
    const fs::path draft = folder.path() / fmt::format("{:08x}", std::random_device()());
    write(draft);
    flush(draft);
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    fs::rename(draft, target);
    flush(target.parent_path());
  } catch (const std::system_error& error) {
    throw failure(error.code().message());
  }
}

}  // namespace yoke
