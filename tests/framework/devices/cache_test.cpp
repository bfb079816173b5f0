// The cache's small entries, its memo, and the identity of a plugin's build.
#include "devices/cache.hpp"

#include <fcntl.h>

#include <thread>
#include <yoke/cache.hpp>
#include <yoke/error.hpp>

#include "../formats/scratch_folder.hpp"
#include "devices/build_id.hpp"
#include "formats/source.hpp"
#include "graph/constant.hpp"
#include "storage/file.hpp"
#include "storage/memo.hpp"

namespace yoke {
namespace {

using CacheTest = ScratchFolder;

TEST_F(CacheTest, GivesTheLatestValueBeforeAndAfterItIsWritten) {
  {
    const Cache cache(folder);
    cache.put("a/b", "key", Blob::of("old"));
    cache.put("a/b", "key", Blob::of("new"));
    const Blob waiting = Cache(folder).get("a/b", "key");
    EXPECT_EQ(waiting.text(), "new");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(waiting.data.get()) % 256, 0U);
    EXPECT_FALSE(Cache(folder / "other").get("a/b", "key").data);
    EXPECT_TRUE(is_empty(folder));
  }
  const Cache cache(folder);
  EXPECT_EQ(cache.get("a/b", "key").text(), "new");
  EXPECT_FALSE(cache.get("a/b", "other").data);
  EXPECT_FALSE(cache.get("a_b", "key").data);
}

TEST_F(CacheTest, MissesADamagedEntryUntilItIsPutAgain) {
  Cache(folder).put("kind", "key", Blob::of("value"));
  for (const CacheEntry& entry : list_cache(folder).entries) {
    if (entry.kind == "kind") write(entry.path.filename(), "va1ue");
  }
  EXPECT_FALSE(Cache(folder).get("kind", "key").data);
  Cache(folder).put("kind", "key", Blob::of("value"));
  EXPECT_EQ(Cache(folder).get("kind", "key").text(), "value");
}

TEST_F(CacheTest, AFullMemoForgetsTheOldest) {
  const Memo memo(folder / "memo");
  // All in one bucket.
  for (uint64_t i = 0; i < 200; ++i) memo.keep({0, i}, {i, i});
  EXPECT_FALSE(memo.find({0, 0}));
  for (uint64_t i = 150; i < 200; ++i) EXPECT_EQ(memo.find({0, i}), (Digest{i, i}));
}

TEST_F(CacheTest, AConstantIsHashedOnceForEachOrigin) {
  const Memo memo(folder / "memo");
  const std::string bytes(300'000, 'x');
  size_t read = 0;
  const auto digest_from = [&](Digest origin) {
    const auto reader = [&](size_t offset, size_t length, void* into) {
      read += bytes.copy(static_cast<char*>(into), length, offset);
    };
    return Constant(bytes.size(), reader, origin).digest(&memo);
  };
  const Digest first = digest_from({1, 1});
  EXPECT_EQ(digest_from({1, 1}), first);
  EXPECT_EQ(read, bytes.size());
  EXPECT_EQ(digest_from({2, 2}), first);
  EXPECT_EQ(read, 2 * bytes.size());
}

TEST_F(CacheTest, AStampNeverSurvivesAChange) {
  const File file(folder / "file", O_RDWR | O_CREAT);
  for (int i = 0; i < 100; ++i) {
    file.write(0, "a");
    if (i == 0) std::this_thread::sleep_for(2 * kSettlingTime);
    const std::optional<Digest> before = stamp_of(file.descriptor());
    file.write(0, "b");
    EXPECT_TRUE(!before || before != stamp_of(file.descriptor()));
  }
}

TEST_F(CacheTest, ASourceNeverGivesTheBytesOfAChangedFile) {
  for (const bool keep_open : {false, true}) {
    write("weights", "old");
    last_write_time(folder / "weights", last_write_time(folder) - std::chrono::hours(1));
    const Source source(folder / "weights", keep_open);
    write("weights", "new");
    std::array<char, 3> bytes{};
    EXPECT_THROW(source.read(0, bytes.size(), bytes.data()), ModelError);
  }
}

TEST_F(CacheTest, ACopyOfAProgramIsTheSameBuild) {
  copy_file(std::filesystem::path("/proc/self/exe"), folder / "copy");
  EXPECT_EQ(build_of(folder / "copy"), build_of("/proc/self/exe"));
  EXPECT_NE(build_of(folder / "copy"), build_of("/bin/sh"));
}

}  // namespace
}  // namespace yoke
