// Copies matrices into panels.
#include "packing.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <memory>
#include <numeric>

#include "filter_points.hpp"
#include "words.hpp"

namespace yoke::cpu {
namespace {

// The panel that holds a column.
struct Panel {
  int64_t begin, width;

  Panel(const Variant& simd, int64_t column, int64_t all_columns)
      : begin(column / simd.panel * simd.panel),
        width(std::min(simd.panel, round_up(all_columns, simd.lanes) - begin)) {}
  int64_t end() const { return begin + width; }
};

// Calls body(panel, part) for each panel's part of the columns.
template <class Body>
void for_panels(const Variant& simd, Range columns, int64_t all_columns, Body body) {
  for (int64_t column = columns.begin; column < columns.end;) {
    const Panel panel(simd, column, all_columns);
    const Range part{column, std::min(columns.end, panel.end())};
    body(panel, part);
    column = part.end;
  }
}

// Packs the part (rows, columns) of a matrix, whose corner is at `from`. Its row r becomes row
// rows.begin + r * spread of the result.
void pack_part(const Variant& simd, Strided from, Range rows, int64_t spread, Range columns,
               int64_t depth, int64_t all_columns, float* to) {
  static constexpr float kZero = 0;
  for_panels(simd, columns, all_columns, [&](Panel panel, Range part) {
    const int64_t count = part.size(), stride = spread * panel.width;
    float* corner =
        to + panel.begin * depth + rows.begin * panel.width + (part.begin - panel.begin);
    simd.copy({rows.size(), count, corner, stride, {from}});
    from.data = static_cast<const float*>(from.data) + count * from.step;
    if (part.end == all_columns && part.end < panel.end()) {
      simd.copy({rows.size(), panel.end() - part.end, corner + count, stride, {{&kZero, 0, 0}}});
    }
  });
}

void transform_taps(const Variant& simd, const Packing& p, const Scheme& scheme, Range columns,
                    float* to) {
  for_panels(simd, columns, p.columns, [&](Panel panel, Range part) {
    float* corner = to + panel.begin * p.packed_depth() + (part.begin - panel.begin);
    to_points(simd, scheme, p.depth / p.taps, panel.width, part.size(), corner);
  });
}

// Squeezes the part (rows, columns) of a matrix, whose corner is at `from`.
void squeeze_part(const Variant& simd, const Packing& p, const float* from, int64_t stride,
                  Range rows, Range columns, float* to) {
  for_panels(simd, columns, p.columns, [&](Panel panel, Range part) {
    const int64_t at = panel.begin * p.packed_depth() + rows.begin / Planes::kAll * panel.width +
                       (part.begin - panel.begin);
    simd.squeeze(from + (part.begin - columns.begin), stride, rows.size() / Planes::kAll,
                 part.size(), to, p.planes(simd), at, panel.width);
  });
}

// The same for whole columns, each of which is a line at `from`.
void squeeze_columns(const Variant& simd, const Packing& p, const float* from, Range columns,
                     float* to) {
  constexpr int64_t kDepth = 256;
  float turned[kDepth * kLineFloats];
  for (int64_t c = columns.begin; c < columns.end;
       c += kLineFloats, from += kLineFloats * p.depth) {
    const Range part{c, std::min(c + kLineFloats, columns.end)};
    for (int64_t k = 0; k < p.depth; k += kDepth) {
      const Range rows{k, std::min(k + kDepth, p.depth)};
      simd.copy({rows.size(), part.size(), turned, kLineFloats, {{from + k, 1, p.depth}}});
      squeeze_part(simd, p, turned, kLineFloats, rows, part, to);
    }
  }
}

// A piece is some whole lines of one group's source: its rows, or its columns if it is transposed.
struct Cut {
  int64_t lines, line_floats, lines_per_piece, pieces_per_group;

  explicit Cut(const Packing& p)
      : lines(p.transposed ? p.columns : p.depth), line_floats(p.transposed ? p.depth : p.columns) {
    constexpr int64_t kPieceFloats = 32 << 10;
    constexpr int64_t kRowsToRepaySums = 128;
    int64_t unit = kLineFloats;
    if (!p.transposed && p.panels.block > 0) unit = p.panels.block;
    if (!p.transposed && p.panels.form == Form::int8) unit = kRowsToRepaySums;
    lines_per_piece = round_up(divide_up(kPieceFloats, std::max<int64_t>(line_floats, 1)), unit);
    pieces_per_group = line_floats == 0 ? 0 : divide_up(lines, lines_per_piece);
  }

