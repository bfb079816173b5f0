// Reads an input as a .npy file, or as a .npz file if it starts like one. What is read must come
// back the same from its encoding. An archive's checksums need no mending: each is compared only
// after its member is parsed.
#include <fstream>
#include <sstream>
#include <yoke/npy.hpp>

#include "formats/npy_stream.hpp"
#include "frame/harness.hpp"

namespace {

using namespace yoke;

Tensor read_npy(std::string_view bytes) {
  return npy::read({"input", bytes.size(), [&](void* into, size_t count) {
                      fuzz::require(count <= bytes.size(), "no read passes the end");
                      bytes.remove_prefix(bytes.copy(static_cast<char*>(into), count));
                    }});
}

std::string encoded(const Tensor& tensor) {
  const npy::Contents contents = npy::encode(tensor, "output");
  return contents.head + std::string(contents.rest);
}

void check(const Tensor& tensor) {
  std::string file;
  if (!fuzz::accepts([&] { file = encoded(tensor); })) {
    return fuzz::require(tensor.type() == DataType::string, "numbers can be written");
  }
  Tensor again;
  fuzz::require(fuzz::accepts([&] { again = read_npy(file); }), "what is written can be read");
  fuzz::require(
      again.type() == tensor.type() && again.shape() == tensor.shape() && encoded(again) == file,
      "a tensor comes back the same");
}

// Returns how many tensors were read.
size_t try_file(std::string_view bytes) {
  Tensors tensors;
  fuzz::accepts([&] {
    if (bytes.starts_with("PK")) {
      tensors = load_npz(fuzz::as_file("input.npz", bytes));
    } else {
      tensors.add("", read_npy(bytes));
    }
  });
  for (const NamedTensor& item : tensors) check(item.tensor());
  return tensors.size();
}

bool reads_sound_files() {
  const Tensor tensor({2}, std::vector<float>{1, 2});
  const std::filesystem::path archive = fuzz::scratch() / "sound.npz";
  save_npz(archive, {{"a", tensor}, {"b", tensor}});
  std::ostringstream bytes;
  bytes << std::ifstream(archive).rdbuf();
  return try_file(encoded(tensor)) == 1 && try_file(bytes.view()) == 2;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const bool reads = reads_sound_files();
  fuzz::require(reads, "sound files are read");
  try_file(fuzz::text_of(data, size));
  return 0;
}
