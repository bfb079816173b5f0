// Decodes JPEG with libjpeg-turbo, as Pillow and OpenCV do, and PNG with stb_image.
#include "formats/image_decoders.hpp"

#include <fmt/core.h>
#include <stb_image.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <yoke/error.hpp>
// The first of these needs <cstdio>, and the second the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace yoke {
namespace {

// A few bytes can claim any size.
void check_size(int64_t width, int64_t height) {
  constexpr int64_t kMostMegapixels = 250;
  if (width * height <= kMostMegapixels * 1'000'000) return;
  throw InputError(fmt::format("{} by {} pixels are over the limit of {} megapixels", width, height,
                               kMostMegapixels));
}

[[noreturn]] void cannot_decode(std::string_view why) {
  throw InputError(fmt::format("cannot decode it: {}", why));
}

// libjpeg's state, with its failures as exceptions.
class Jpeg {
 public:
  Jpeg() {
    info.client_data = this;
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = give_up;
    errors_.emit_message = hear;
    call([&] {
      jpeg_create_decompress(&info);
      jpeg_set_marker_processor(&info, JPEG_APP0 + 1, note_exif);
    });
    progress_.progress_monitor = count_scans;
    info.progress = &progress_;
  }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() { jpeg_destroy_decompress(&info); }

  // A failure jumps out of `calls`, so it may hold nothing with a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(escape_) == 0) return calls();
    if (has_run_out_) cannot_decode("it is cut short");
    if (has_too_many_scans()) cannot_decode(fmt::format("it has over {} scans", kMostScans));
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message.data());
    cannot_decode(message.data());
  }

  jpeg_decompress_struct info{};
  std::span<const uint8_t> exif;

 private:
  static constexpr int kMostScans = 100;  // each is a pass over all pixels; encoders write about 10

  static Jpeg& owner(j_common_ptr common) { return *static_cast<Jpeg*>(common->client_data); }

  [[noreturn]] static void give_up(j_common_ptr common) { std::longjmp(owner(common).escape_, 1); }

  // After these warnings, libjpeg would make up pixels. Cameras and editors cause the others.
  static void hear(j_common_ptr common, int /*level*/) {
    Jpeg& self = owner(common);
    const int code = common->err->msg_code;
    self.has_run_out_ = self.has_run_out_ || code == JWRN_JPEG_EOF;
    // A lone Huffman scan tells for itself if it lacks more than the closing marker.
    const bool is_plain = self.info.progressive_mode == 0 && self.info.arith_code == 0 &&
                          self.info.comps_in_scan == self.info.num_components;
    if ((self.has_run_out_ && !is_plain) || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      give_up(common);
    }
  }

  // Skips a segment, which opens with its own length. The source holds all the rest of the file.
  static boolean note_exif(j_decompress_ptr info) {
    constexpr std::array<uint8_t, 6> kOpening{'E', 'x', 'i', 'f', 0, 0};
    Jpeg& self = *static_cast<Jpeg*>(info->client_data);
    const std::span rest(info->src->next_input_byte, info->src->bytes_in_buffer);
    const size_t length = rest.size() < 2 ? 2 : std::max(rest[0] << 8 | rest[1], 2);
    if (self.exif.empty() && length >= 2 + kOpening.size() && length <= rest.size() &&
        std::ranges::equal(rest.subspan(2, kOpening.size()), kOpening)) {
      self.exif = rest.subspan(2, length - 2);
    }
    info->src->skip_input_data(info, static_cast<int64_t>(length));
    return TRUE;
  }

  bool has_too_many_scans() const { return info.input_scan_number > kMostScans; }

  static void count_scans(j_common_ptr common) {
    if (owner(common).has_too_many_scans()) give_up(common);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  bool has_run_out_ = false;
};

// An unfinished download or copy may end in zeros, which would decode as pixels. One after 0xff is
// a part of that byte's spelling.
std::span<const uint8_t> without_padding(std::span<const uint8_t> bytes) {
  size_t size = bytes.size();
  while (size > 1 && bytes[size - 1] == 0 && bytes[size - 2] != 0xff) --size;
  return bytes.first(size);
}

// The inks are stored inverted, as Photoshop writes them.
Tensor from_cmyk(const Tensor& inks, int channels) {
  Tensor image =
      Tensor::uninitialized(DataType::uint8, {inks.shape()[0], inks.shape()[1], channels});
  const auto* ink = static_cast<const uint8_t*>(inks.data());
  auto* pixel = static_cast<uint8_t*>(image.data());
  for (const uint8_t* end = ink + inks.size(); ink != end; ink += 4, pixel += channels) {
    std::array<uint8_t, 4> rgba{0, 0, 0, 255};
    for (size_t i = 0; i < 3; ++i) rgba[i] = (ink[i] * ink[3] + 127) / 255;
    if (channels == 1) rgba[0] = (299 * rgba[0] + 587 * rgba[1] + 114 * rgba[2] + 500) / 1000;
    std::copy_n(rgba.begin(), channels, pixel);
  }
  return image;
}

}  // namespace

Photo decode_jpeg(std::span<const uint8_t> bytes, int channels, std::optional<int64_t> least_side) {
  bytes = without_padding(bytes);
  Jpeg jpeg;
  jpeg_decompress_struct& info = jpeg.info;
  jpeg.call([&] {
    jpeg_mem_src(&info, bytes.data(), bytes.size());
    jpeg_read_header(&info, TRUE);
  });
  check_size(info.image_width, info.image_height);
  const int64_t side = std::min(info.image_width, info.image_height);
  while (least_side && info.scale_denom < 8 && side / 2 / info.scale_denom >= *least_side)
    info.scale_denom *= 2;
  const bool is_cmyk = info.out_color_space == JCS_CMYK;
  if (!is_cmyk)
    info.out_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
  jpeg.call([&] { jpeg_start_decompress(&info); });

  Tensor image = Tensor::uninitialized(
      DataType::uint8, {info.output_height, info.output_width, info.output_components});
  auto* pixels = static_cast<uint8_t*>(image.data());
  jpeg.call([&] {
    while (info.output_scanline < info.output_height) {
      uint8_t* row =
          pixels + size_t{info.output_scanline} * info.output_width * info.output_components;
      jpeg_read_scanlines(&info, &row, 1);
    }
  });
  return {is_cmyk ? from_cmyk(image, channels) : image, jpeg.exif};
}

Tensor decode_png(std::span<const uint8_t> bytes, int channels) {
  const auto size = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  stbi_info_from_memory(bytes.data(), size, &width, &height, &stored_channels);
  check_size(width, height);
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(bytes.data(), size, &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!pixels) cannot_decode("it is cut short or damaged");
  Tensor image = Tensor::uninitialized(DataType::uint8, {height, width, channels});
  std::memcpy(image.data(), pixels.get(), image.size());
  return image;
}

}  // namespace yoke
