// Writes a model's document as ONNX, in one file or two.
#include "formats/onnx_writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "formats/atomic_file.hpp"
#include "formats/onnx_encoder.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxMessageBytes = INT32_MAX;  // protobuf's limit
constexpr size_t kSpareDigits = 8;

void check_size(const Encoded& message) {
  if (message.size() <= kMaxMessageBytes) return;
  throw ModelError(fmt::format(
      "the model takes {} bytes, and ONNX allows 2 GB in one file. Save its weights beside it.",
      message.size()));
}

void write_file(const fs::path& path, const Encoded& contents, const ModelFiles& sources) {
  replace_file(path, [&](const fs::path& draft) {
    std::ofstream file(draft, std::ios::binary);
    const auto check = [&] {
      if (!file) throw std::system_error(errno, std::generic_category());
    };
    check();
    contents.write([&](std::string_view bytes) {
      file << bytes;
      check();
    });
    file.close();
    check();
    sources.check_unchanged();
  });
}

// The weights come first, so that no model names a file that is not there yet.
void write_pair(const Model::State& model, const fs::path& path, const fs::path& data) {
  const EncodedModel encoded = encode_onnx(model, data.filename());
  check_size(encoded.message);
  if (encoded.data.size() > 0) write_file(data, encoded.data, model.files);
  write_file(path, encoded.message, model.files);
}

// Whether the model came from a file besides `path` that is still there, and needs `data`.
bool is_anothers(const fs::path& data, const ModelFiles& files, const fs::path& path) {
  std::error_code ignored;
  const auto is_data = [&](const auto& file) {
    return fs::equivalent(file.second->path(), data, ignored);
  };
  const fs::path& origin = files.model->path();
  return std::ranges::any_of(files.external, is_data) && fs::exists(origin, ignored) &&
         !fs::equivalent(origin, path, ignored);
}

bool is_spare(std::string_view name, std::string_view stem) {
  return name.starts_with(stem) && name.size() == stem.size() + kSpareDigits &&
         name.find_first_not_of("0123456789abcdef", stem.size()) == std::string_view::npos;
}

}  // namespace

void save_onnx(const Model::State& model, const fs::path& path, Weights weights) {
  expect_outputs(model);
  model.files.check_unchanged();
  if (weights == Weights::automatic && !model.files.external.empty()) weights = Weights::beside;
  if (weights != Weights::beside) {
    const Encoded whole = encode_onnx(model).message;
    if (weights == Weights::inside) check_size(whole);
    if (whole.size() <= kMaxMessageBytes) return write_file(path, whole, model.files);
  }
  const fs::path data = path.native() + ".data";
  if (is_anothers(data, model.files, path)) {
    throw InputError(fmt::format("{}: cannot write it: it holds the weights of {}", data.string(),
                                 model.files.model->path().string()));
  }
  std::error_code ignored;
  if (!fs::exists(path, ignored) || !fs::exists(data, ignored))
    return write_pair(model, path, data);

  // Two files cannot be replaced in one step. So the model first moves to weights under a spare
  // name, which frees the usual one; at every moment it names weights that are its own.
  const std::string stem = path.filename().native() + ".yoke-spare-";
  const fs::path folder = fs::absolute(path).parent_path();
  const fs::path spare =
      folder / fmt::format("{}{:0{}x}", stem, std::random_device()(), kSpareDigits);
  write_pair(model, path, spare);
  // Those of saves that were killed, or ran out of room.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& file = entry.path();
    if (file == spare || !is_spare(file.filename().native(), stem)) continue;
    if (!is_anothers(file, model.files, path)) fs::remove(file, ignored);
  }
  write_pair(model, path, data);
  fs::remove(spare, ignored);
}

std::vector<std::byte> serialize_onnx(const Model::State& model) {
  expect_outputs(model);
  model.files.check_unchanged();
  const Encoded message = encode_onnx(model).message;
  check_size(message);
  std::vector<std::byte> bytes;
  bytes.reserve(message.size());
  message.write([&](std::string_view piece) {
    const auto added = std::as_bytes(std::span(piece));
    bytes.insert(bytes.end(), added.begin(), added.end());
  });
  model.files.check_unchanged();
  return bytes;
}

}  // namespace yoke
