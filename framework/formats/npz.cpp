// Reads and writes NumPy's .npz files, which are zip archives of .npy files.
#include <fmt/core.h>
#include <zip.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <memory>
#include <set>
#include <tuple>
#include <yoke/npy.hpp>
#include <yoke/printable.hpp>

#include "formats/atomic_file.hpp"
#include "formats/npy_stream.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;
using npy::fail;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

constexpr std::string_view suffix = ".npy";

// `name` is the file that messages speak of.
Archive open_archive(const fs::path& path, int flags, const std::string& name) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  if (code == ZIP_ER_NOZIP) fail(name, "not a .npz file, as numpy.savez writes them, or truncated");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail(name, "cannot open it: " + reason);
}

// Whether a member can be as large as it claims, if the file has this many bytes for it.
bool is_plausible(const zip_stat_t& member, uint64_t room) {
  constexpr uint64_t best_deflate_ratio = 1032;
  const uint64_t ratio = member.comp_method == ZIP_CM_STORE ? 1 : best_deflate_ratio;
  return member.comp_size <= room && member.size / ratio <= member.comp_size;
}

std::string name_of(const fs::path& path, const zip_stat_t& member) {
  return fmt::format("{}, member \"{}\"", path.string(), member.name);
}

// Nothing is unpacked before all are known to fit. Members could share their bytes, so it is their
// sums that count.
std::vector<zip_stat_t> members_of(zip_t* archive, const fs::path& path, uint64_t file_bytes) {
  constexpr uint64_t most_ratio = 100, allowance = 1 << 30;
  uint64_t packed_room = file_bytes, room = allowance + most_ratio * file_bytes;
  std::vector<zip_stat_t> members(zip_get_num_entries(archive, 0));
  for (size_t i = 0; i < members.size(); ++i) {
    zip_stat_t& member = members[i];
    if (zip_stat_index(archive, i, 0, &member) != 0) fail(path, zip_strerror(archive));
    if (!is_plausible(member, packed_room))
      fail(name_of(path, member), "damaged: it claims more than the file can hold");
    if (member.size > room) {
      fail(path, fmt::format("it unpacks to over the limit of {} GiB and {} times its size. Save "
                             "it with numpy.savez, which does not compress.",
                             allowance >> 30, most_ratio));
    }
    packed_room -= member.comp_size;
    room -= member.size;
  }
  return members;
}

Tensor read_member(zip_t* archive, const zip_stat_t& stat, const std::string& name) {
  const Member member(zip_fopen_index(archive, stat.index, 0), zip_fclose);
  if (!member) fail(name, zip_strerror(archive));
  uint64_t left = stat.size;  // libzip unpacks all that there is, whatever was claimed
  const auto read_some = [&](void* into, size_t count) {
    const zip_int64_t got = zip_fread(member.get(), into, count);
    if (got < 0) fail(name, fmt::format("damaged: {}", zip_file_strerror(member.get())));
    if (static_cast<uint64_t>(got) > left) fail(name, "damaged: it holds more than it claims");
    left -= got;
    return static_cast<size_t>(got);
  };
  Tensor tensor = npy::read({name, stat.size, [&](void* into, size_t count) {
                               if (read_some(into, count) != count) fail(name, "truncated");
                             }});
  // libzip compares the checksum only once a read meets the end.
  for (std::array<char, 4096> rest; read_some(rest.data(), rest.size()) > 0;) {
  }
  return tensor;
}

// libzip reads `contents` when the archive is closed.
void add_member(zip_t* archive, const NamedTensor& item, npy::Contents& contents,
                const std::string& name) {
  // libzip would take such a name for code page 437, and so change it.
  if (printable(item.name) != item.name) {
    fail(name, fmt::format("the name \"{}\" is not printable UTF-8, which a .npz file needs",
                           printable(item.name)));
  }
  const std::array<zip_buffer_fragment_t, 2> parts{{
      {reinterpret_cast<uint8_t*>(contents.head.data()), contents.head.size()},
      {reinterpret_cast<uint8_t*>(const_cast<char*>(contents.rest.data())), contents.rest.size()},
  }};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const std::string member = item.name + std::string(suffix);
  const zip_int64_t index = source ? zip_file_add(archive, member.c_str(), source, 0) : -1;
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
    fail(name, fmt::format("cannot add \"{}\": {}", item.name, zip_strerror(archive)));
  }
}

// libzip writes no file for an archive without members. Such a one is its closing record alone.
void write_empty_archive(const fs::path& path) {
  constexpr std::array<char, 22> record{'P', 'K', 5, 6};
  std::ofstream file(path, std::ios::binary);
  if (!file.write(record.data(), record.size()).flush()) {
    throw std::system_error(errno, std::generic_category());
  }
}

}  // namespace

Tensors load_npz(const fs::path& path) {
  std::error_code error;
  const uint64_t bytes = fs::file_size(path, error);
  if (error) fail(path, "cannot read it: " + error.message());
  if (bytes == 0) fail(path, "not a .npz file: it is empty");
  const Archive archive = open_archive(path, ZIP_RDONLY, path);

  Tensors tensors;
  std::set<std::string_view> keys;
  for (const zip_stat_t& member : members_of(archive.get(), path, bytes)) {
    std::string_view key = member.name;
    if (key.ends_with(suffix)) key.remove_suffix(suffix.size());
    if (!keys.insert(key).second) fail(name_of(path, member), "given twice");
    tensors.add(std::string(key), read_member(archive.get(), member, name_of(path, member)));
  }
  return tensors;
}

void save_npz(const fs::path& path, const Tensors& tensors) {
  replace_file(path, [&](const fs::path& draft) {
    if (tensors.empty()) return write_empty_archive(draft);
    std::vector<npy::Contents> members;
    members.reserve(tensors.size());  // the archive points into them
    Archive archive = open_archive(draft, ZIP_CREATE | ZIP_EXCL, path);
    for (const NamedTensor& item : tensors) {
      add_member(archive.get(), item, members.emplace_back(npy::encode(item.tensor(), path)), path);
    }
    if (zip_close(archive.get()) != 0) {
      fail(path, fmt::format("cannot write it: {}", zip_strerror(archive.get())));
    }
    std::ignore = archive.release();  // zip_close has freed it
  });
}

}  // namespace yoke
