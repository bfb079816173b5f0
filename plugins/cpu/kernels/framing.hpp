// Copies images into the form in which a product can read their windows where they lie:
// channels-last, framed by their padding, in the product's format, and with whole words for a
// pixel.
#pragma once

#include "cpu.hpp"
#include "lines.hpp"

namespace yoke::cpu {

// How a convolution's input is stored.
struct Source {
  bool planar = false;  // as [image, channel, y, x]
  Format format = Format::f32;
};

struct Framing {
  Window window;
  sdk::WindowAxis z;
  Source from;
  Format to;  // the source's, or else bfloat16 for float32
  int64_t depth, height, width, pixel_words;

  Framing(const Window& given, const sdk::WindowAxis& planes, Source source, Format format);

  // Whether the copy differs from the source.
  bool is_needed() const;
  Lines lines() const;
  // `zero` is the byte that fills the frame.
  void copy(const Cpu& cpu, const void* in, uint8_t zero, float* framed, Range lines) const;

 private:
  void copy_pixels(const Cpu& cpu, const std::byte* in, int64_t count, uint8_t zero,
                   float* out) const;
  void gather_pixels(const Cpu& cpu, const std::byte* in, int64_t count, uint8_t zero,
                     float* out) const;
};

}  // namespace yoke::cpu
