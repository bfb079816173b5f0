// Frames, reorders and narrows the lines of a convolution's input.
#include "framing.hpp"

#include <cstring>

#include "words.hpp"

namespace yoke::cpu {
namespace {

// The size of an axis with as much padding as its windows touch.
int64_t framed_size(const sdk::WindowAxis& axis) {
  const int64_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
  return std::max(reach, axis.before + axis.input);
}

void fill(float* words, int64_t count, uint8_t byte) {
  if (count > 0) std::memset(words, byte, count * sizeof(float));
}

}  // namespace

Framing::Framing(const Window& given, const sdk::WindowAxis& planes, Source source, Format format)
    : window(given),
      z(planes),
      from(source),
      to(format),
      depth(framed_size(planes)),
      height(framed_size(given.y)),
      width(framed_size(given.x)),
      pixel_words(divide_up(given.channels, per_word(format))) {}

bool Framing::is_needed() const {
  return from.planar || from.format != to || window.channels % per_word(to) != 0 ||
         depth > z.input || height > window.y.input || width > window.x.input;
}

Lines Framing::lines() const {
  const Window& w = window;
  const int64_t elements = w.x.input * w.channels, each = per_word(from.format);
  return {.images = w.images * depth,
          .y = {.input = w.y.input, .output = height, .before = w.y.before},
          .in_floats = from.planar || elements % each != 0 ? 0 : elements / each,
          .out_floats = width * pixel_words,
          .cycles = divide_up(width * (from.planar ? w.channels : pixel_words), 4)};
}

void Framing::copy(const Cpu& cpu, const void* in, uint8_t zero, float* framed, Range lines) const {
  const Window& w = window;
  const int64_t line_words = width * pixel_words, pixels = z.input * w.y.input * w.x.input;
  const int64_t left = w.x.before * pixel_words, middle = w.x.input * pixel_words;
  const bool skips_lines = w.y.kernel == 1 && w.y.stride > 1;
  for (int64_t line = lines.begin, count = 0; line < lines.end; line += count) {
    float* out = framed + line * line_words;
    const int64_t y = line % height - w.y.before, plane = line / height % depth - z.before;
    count = 1;
    if (skips_lines && line % height % w.y.stride != 0) continue;
    if (y < 0 || y >= w.y.input || plane < 0 || plane >= z.input) {
      fill(out, line_words, zero);
      continue;
    }
    // Lines with nothing between them are copied as one.
    if (middle == line_words && !skips_lines) count = std::min(w.y.input - y, lines.end - line);
    const int64_t pixel = (plane * w.y.input + y) * w.x.input;
    const int64_t first =
        line / height / depth * pixels * w.channels + pixel * (from.planar ? 1 : w.channels);
    const std::byte* source = static_cast<const std::byte*>(in) + first * size_of(from.format);
    fill(out, left, zero);
    if (from.planar) {
      gather_pixels(cpu, source, count * w.x.input, zero, out + left);
    } else {
      copy_pixels(cpu, source, count * w.x.input, zero, out + left);
    }
    fill(out + left + middle, line_words - left - middle, zero);
  }
}

void Framing::copy_pixels(const Cpu& cpu, const std::byte* in, int64_t count, uint8_t zero,
                          float* out) const {
  const int64_t channels = window.channels, padded = pixel_words * per_word(to);
  if (padded == channels) {
    if (from.format == to) return cpu.simd.copy({1, count * pixel_words, out, 0, {{in}}});
    return cpu.simd.encode({1, count * channels, out, 0, {{in}}}, {to});
  }
  fill(out, count * pixel_words, zero);
  if (from.format != to) {
    return cpu.simd.encode({count, channels, out, padded, {{in, channels}}}, {to});
  }
  const int64_t bytes = channels * size_of(to);
  for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * pixel_words, in + i * bytes, bytes);
}

// Planes of elements become planes of words, a block at a time, and those are transposed.
void Framing::gather_pixels(const Cpu& cpu, const std::byte* in, int64_t count, uint8_t zero,
                            float* out) const {
  constexpr int64_t kPixels = 256, kWords = 16;
  const int64_t channels = window.channels, plane = z.input * window.y.input * window.x.input;
  if (to == Format::f32) return cpu.simd.copy({count, channels, out, channels, {{in, 1, plane}}});
  const int64_t each = per_word(to);
  uint16_t halves[2 * kPixels];
  uint32_t words[kWords * kPixels];
  for (int64_t first = 0; first < count; first += kPixels) {
    const int64_t pixels = std::min(kPixels, count - first);
    for (int64_t word = 0; word < pixel_words; ++word) {
      const int64_t parts = std::min(each, channels - word * each), held = word % kWords;
      Strided source{in + (word * each * plane + first) * size_of(from.format), plane};
      if (from.format != to) {
        cpu.simd.encode({parts, pixels, halves, kPixels, {source}}, {to});
        source = {halves, kPixels};
      }
      interleave(each, source, parts, pixels, zero, words + held * kPixels);
      if (held + 1 < kWords && word + 1 < pixel_words) continue;
      float* corner = out + first * pixel_words + word - held;
      cpu.simd.copy(pixel_words == 1
                        ? Block{1, pixels, corner, 0, {{words}}}
                        : Block{pixels, held + 1, corner, pixel_words, {{words, 1, kPixels}}});
    }
  }
}

}  // namespace yoke::cpu
