// .npy and .npz files: headers written out by hand, round trips, and damage.
// tests/python/test_cli.py exchanges files with numpy itself.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iterator>
#include <yoke/error.hpp>
#include <yoke/npy.hpp>

#include "scratch_folder.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                const std::string& fortran = "False", char version = 1) {
  const std::string header =
      "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

auto refused(const std::string& message) { return ThrowsMessage<InputError>(HasSubstr(message)); }

class Npy : public ScratchFolder {
 protected:
  Tensor load(const std::string& bytes) { return load_npy(write("a.npy", bytes)); }
  auto files() const { return std::distance(fs::directory_iterator(folder), {}); }
};

TEST_F(Npy, ReadsEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const Tensor tensor = load(npy("'<i2'", "(2,)", "\1\0\xff\xff"s, "False", version));
    EXPECT_EQ(to_string(tensor), "int16[2]");
    EXPECT_THAT(tensor.to_doubles(), ElementsAre(1, -1));
  }
}

TEST_F(Npy, SwapsBigEndianBytes) {
  EXPECT_THAT(load(npy("'>f4'", "(2,)", "\x3f\x80\0\0\xc0\0\0\0"s)).to_doubles(),
              ElementsAre(1, -2));
}

TEST_F(Npy, TransposesFortranOrder) {
  const Tensor tensor = load(npy("'|u1'", "(2L, 3L, 2L)", "\0\1\2\3\4\5\6\7\10\11\12\13"s, "True"));
  EXPECT_EQ(tensor.shape(), (Sizes{2, 3, 2}));
  EXPECT_THAT(tensor.to_doubles(), ElementsAre(0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11));
}

TEST_F(Npy, AnyNonzeroByteIsTrue) {
  EXPECT_THAT(load(npy("'|b1'", "(3,)", "\0\1\7"s)).to_doubles(), ElementsAre(0, 1, 1));
}

TEST_F(Npy, RoundTripsEveryTypeAndRank) {
  using enum DataType;
  for (const DataType type : {float16, float32, float64, int8, int16, int32, int64, uint8, uint16,
                              uint32, uint64, boolean}) {
    for (const Sizes& shape : {Sizes{}, Sizes{0}, Sizes{3}, Sizes{2, 0, 3}, Sizes{2, 1, 3}}) {
      Tensor tensor(type, shape);
      if (tensor.size() > 0) *static_cast<uint8_t*>(tensor.data()) = 1;
      save_npy(folder / "a.npy", tensor);
      save_npz(folder / "a.npz", {{"a", tensor}});
      for (const Tensor& read : {load_npy(folder / "a.npy"), load_npz(folder / "a.npz")["a"]}) {
        EXPECT_EQ(to_string(read), to_string(tensor));
        EXPECT_EQ(read.to_doubles(), tensor.to_doubles());
      }
      EXPECT_EQ((fs::file_size(folder / "a.npy") - tensor.bytes()) % 64, 0);
    }
  }
  EXPECT_EQ(files(), 2);
}

TEST_F(Npy, NamesWhatIsWrongWithAFile) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {"1,2,3\n4,5,6\n", "not a .npy file"},
      {"PK\3\4 and so on", "Is it a .npz?"},
      {npy("'<f4'", "()", "abcd", "False", 4), "expected .npy version 1, 2 or 3, got 4"},
      {npy("'|O'", "(1,)", ""), "pickled Python objects"},
      {npy("'<U0'", "(1,)", ""), "the dtype '<U0'"},
      {npy("'<c32'", "(1,)", ""), "the dtype '<c32'"},
      {npy("[('a', '<f4')]", "(1,)", ""), "got records"},
      {npy("'<f4'", "(-1,)", ""), "no valid 'shape'"},
      {npy("'<f4'", "(1,)", "abcd", "0"), "no valid 'fortran_order'"},
      {npy("'<f4'", "(100000000000,)", "abcd"), "expected 400000000000 bytes"},
      {npy("'<f4'", "(4294967296, 4294967296)", ""), "over the limit of 1 TiB"},
      {npy("'<f4'", "(0, 1099511627776)", ""), "over the limit of 1 TiB"},
      {npy("'<U1'", "(2,)", "a\0\0\0\0\xd8\0\0"s), "string 1 is not valid Unicode"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "ends inside the .npy header"},
  };
  for (const auto& mistake : cases) {
    EXPECT_THAT([&] { load(mistake.first); }, refused(mistake.second));
  }
  EXPECT_THAT([&] { load_npy(folder / "absent.npy"); }, refused("absent.npy: cannot read it"));
  EXPECT_THAT([&] { load_npz(folder); }, refused("Is a directory"));
  EXPECT_THAT([&] { load_npz(write("a.npz", npy("'|u1'", "()", "a"))); }, refused("not a .npz"));
}

