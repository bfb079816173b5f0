// Reads and writes the container of a compiled file.
#include "formats/archive.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "formats/protobuf.hpp"
#include "storage/memo.hpp"

namespace yoke {
namespace {

// No protobuf message begins so, and a transfer that changes line ends or drops the high bit shows.
constexpr std::array<char, 8> kMagic{'\x8f', 'y', 'o', 'k', 'e', '\r', '\n', '\x1a'};
constexpr uint64_t kVersion = 1;
constexpr uint64_t kAlignment = 4096;

struct Header {
  std::array<char, 8> magic;
  uint64_t version;  // these two keep their place in every version
  uint64_t directory_offset, directory_bytes;
  Digest directory_digest;
};

// The fields of the directory, and of each section in it.
enum Field : uint8_t { kSection = 1 };
enum SectionField : uint8_t { kName = 1, kOffset = 2, kBytes = 3, kBlocks = 4 };

[[noreturn]] void damaged(std::string_view why) {
  throw ModelError(fmt::format("the compiled file is damaged: {}. Compile it again.", why));
}

class Section final : public Source {
 public:
  Section(std::shared_ptr<const Source> file, std::string name, ByteRange range,
          std::string_view blocks)
      : Source(*file, range.size, digest_of(blocks)),
        file_(std::move(file)),
        name_(std::move(name)),
        begin_(range.offset),
        blocks_(blocks.size() / sizeof(Digest)),
        checked_(blocks_.size()) {
    std::ranges::copy(blocks, reinterpret_cast<char*>(blocks_.data()));
  }

  void read(uint64_t offset, size_t length, void* into) const override {
    if (length == 0) return;
    file_->read(begin_ + offset, length, into);
    for (size_t i = offset / kBlockBytes; i < block_count(offset + length); ++i) {
      if (checked_[i]) continue;
      const uint64_t start = i * kBlockBytes, bytes = std::min(kBlockBytes, size() - start);
      if (start >= offset && start + bytes <= offset + length) {
        expect(start, {digest_of({static_cast<const char*>(into) + (start - offset), bytes})});
      } else {
        check({start, bytes});
      }
    }
  }

  Blob map(uint64_t offset, size_t length, Access access, const Memo* memo) const override {
    const Blob whole = mapping_of(*file_);
    if (!whole.data || whole.bytes != file_->size()) return {};
    check_unchanged();
    const auto part = [&](ByteRange range) {
      return Blob{{whole.data, whole.text().data() + begin_ + range.offset}, range.size};
    };
    Blob mapped = part({offset, length});
    advise(access, mapped);
    std::optional<Digest> key = file_->origin();
    if (key) key = combine("checked", *key, begin_ + offset, length);
    holds(memo, key, [&] {
      const ByteRange blocks = blocks_around(offset, length);
      if (access == Access::whole && bring_in(part(blocks))) {
        expect(blocks.offset, block_digests(part(blocks).text(), Threads::arena));
      } else {
        check(blocks);
      }
      return true;
    });
    return mapped;
  }

  void check_unchanged() const override { file_->check_unchanged(); }

 private:
  ByteRange blocks_around(uint64_t offset, size_t length) const {
    const uint64_t start = offset / kBlockBytes * kBlockBytes;
    return {start, std::min(size(), block_count(offset + length) * kBlockBytes) - start};
  }

  // Reads the blocks rather than touch their mapping, so that they do not become resident.
  void check(ByteRange blocks) const {
    const auto read_raw = [&](size_t at, size_t bytes, void* into) {
      file_->read(begin_ + blocks.offset + at, bytes, into);
    };
    expect(blocks.offset, block_digests(blocks.size, read_raw, Threads::arena));
  }

  void expect(uint64_t start, const std::vector<Digest>& digests) const {
    for (size_t block = start / kBlockBytes; const Digest& digest : digests) {
      if (digest != blocks_[block]) {
        check_unchanged();
        damaged(fmt::format("its section \"{}\" fails its checksum", name_));
      }
      checked_[block++] = true;
    }
  }

