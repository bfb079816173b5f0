// The single-threaded vector routines, as a table with one instance for each instruction set.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <yoke_sdk/geometry.hpp>

#include "numbers.hpp"

namespace yoke::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline constexpr int64_t kLineFloats = 16;  // in a cache line

// Begins to bring floats into this core's cache, and with kToWrite to take them from the others'.
// With kOnce they displace little there, and are dropped soon.
template <bool kToWrite = false, bool kOnce = false>
void prefetch(const float* data, int64_t count) {
  for (int64_t i = 0; i < count; i += kLineFloats) {
    __builtin_prefetch(data + i, kToWrite, kOnce ? 0 : 2);
    asm volatile("");  // GCC drops a loop that only prefetches
  }
}

struct Range {
  int64_t begin = 0, end = 0;
  constexpr int64_t size() const { return end - begin; }
};

// Element (row, column) lies at data[row * stride + column * step].
struct Strided {
  const void* data = nullptr;
  int64_t stride = 0, step = 1;
};

// The attributes of an elementwise function, such as LeakyRelu's slope.
struct Parameters {
  float alpha = 0, beta = 0;
};

// A rectangle of elementwise work. `out` may be one of the inputs.
struct Block {
  int64_t rows = 0, columns = 0;
  void* out = nullptr;
  int64_t out_stride = 0;
  Strided in[3];
  Parameters parameters;
};

using Map = void (*)(const Block&);

struct Activation {
  float low = -kInfinity, high = kInfinity;
  Map map = nullptr;
  Parameters parameters;
};

// What becomes of a matrix of sums:
//   out = map(clamp(round(sum * scale + bias) + shift + residual))
// `scale`, `bias` and `shift` have one entry for each column. Any term may be null. Only the tile
// can follow a map by a narrow format.
struct Epilogue {
  void* out = nullptr;
  int64_t out_stride = 0;
  const float* scale = nullptr;
  const float* bias = nullptr;
  const void* residual = nullptr;
  int64_t residual_stride = 0;
  Activation activation;
  Coding out_coding, residual_coding;
  Coding rounding;  // if it has codes, `round` gives the nearest number that one stands for
  const float* shift = nullptr;  // only with rounding

  bool is_plain() const {
    return out_coding.is_plain() && residual_coding.is_plain() && rounding.is_plain();
  }

  // The same for the submatrix that starts at (row, column).
  Epilogue from(int64_t row, int64_t column) const {
    Epilogue moved = *this;
    moved.out =
        static_cast<std::byte*>(out) + (row * out_stride + column) * size_of(out_coding.format);
    if (scale != nullptr) moved.scale += column;
    if (bias != nullptr) moved.bias += column;
    if (shift != nullptr) moved.shift += column;
    if (residual != nullptr) {
      moved.residual = static_cast<const std::byte*>(residual) +
                       (row * residual_stride + column) * size_of(residual_coding.format);
    }
    return moved;
  }
};

// The left factor of a product, read in place. Its rows start on a grid (image, y, x), and each is
// made of runs of `length` words. A matrix has one line and one run; a convolution's rows are its
// windows.
struct Rows {
  static constexpr int64_t kOneRun[] = {0};

  const float* data = nullptr;
  int64_t length = 0;
  int64_t x_stride = 0, y_stride = 0, image_stride = 0;
  int64_t width = std::numeric_limits<int64_t>::max(), height = 1;
  std::span<const int64_t> runs = kOneRun;  // offsets from the start of a row

  int64_t depth() const { return length * static_cast<int64_t>(runs.size()); }
};

// For Form::int8, each sum is factor * the sum of (a - a_zero) (b - b_zeros[column]).
struct Offsets {
  int32_t a_zero = 0;
  float factor = 1;
  const int32_t* b_zeros = nullptr;  // optional
};

// epilogue(a b). The right factor is in panels: see kernels/packing.hpp.
struct Product {
  Rows a;
  const float* b = nullptr;
  int64_t rows = 0, columns = 0;
  Epilogue epilogue;
  // What to fetch from memory meanwhile. By default it is the next slice of b.
  std::span<const float> upcoming;
  Panels panels;
  Offsets offsets;
  bool is_read_by_columns = false;  // whether the threads will next share its result that way
  bool bypasses = false;            // whether a single row should read b around the caches
  const float* next = nullptr;      // what the thread will read after b, if that is known

  Planes planes(int64_t lanes) const { return Planes::of(a.depth(), columns, lanes); }
  int64_t b_words() const {
    return panels.rows(a.depth()) * columns * (panels.form == Form::squeezed ? Planes::kRead : 1);
  }
};

// A window that slides over images stored as [image, y, x, channel].
struct Window {
  int64_t images = 0, channels = 0;
  sdk::WindowAxis y, x;
};

struct Squares;  // see squares.hpp
struct Points;

// With max_of_bytes, each channel of the window is a word of four.
enum class Pooling { max, max_of_bytes, average, average_with_padding };
enum class Reduction { sum, mean, max, min };

// Rows of attention's scores, each with room for a whole number of vectors.
struct Scores {
  float* data = nullptr;
  int64_t rows = 0, columns = 0, stride = 0;
  float scale = 1;
  Strided mask;           // its step is 0 or 1
  float* sums = nullptr;  // one for each row
};

