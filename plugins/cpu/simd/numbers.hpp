// The ways in which real numbers are stored, in tensors and in the panels of a product.
#pragma once

#include <cstdint>

namespace yoke::cpu {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

inline constexpr int64_t kPageFloats = 1024;

// Products move words of four bytes, typed as float, whatever these hold.
enum class Format : uint8_t { f32, bf16, u8 };

constexpr int64_t per_word(Format format) { return 1 << static_cast<int>(format); }
constexpr int64_t size_of(Format format) { return 4 >> static_cast<int>(format); }

// A code of Format::u8 stands for (code - zero) * scale.
struct Coding {
  Format format = Format::f32;
  float scale = 1, zero = 0;

  bool is_plain() const { return format == Format::f32; }
  bool operator==(const Coding&) const = default;
};

// What a word of a product's right factor holds.
enum class Form : uint8_t {
  f32,
  squeezed,  // a float, and a seventh of another: see squeezed.hpp
  bf16,      // two, to meet two of the left factor
  int8,      // four signed codes, to meet four unsigned ones
  bytes,     // four signed codes, which become real numbers to meet float32
  nibbles,   // likewise eight
};
inline constexpr int kForms = 6;

// A matrix of Form::squeezed has a plane for each remainder of a row's number by eight, so that one
// panel is read as seven streams, which run on into the next panel. Each plane is in panels as a
// matrix of floats is. A byte for each vector of a plane, its base, follows the last plane.
struct Planes {
  static constexpr int kAll = 8, kRead = 7;
  static constexpr int64_t kLead = 192;  // how many floats ahead each is prefetched

  int64_t stride = 0;  // in floats

  // Streams are slower if they cross pages together, so the planes start a seventh of a page apart.
  static constexpr Planes of(int64_t depth, int64_t columns, int64_t lanes) {
    constexpr int64_t kApart = 144;
    return {round_up(depth / kAll * round_up(columns, lanes) - kApart, kPageFloats) + kApart};
  }
  constexpr int64_t bases() const { return kAll * stride; }
  // A reader looks at the bases of what it prefetches, so they go on past the matrix.
  constexpr int64_t floats(int64_t lanes) const {
    return bases() + round_up(divide_up(stride + kLead, 4 * lanes), lanes);
  }
};

// The rows of words in a panel. After those of Form::int8 comes one with the sum of each column.
// Bytes and nibbles come in blocks, each led by a row of scales and perhaps one of offsets: a code
// stands for code * scale + offset.
struct Panels {
  Form form = Form::f32;
  int64_t block = 0;  // how much of the depth each covers
  bool has_offsets = false;
  int64_t gap = 0;  // unused rows after a panel of floats

  constexpr Format left() const {
    return form == Form::bf16 ? Format::bf16 : form == Form::int8 ? Format::u8 : Format::f32;
  }
  constexpr int64_t per_word() const {
    return form == Form::nibbles ? 8 : form == Form::bytes ? 4 : cpu::per_word(left());
  }
  constexpr int64_t leading_rows() const { return has_offsets ? 2 : 1; }
  // For a left factor that is so many words deep.
  constexpr int64_t rows(int64_t depth) const {
    if (form == Form::squeezed) return depth / Planes::kAll;  // in each plane
    if (block > 0) return depth / per_word() + divide_up(depth, block) * leading_rows();
    return form == Form::int8 ? depth + 1 : depth + gap;
  }

  bool operator==(const Panels&) const = default;
};

}  // namespace yoke::cpu
