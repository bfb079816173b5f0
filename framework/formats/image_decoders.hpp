// Turns the bytes of a JPEG or PNG file into pixels, as they are stored.
#pragma once

#include <optional>
#include <span>
#include <yoke/tensor.hpp>

namespace yoke {

struct Photo {
  Tensor pixels;
  std::span<const uint8_t> exif;  // within the file's bytes; empty if it has none
};

// Both give uint8[height,width,channels], for 1, 3 or 4 channels, and throw InputError.
// With `least_side`, the picture is halved up to three times while no side falls below it.
Photo decode_jpeg(std::span<const uint8_t> bytes, int channels, std::optional<int64_t> least_side);
Tensor decode_png(std::span<const uint8_t> bytes, int channels);

}  // namespace yoke