// One head's keys or values, which a few queries read once from memory, where they lie.
struct Streamed {
  const float* data = nullptr;
  int64_t rows = 0, depth = 0, stride = 0;
  bool bypasses = false;  // whether to read it around the caches
};

struct LayerNorm {
  int64_t columns = 0;
  const float* scale = nullptr;
  const float* bias = nullptr;  // optional
  float epsilon = 0;
  bool centres = true;  // whether the mean is subtracted
};

// (x - mean) * factor + bias, with an entry of each for each column.
struct ColumnNorm {
  int64_t columns = 0;
  const float* means = nullptr;
  const float* factors = nullptr;
  const float* bias = nullptr;
};

// One step of `count` LSTM units. Gates i, o, f and c follow each other in `gates`.
struct Cells {
  int64_t count = 0;
  const float* gates = nullptr;
  float* state = nullptr;
  float* hidden = nullptr;
};

struct NamedMap {
  std::string_view name;
  Map map;
};

// The least and the greatest of some floats and 0; NaN unless all are finite.
struct Extremes {
  float low = 0, high = 0;
};

// The tile, for one form of panels.
struct Multiplier {
  // Part of a product, in passes no deeper than `max_depth`. `columns` starts on a panel.
  void (*multiply)(const Product&, Range rows, Range columns, int64_t max_depth) = nullptr;
  // Does nothing but `count` rounds of multiply-adds, and returns how many operations that was.
  double (*spin)(int64_t count) = nullptr;
};

// `bf16` and `int8_dot` need an extension of the instruction set. Any may be missing.
struct NarrowVariant {
  Multiplier bf16, int8, int8_dot;
};

struct Variant {
  int64_t lanes;      // floats in a vector
  int64_t tile_rows;  // the register tile is tile_rows by panel floats
  int64_t panel;

  Multiplier f32, squeezed, bytes, nibbles;
  // Fills part of a panel of Form::squeezed, which is `width` wide, from `at` floats into the
  // planes. The rows at `from` are `stride` apart, and make so many groups of eight.
  void (*squeeze)(const float* from, int64_t stride, int64_t groups, int64_t columns, float* matrix,
                  Planes, int64_t at, int64_t width);
  // `lines` counts output lines through all images, and `channels` starts on a vector. The weights
  // are [turn, tap, channel], in panels. With several turns, each group of so many channels is
  // convolved densely: its sums move on by one channel, in a circle, after each turn but the last.
  // The residual must not be the result.
  void (*depthwise)(const Window&, int64_t turns, const float* in, const float* weights,
                    const Epilogue&, Range lines, Range channels);
  // Turns 9 rows of taps into 36 rows of points, in whole vectors. It can work in place. Meanwhile
  // it fetches the first half of the rows at `upcoming`, unless that is null.
  void (*winograd_filter)(const float* taps, int64_t tap_stride, float* points,
                          int64_t point_stride, int64_t count, const float* upcoming);
  // It may write up to a vector past the last channel. Returns the largest size of an input, or NaN
  // if one is.
  float (*winograd_input)(const Squares&, const float* in, Range band, Range channels,
                          const Points& to);
  void (*winograd_output)(const Squares&, const Points& sums, Range band, int64_t features,
                          const Epilogue&);
  void (*pool)(const Window&, Pooling, const float* in, float* out, Range lines);
  // Turns scores into softmax(scale * score + mask), less its division by the sums.
  void (*weigh)(const Scores&);
  // Attention's two products for a few queries. The rows of `sums` are padded to whole vectors.
  void (*score_keys)(const Streamed& keys, const float* queries, int64_t stride, const Scores&);
  void (*mix_values)(const Streamed& values, const Scores& weights, float* sums);
  void (*softmax)(const float* in, float* out, int64_t rows, int64_t columns);
  void (*log_softmax)(const float* in, float* out, int64_t rows, int64_t columns);
  void (*layer_norm)(const LayerNorm&, const float* in, float* out, int64_t rows);
  void (*column_moments)(const float* in, int64_t rows, int64_t columns, float* means,
                         float* variances);
  void (*column_norm)(const ColumnNorm&, const float* in, float* out, int64_t rows);
  // Reduces each row of `columns` floats to one float.
  void (*reduce_rows)(Reduction, const float* in, int64_t rows, int64_t columns, float* out);
  // Reduces `rows` rows that lie `stride` apart to one row.
  void (*reduce_columns)(Reduction, const float* in, int64_t rows, int64_t columns, int64_t stride,
                         float* out);
  void (*lstm_cells)(const Cells&);
  // Moves 4-byte elements, with any strides.
  Map copy;
  // From float32, to it, and there and back.
  using Convert = void (*)(const Block&, const Coding&);
  Convert encode, decode, round_to_codes;
  Extremes (*extremes)(const float* in, int64_t count);
  // Functions of float32, under the names of their operators. Their inputs' steps are 0 or 1.
  std::span<const NamedMap> maps;

  Map find(std::string_view name) const {
    for (const NamedMap& entry : maps) {
      if (entry.name == name) return entry.map;
    }
    return nullptr;
  }
};

// The build defines those that suit its architecture.
extern const Variant kAvx512, kAvx2, kNeon, kBaseline;
extern const NarrowVariant kNarrowAvx512, kNarrowAvx2, kNarrowNeon;

}  // namespace yoke::cpu