  Range lines_of(int64_t piece) const {
    const int64_t begin = piece % pieces_per_group * lines_per_piece;
    return {begin, std::min(begin + lines_per_piece, lines)};
  }
};

// Turns one piece of a narrow matrix into words, which are then packed as floats are.
class Narrowing {
 public:
  Narrowing(const Variant& simd, const Packing& packing, Range lines, const void* from,
            const BlockParameters& blocks)
      : simd_(simd),
        p_(packing),
        lines_(lines),
        blocks_(blocks),
        each_(packing.panels.per_word()),
        size_(packing.panels.form == Form::bf16 ? 2 : 1),
        from_(static_cast<const std::byte*>(from)) {
    if (p_.panels.form != Form::bf16) return;
    const int64_t count = lines.size() * (p_.transposed ? p_.depth : p_.columns);
    halves_ = std::make_unique_for_overwrite<uint16_t[]>(count);
    simd.encode({1, count, halves_.get(), 0, {{from}}}, {Format::bf16});
    from_ = reinterpret_cast<const std::byte*>(halves_.get());
  }

  void pack_columns(float* to) const {
    const int64_t rows = p_.packed_depth(), block = p_.panels.block;
    std::vector<uint32_t> words(lines_.size() * rows);
    for (int64_t column = 0; column < lines_.size(); ++column) {
      const std::byte* line = from_ + column * p_.depth * size_;
      uint32_t* next = &words[column * rows];
      if (block == 0)
        size_ == 1 ? order_taps<uint8_t>(line, next) : order_taps<uint16_t>(line, next);
      if (p_.panels.form == Form::int8) {
        const auto* codes = reinterpret_cast<const int8_t*>(line);
        next[rows - 1] = std::accumulate(codes, codes + p_.depth, 0);
      }
      for (int64_t k = 0, index = 0; block > 0 && k < p_.depth; k += block, ++index) {
        lead_block(index, column, next, 1);
        next += p_.panels.leading_rows();
        const int64_t count = std::min(block, p_.depth - k) / each_;
        gather(each_, line + k, count, next);
        next += count;
      }
    }
    pack_part(simd_, {words.data(), 1, rows}, {0, rows}, 1, lines_, rows, p_.columns, to);
  }

  void pack_rows(float* to) const {
    const int64_t columns = p_.columns, block = p_.panels.block;
    const auto row_of = [&](int64_t k) {
      return block > 0 ? p_.panels.rows(k) : divide_up(k, each_);
    };
    const Range rows{row_of(lines_.begin), row_of(lines_.end)};
    const auto words = std::make_unique_for_overwrite<uint32_t[]>(rows.size() * columns);
    uint32_t* next = words.get();
    for (int64_t k = 0; k < lines_.size(); k += each_, next += columns) {
      if (block > 0 && k % block == 0) {
        for (int64_t c = 0; c < columns; ++c) lead_block(k / block, c, next + c, columns);
        next += p_.panels.leading_rows() * columns;
      }
      interleave(each_, {from_ + k * columns * size_, columns}, std::min(each_, lines_.size() - k),
                 columns, 0, next);
    }
    pack_part(simd_, {words.get(), columns, 1}, rows, 1, {0, columns}, p_.packed_depth(), columns,
              to);
    if (p_.panels.form == Form::int8) add_sums(to);
  }

 private:
  // From [channel, tap] to [tap, channel].
  template <class T>
  void order_taps(const std::byte* line, uint32_t* words) const {
    if (p_.taps == 1) return void(std::memcpy(words, line, p_.depth * sizeof(T)));
    const int64_t taps = p_.taps, channels = p_.depth / taps, stride = divide_up(channels, each_);
    for (int64_t tap = 0; tap < taps; ++tap) {
      auto* row = reinterpret_cast<std::byte*>(words + tap * stride);
      for (int64_t c = 0; c < channels; ++c) {
        std::memcpy(row + c * sizeof(T), line + (c * taps + tap) * sizeof(T), sizeof(T));
      }
    }
  }

