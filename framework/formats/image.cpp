// Reads JPEG and PNG files, turns them upright with libexif, and fits them to an input.
#include <fmt/core.h>
#include <libexif/exif-data.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <fstream>
#include <yoke/error.hpp>
#include <yoke/image.hpp>
#include <yoke/image_input.hpp>

#include "formats/image_decoders.hpp"

namespace yoke {
namespace {

[[noreturn]] void fail(const std::filesystem::path& path, std::string_view why) {
  throw InputError(fmt::format("{}: {}", path.string(), why));
}

std::string read_file(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) fail(path, "cannot read it: " + error.message());
  if (size > INT_MAX) fail(path, "it is over the limit of 2 GiB for an image");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    fail(path, "cannot read it");
  return bytes;
}

// From 1, for upright, to 8.
int exif_orientation(std::span<const uint8_t> segment) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(segment.data(), segment.size()), exif_data_unref);
  if (!exif) return 1;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Tensor upright(const Tensor& decoded, int orientation) {
  if (orientation == 1) return decoded;
  const auto* stored = static_cast<const uint8_t*>(decoded.data());
  const int64_t height = decoded.shape()[0];
  const int64_t width = decoded.shape()[1];
  const int64_t channels = decoded.shape()[2];
  const bool swaps = orientation >= 5;
  const bool flips_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const Sizes shape{swaps ? width : height, swaps ? height : width, channels};
  Tensor image = Tensor::uninitialized(DataType::uint8, shape);
  auto* pixel = static_cast<uint8_t*>(image.data());
  for (int64_t y = 0; y < shape[0]; ++y) {
    for (int64_t x = 0; x < shape[1]; ++x, pixel += channels) {
      int64_t row = swaps ? x : y;
      int64_t column = swaps ? y : x;
      if (flips_rows) row = height - 1 - row;
      if (flips_columns) column = width - 1 - column;
      std::memcpy(pixel, stored + (row * width + column) * channels, channels);
    }
  }
  return image;
}

Tensor read_image(const std::filesystem::path& path, int channels,
                  std::optional<int64_t> least_side) {
  if (channels != 1 && channels != 3 && channels != 4)
    fail(path, fmt::format("an image is read with 1, 3 or 4 channels, not {}", channels));
  const std::string file = read_file(path);
  const std::span bytes(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  try {
    if (file.starts_with("\x89PNG")) return decode_png(bytes, channels);
    if (file.starts_with("\xff\xd8\xff")) {
      const Photo photo = decode_jpeg(bytes, channels, least_side);
      return upright(photo.pixels, exif_orientation(photo.exif));
    }
  } catch (const InputError& error) {
    fail(path, error.what());
  }
  fail(path, "not a JPEG or PNG file");
}

std::optional<int64_t> fixed_size(const Shape& shape, size_t axis) {
  if (axis >= shape.rank().value_or(0)) return {};
  const auto* size = std::get_if<int64_t>(&(*shape)[axis]);
  return size != nullptr ? std::optional(*size) : std::nullopt;
}

// The model's longer side, if preprocessing has freed the input's height and width.
std::optional<int64_t> resized_side(const ValueInfo& input) {
  int64_t side = 1;
  for (const char letter : {'H', 'W'}) {
    const auto own = fixed_size(input.original_shape, input.original_layout.find(letter));
    if (!own || fixed_size(input.shape, input.layout.find(letter))) return {};
    side = std::max(side, *own);
  }
  return side;
}

}  // namespace

Tensor load_image(const std::filesystem::path& path, int channels) {
  return read_image(path, channels, {});
}

ImageInput::ImageInput(const ValueInfo& input) : least_side_(resized_side(input)) {
  const size_t rank = input.shape.rank().value_or(0);
  const int64_t channels = fixed_size(input.shape, rank - 1).value_or(channels_);
  if (input.type != DataType::uint8 || (rank != 3 && rank != 4) || channels > 4 ||
      (!input.layout.empty() && !input.layout.ends_with("HWC"))) {
    throw InputError(fmt::format(
        "an image is uint8 with its channels last, but input \"{0}\" is {1}. Add --preprocess "
        "'{0}={{type: uint8, layout: NHWC, resize: linear}}' with the model's mean and scale.",
        input.name, to_string(input)));
  }
  channels_ = static_cast<int>(channels);
  has_batch_ = rank == 4;
}

Tensor ImageInput::load(const std::filesystem::path& path) const {
  return batched(read_image(path, channels_, {}));
}

Tensor ImageInput::load_reduced(const std::filesystem::path& path) const {
  return batched(read_image(path, channels_, least_side_));
}

Tensor ImageInput::batched(const Tensor& image) const {
  Sizes shape = image.shape();
  if (has_batch_) shape.insert(shape.begin(), 1);
  return image.reshape(shape);
}

}  // namespace yoke
