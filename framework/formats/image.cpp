// Decodes JPEG and PNG files with stb_image, and turns them upright with libexif.
#include <fmt/core.h>
#include <libexif/exif-data.h>
#include <stb_image.h>

#include <climits>
#include <cstring>
#include <fstream>
#include <yoke/error.hpp>
#include <yoke/image.hpp>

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

// A few bytes can claim any size, and the decoder fills in what a JPEG lacks.
void check_size(const std::filesystem::path& path, std::span<const uint8_t> bytes) {
  constexpr int64_t kMostMegapixels = 250;
  int width = 0;
  int height = 0;
  int channels = 0;
  stbi_info_from_memory(bytes.data(), static_cast<int>(bytes.size()), &width, &height, &channels);
  if (int64_t{width} * height > kMostMegapixels * 1'000'000) {
    fail(path, fmt::format("{} by {} pixels are over the limit of {} megapixels", width, height,
                           kMostMegapixels));
  }
}

// From 1, for upright, to 8.
int exif_orientation(std::span<const uint8_t> jpeg) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(jpeg.data(), jpeg.size()), exif_data_unref);
  if (!exif) return 1;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Tensor upright(const uint8_t* stored, int64_t height, int64_t width, int64_t channels,
               int orientation) {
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

}  // namespace

Tensor load_image(const std::filesystem::path& path, int channels) {
  if (channels != 1 && channels != 3 && channels != 4)
    fail(path, fmt::format("an image is read with 1, 3 or 4 channels, not {}", channels));
  const std::string file = read_file(path);
  const bool is_jpeg = file.starts_with("\xff\xd8\xff");
  if (!is_jpeg && !file.starts_with("\x89PNG")) fail(path, "not a JPEG or PNG file");
  const std::span bytes(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  check_size(path, bytes);
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(bytes.data(), static_cast<int>(bytes.size()), &width, &height,
                            &stored_channels, channels),
      stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail(path, fmt::format("cannot decode it: {}", reason != nullptr ? reason : "it is damaged"));
  }
  return upright(pixels.get(), height, width, channels, is_jpeg ? exif_orientation(bytes) : 1);
}

}  // namespace yoke