  std::shared_ptr<const Source> file_;
  std::string name_;
  uint64_t begin_;
  std::vector<Digest> blocks_;
  mutable std::vector<std::atomic<bool>> checked_;
};

std::vector<std::byte> read_directory(const Source& file) {
  Header header{};
  if (file.size() < sizeof header) damaged("it is cut short");
  file.read(0, sizeof header, &header);
  if (header.version != kVersion) {
    throw ModelError(fmt::format(
        "the compiled file has format version {}, and this yoke reads {}. Compile it again.",
        header.version, kVersion));
  }
  if (header.directory_offset > file.size() ||
      header.directory_bytes != file.size() - header.directory_offset) {
    damaged(fmt::format("it should have {} bytes, and has {}",
                        header.directory_offset + header.directory_bytes, file.size()));
  }
  std::vector<std::byte> directory(header.directory_bytes);
  file.read(header.directory_offset, directory.size(), directory.data());
  if (digest_of(bytes_of<std::byte>(directory)) != header.directory_digest)
    damaged("its directory fails its checksum");
  return directory;
}

void read_section(Message fields, const std::shared_ptr<const Source>& file, Sections& sections) {
  std::string name, blocks;
  ByteRange range;
  while (fields.next()) {
    if (fields.tag() == kName) name = fields.text();
    if (fields.tag() == kOffset) range.offset = fields.integer();
    if (fields.tag() == kBytes) range.size = fields.integer();
    if (fields.tag() == kBlocks) blocks = fields.text();
  }
  if (range.offset % kAlignment != 0 || range.offset > file->size() ||
      range.size > file->size() - range.offset ||
      blocks.size() != block_count(range.size) * sizeof(Digest)) {
    damaged(fmt::format("its section \"{}\" does not fit it", name));
  }
  sections[name] = std::make_shared<const Section>(file, name, range, blocks);
}

}  // namespace

bool is_archive(const Source& file) {
  std::array<char, kMagic.size()> magic{};
  file.read(0, std::min<uint64_t>(magic.size(), file.size()), magic.data());
  return magic == kMagic;
}

Sections read_archive(const std::shared_ptr<const Source>& file) {
  const Source directory(read_directory(*file));
  Window window(directory);
  Sections sections;
  for (Message fields(window); fields.next();) {
    if (fields.tag() == kSection) read_section(fields.message(), file, sections);
  }
  return sections;
}

ArchiveWriter::ArchiveWriter(const std::filesystem::path& path)
    : file_(path, O_RDWR | O_CREAT | O_EXCL), end_(kAlignment) {}

void ArchiveWriter::add(std::string_view name, const Encoded& contents, Access access) {
  const uint64_t begin = end_;
  contents.write([&](std::string_view piece) {
    write_for(access, file_, end_, piece.size(), reader_of(piece));
    end_ += piece.size();
  });
  const auto read_back = [&](size_t offset, size_t length, void* into) {
    file_.read(begin + offset, length, into);
  };
  const std::vector<Digest> blocks = block_digests(end_ - begin, read_back, Threads::one);
  directory_.message(kSection, Encoded()
                                   .text(kName, name)
                                   .integer(kOffset, static_cast<int64_t>(begin))
                                   .integer(kBytes, static_cast<int64_t>(end_ - begin))
                                   .text(kBlocks, bytes_of<Digest>(blocks)));
  const std::string padding((kAlignment - end_ % kAlignment) % kAlignment, '\0');
  file_.write(end_, padding);
  end_ += padding.size();
}

void ArchiveWriter::finish() const {
  std::string directory;
  directory_.write([&](std::string_view piece) { directory += piece; });
  file_.write(end_, directory);
  const Header header{kMagic, kVersion, end_, directory.size(), digest_of(directory)};
  file_.write(0, bytes_of<Header>({&header, 1}));
}

}  // namespace yoke
