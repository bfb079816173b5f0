// The cache's files. An entry is never changed: it appears whole, by a rename, and goes by an
// unlink, so no process needs a lock and every mapping stays valid. Nothing is flushed to the disk,
// since an entry is checked again after each boot.
#include "devices/cache_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>
#include <utility>
#include <yoke/error.hpp>

#include "formats/yaml.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".yoke-cache";
constexpr const char* kIndex = "index";

fs::path file_of(const fs::path& folder, const std::string& name) {
  return folder / (name + kExtension);
}

bool is_ours(const fs::path& path) {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  const std::string name = path.stem();
  return path.extension() == kExtension &&
         (name == kIndex ||
          (name.size() > kDigits + 1 &&
           name.find_last_not_of("0123456789abcdef") + kDigits + 1 == name.size()));
}

uint64_t limit_in_environment() {
  constexpr const char* kVariable = "YOKE_CACHE_LIMIT";
  const char* text = std::getenv(kVariable);
  if (text == nullptr || *text == '\0') return uint64_t{8} << 30;
  return yaml::parse(text, kVariable).as_bytes();
}

}  // namespace

// Where the file system allows, it has no name, so that a crash leaves nothing behind.
class CacheFolder::Draft {
 public:
  explicit Draft(const fs::path& folder) {
    std::random_device random;
    const auto word = [&] { return uint64_t{random()} << 32 | random(); };
    path_ = file_of(folder, entry_name("draft", {word(), word()}));
    create_private_folder(folder);
    try {
      file_.emplace(folder, O_RDWR | O_TMPFILE);
    } catch (const std::system_error&) {
      file_.emplace(path_, O_RDWR | O_CREAT | O_EXCL);
      is_named_ = true;
    }
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (is_named_) unlink(path_.c_str());
  }

  const File& file() const { return *file_; }

  void publish(const fs::path& target) {
    const std::string self = fmt::format("/proc/self/fd/{}", file_->descriptor());
    if (!std::exchange(is_named_, true) &&
        linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
    fs::rename(path_, target);
  }

 private:
  fs::path path_;
  std::optional<File> file_;
  bool is_named_ = false;
};

std::string entry_name(std::string_view kind, const Digest& digest) {
  std::string name(kind.substr(0, 64));
  const auto is_odd = [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); };
  std::ranges::replace_if(name, is_odd, '_');
  return name + "-" + hexadecimal(digest);
}

std::string kind_of(std::string_view entry_name) {
  return std::string(entry_name.substr(0, entry_name.find('-')));
}

fs::path CacheFolder::path_for(const CacheChoice& choice) {
  if (!choice.enabled) return {};
  if (!choice.folder.empty()) return absolute(choice.folder);
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches == '/') return fs::path(caches) / "yoke";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/yoke" : fs::path();
}

CacheFolder::CacheFolder(fs::path path)
    : path_(std::move(path)), limit_(limit_in_environment()), index_(file_of(path_, kIndex)) {}

bool CacheFolder::is_sound(const File& file, const Digest& checksum, Threads threads) const {
  std::optional<Digest> key = stamp_of(file.descriptor());
  if (key) key = combine("sound", *key, checksum);
  return holds(file.size() < kWorthMapping ? nullptr : &index_, key,
               [&] { return checksum_of(file.size(), file.reader(), threads) == checksum; });
}

Blob CacheFolder::load(std::string_view kind, const Digest& key, Access access) const {
  const std::optional<Digest> checksum = index_.find(key);
  if (!checksum) return {};
  try {
    const File file(file_of(path_, entry_name(kind, *checksum)), O_RDONLY);
    if (const uint64_t bytes = file.size(); bytes < kWorthMapping) {
      // Checked as it is read, so that no one else is given a damaged copy.
      return copy_of(*checksum, bytes, [&](size_t, size_t, void* into) {
        file.read(0, bytes, into);
        const std::string_view contents(static_cast<const char*>(into), bytes);
        if (checksum_of(contents, Threads::one) != *checksum)
          throw std::system_error(EBADMSG, std::generic_category());
      });
    }
    Blob mapped = map_file(file.descriptor());
    if (!is_sound(file, *checksum, Threads::arena) || mapped.bytes != file.size()) return {};
    advise(access, mapped);
    return mapped;
  } catch (const std::system_error&) {
    return {};
  }
}

std::shared_ptr<CacheFolder::Draft> CacheFolder::draft_for(size_t bytes) const {
  if (bytes > limit_) throw std::system_error(EFBIG, std::generic_category());
  return std::make_shared<Draft>(path_);
}

std::pair<std::shared_ptr<CacheFolder::Draft>, Blob> CacheFolder::draft(
    size_t bytes, const ReadBytes& read) const {
  const std::shared_ptr<Draft> draft = draft_for(bytes);
  return {draft, map_copy(draft->file(), bytes, read)};
}

void CacheFolder::store(std::string_view kind, const Digest& key, const Digest& checksum,
                        const std::function<void(const fs::path&)>& create) const {
  const fs::path path = file_of(path_, entry_name(kind, checksum));
  // A copy of a model has other keys, but the same entries.
  const bool is_there = is_regular_file(symlink_status(path)) && access(path.c_str(), R_OK) == 0 &&
                        is_sound(File(path, O_RDONLY), checksum, Threads::one);
  if (!is_there) create(path);
  index_.keep(key, checksum);
  if (is_there || file_size(path) < kWorthMapping) return;
  // Checking it now spares the next process that.
  std::this_thread::sleep_for(kSettlingTime);
  is_sound(File(path, O_RDONLY), checksum, Threads::one);
}

void CacheFolder::store(std::string_view kind, const Digest& key, const Blob& blob) const {
  store(kind, key, checksum_of(blob.text(), Threads::one), [&](const fs::path& path) {
    const std::shared_ptr<Draft> draft = draft_for(blob.bytes);
    draft->file().reserve(blob.bytes);
    write_for(Access::whole, draft->file(), 0, blob.bytes, reader_of(blob.text()));
    draft->publish(path);
  });
}

void CacheFolder::store(std::string_view kind, const Digest& key, Draft& draft) const {
  const File& file = draft.file();
  store(kind, key, checksum_of(file.size(), file.reader(), Threads::one),
        [&](const fs::path& path) { draft.publish(path); });
}

std::vector<CacheEntry> CacheFolder::entries() const {
  using namespace std::chrono;
  const auto time_of = [](const timespec& time) {
    return system_clock::time_point(seconds(time.tv_sec) + nanoseconds(time.tv_nsec));
  };
  std::vector<CacheEntry> entries;
  if (!exists(path_)) return entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const fs::path& path = entry.path();
    struct stat status {};
    if (!is_ours(path) || lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    entries.push_back({path, kind_of(path.stem().native()), static_cast<uint64_t>(status.st_size),
                       std::max(time_of(status.st_atim), time_of(status.st_mtim))});
  }
  std::ranges::sort(entries, std::greater(), &CacheEntry::used);
  return entries;
}

void CacheFolder::trim() const {
  uint64_t kept = 0;
  for (const CacheEntry& entry : entries()) {
    if (entry.kind == kIndex) continue;
    kept += entry.bytes;
    if (kept > limit_) unlink(entry.path.c_str());
  }
}

}  // namespace yoke