  void lead_block(int64_t index, int64_t column, uint32_t* words, int64_t stride) const {
    const auto place = [&](const Strided& s) { return index * s.stride + column * s.step; };
    const float scale = static_cast<const float*>(blocks_.scales.data)[place(blocks_.scales)];
    words[0] = std::bit_cast<uint32_t>(scale);
    if (!p_.panels.has_offsets) return;
    const int8_t zero = static_cast<const int8_t*>(blocks_.zeros.data)[place(blocks_.zeros)];
    words[stride] = std::bit_cast<uint32_t>(-scale * static_cast<float>(zero));
  }

  // Other pieces may be adding theirs meanwhile.
  void add_sums(float* to) const {
    const int64_t columns = p_.columns, rows = p_.packed_depth();
    std::vector<int32_t> sums(columns);
    const auto* codes = reinterpret_cast<const int8_t*>(from_);
    for (int64_t k = 0; k < lines_.size(); ++k, codes += columns) {
      std::transform(codes, codes + columns, sums.begin(), sums.begin(), std::plus());
    }
    for_panels(simd_, {0, columns}, columns, [&](Panel panel, Range part) {
      auto* total = reinterpret_cast<int32_t*>(to + panel.begin * rows + (rows - 1) * panel.width);
      for (int64_t column = part.begin; column < part.end; ++column) {
        std::atomic_ref(total[column - panel.begin]) += sums[column];
      }
    });
  }

  const Variant& simd_;
  const Packing& p_;
  Range lines_;
  const BlockParameters& blocks_;
  int64_t each_, size_;  // numbers in a word, and the bytes of one in `from_`
  const std::byte* from_;
  std::unique_ptr<uint16_t[]> halves_;
};

}  // namespace

void pack(const Variant& simd, Strided from, int64_t depth, int64_t columns, float* to) {
  pack_part(simd, from, {0, depth}, 1, {0, columns}, depth, columns, to);
}

int64_t Packing::pieces() const { return groups * Cut(*this).pieces_per_group; }

Range Packing::source_of(int64_t piece) const {
  const Cut cut(*this);
  const Range lines = cut.lines_of(piece);
  const int64_t group = piece / cut.pieces_per_group * depth * columns;
  return {group + lines.begin * cut.line_floats, group + lines.end * cut.line_floats};
}

void Packing::pack(const Variant& simd, int64_t piece, const void* from, float* to,
                   const BlockParameters& blocks) const {
  const Cut cut(*this);
  const Range lines = cut.lines_of(piece);
  to += piece / cut.pieces_per_group * group_floats(simd);
  if (panels.form == Form::squeezed) {
    const auto* floats = static_cast<const float*>(from);
    transposed ? squeeze_columns(simd, *this, floats, lines, to)
               : squeeze_part(simd, *this, floats, columns, lines, {0, columns}, to);
  } else if (panels.form != Form::f32) {
    const Narrowing narrowing(simd, *this, lines, from, blocks);
    transposed ? narrowing.pack_columns(to) : narrowing.pack_rows(to);
  } else if (!transposed) {
    pack_part(simd, {from, columns, 1}, lines, 1, {0, columns}, packed_depth(), columns, to);
  } else if (taps == 1) {
    pack_part(simd, {from, 1, depth}, {0, depth}, 1, lines, packed_depth(), columns, to);
  } else {
    // The taps lie far apart, so the processor foresees none of these writes.
    constexpr int64_t kAhead = 4;
    const Panel panel(simd, lines.begin, columns);
    const float* corner = to + panel.begin * packed_depth() + (lines.begin - panel.begin);
    for (int64_t c = 0, channels = depth / taps; c < channels; ++c) {
      for (int64_t row = c + kAhead; row < depth; row += channels)
        __builtin_prefetch(corner + row * panel.width, 1);
      pack_part(simd, {static_cast<const float*>(from) + c * taps, 1, depth}, {c, c + taps},
                channels, lines, packed_depth(), columns, to);
    }
  }
  if (winograd) transform_taps(simd, *this, *winograd, lines, to);
}

}  // namespace yoke::cpu
