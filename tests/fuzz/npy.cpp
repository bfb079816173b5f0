// Reads an input as a .npy file, or as a .npz file if it starts like one. What is read must come
// back the same from its encoding. An archive's checksums need no mending: each is compared only
// after its member is parsed.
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

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = fuzz::text_of(data, size);
  Tensors tensors;
  fuzz::accepts([&] {
    if (bytes.starts_with("PK")) {
      tensors = load_npz(fuzz::as_file("input.npz", bytes));
    } else {
      tensors.add("", read_npy(bytes));
    }
  });
  for (const NamedTensor& item : tensors) check(item.tensor());
  return 0;
}