TEST_F(Npy, EveryTruncationIsRefused) {
  const Tensor tensor({3}, std::vector<float>{1, 2, 3});
  save_npy(folder / "whole.npy", tensor);
  save_npz(folder / "whole.npz", {{"a", tensor}});
  const std::string array = contents(folder / "whole.npy"), zip = contents(folder / "whole.npz");
  for (size_t size = 0; size < array.size(); ++size) {
    EXPECT_THROW(load(array.substr(0, size)), InputError) << size;
  }
  for (size_t size = 0; size < zip.size(); ++size) {
    EXPECT_THROW(load_npz(write("cut.npz", zip.substr(0, size))), InputError) << size;
  }
}

TEST_F(Npy, NoDamageToAnArchiveChangesItsValues) {
  save_npz(folder / "whole.npz", {{"a", Tensor({3}, std::vector<float>{1, 2, 3})}});
  const std::string whole = contents(folder / "whole.npz");
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x40;
    try {
      for (const NamedTensor& item : load_npz(write("damaged.npz", damaged))) {
        EXPECT_THAT(item.tensor().to_doubles(), ElementsAre(1, 2, 3)) << at;
      }
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("damaged.npz"));
    }
  }
}

TEST_F(Npy, AnArchiveKeepsNamesAndOrder) {
  const std::vector<std::string> names{"z", "/layer/out:0", "../up", "a.npy", "größe", "end/"};
  Tensors tensors;
  for (const std::string& name : names) tensors.add(name, Tensor(DataType::int32, {2}));
  save_npz(folder / "a.npz", tensors);
  std::vector<std::string> read;
  for (const NamedTensor& item : load_npz(folder / "a.npz")) read.push_back(item.name);
  EXPECT_EQ(read, names);

  save_npz(folder / "a.npz", {});
  EXPECT_TRUE(load_npz(folder / "a.npz").empty());
}

TEST_F(Npy, AFailedSaveLeavesTheOldFile) {
  const fs::path path = write("a.npz", "old");
  const Tensor good(DataType::float32, {1}), bad(DataType::bfloat16, {1});
  EXPECT_THAT([&] { save_npz(path, {{"a", good}, {"b", bad}}); }, refused("cannot hold bfloat16"));
  EXPECT_THAT([&] { save_npz(path, {{"a", good}, {"a", good}}); }, refused("cannot add \"a\""));
  EXPECT_THAT([&] { save_npy(folder / "no/a.npy", good); }, refused("No such file"));
  EXPECT_THAT([&] { save_npy(folder, good); }, refused("not a regular file"));
  EXPECT_EQ(contents(path), "old");
  EXPECT_EQ(files(), 1);
}

TEST_F(Npy, ASaveKeepsLinksAndPermissions) {
  const fs::path real = write("real.npy", "old"), link = folder / "link.npy";
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(real, own);
  fs::create_symlink(real, link);
  save_npy(link, Tensor(DataType::int8, {5}));
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(real).permissions(), own);
  EXPECT_EQ(to_string(load_npy(real)), "int8[5]");
}

}  // namespace
}  // namespace yoke
