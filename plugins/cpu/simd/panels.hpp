// The loops that feed the register tile from one core's caches.
#pragma once

#include <array>
#include <utility>

#include "tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// Codes in blocks are read by tiles of one row; more rows share the work of expanding them. Half a
// tile leaves enough registers to unsqueeze floats.
template <class Dot>
inline constexpr int kMostRows = Dot::kStep > 1 ? 1 : kTileRows;
template <>
inline constexpr int kMostRows<Squeezed> = kTileRows / 2;

// The tile of r rows and v vectors is entry (v - 1) * kMostRows + r - 1.
template <class Dot, size_t... kIndex>
constexpr auto list_tiles(std::index_sequence<kIndex...>) {
  return std::array{
      &multiply_tiles<Dot, kIndex % kMostRows<Dot> + 1, kIndex / kMostRows<Dot> + 1>...};
}
template <class Dot>
inline constexpr auto kTiles =
    list_tiles<Dot>(std::make_index_sequence<kMostRows<Dot> * kTileVectors>());
template <class Dot>
HWY_INLINE const auto* tiles_of_width(int64_t words) {
  return &kTiles<Dot>[(words / kLanes - 1) * kMostRows<Dot>];
}

// A single row has too few sums in a panel to keep the core busy, and too few streams to keep the
// memory busy, so it takes up to four panels at once. Blocks need registers for their scales.
template <class Dot>
inline constexpr int kRowPanels = Dot::kStep > 1 ? 2 : 4;
template <>
inline constexpr int kRowPanels<Squeezed> = 1;  // which is seven streams
template <class Dot>
inline constexpr std::array kRowTiles{
    &multiply_tiles<Dot, 1, 2 * kTileVectors>,
    &multiply_tiles<Dot, 1, std::min(3, kRowPanels<Dot>) * kTileVectors>,
    &multiply_tiles<Dot, 1, kRowPanels<Dot> * kTileVectors>};

// The height of the next tile, by the rows that are left. A tile of fewer than three rows or eight
// sums would wait on its sums and loads, so the last tiles even out their rows.
static_assert(kTileRows == 6);
inline constexpr auto kLastHeights =
    kTileVectors > 2 ? std::array<uint8_t, 14>{0, 1, 2, 3, 4, 5, 6, 3, 4, 6, 6, 6, 6, 6}
                     : std::array<uint8_t, 14>{0, 1, 2, 3, 4, 5, 6, 3, 4, 5, 6, 6, 6, 5};

HWY_INLINE int64_t next_height(int64_t left) {
  return left < std::ssize(kLastHeights) ? kLastHeights[left] : kTileRows;
}

// `tile_of` holds the tiles of the pass's width.
HWY_INLINE void sweep(Pass& pass, const auto* tile_of, Range rows, float* stage) {
  const int64_t stage_stride = pass.stage_stride();
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t left = rows.end - row;
    const int64_t height = next_height(left);
    const int64_t more = std::max<int64_t>(left - std::ssize(kLastHeights), 0) / kTileRows;
    const int64_t end = row + (1 + more) * height;
    tile_of[height - 1](pass, {row, end}, stage + (row - rows.begin) * stage_stride, stage_stride);
    row = end;
  }
}

// The first tile reads the slice from its planes, and the others the floats that it leaves. These
// take turns to fetch what follows in each plane, and several slices of it if they are few. A
// single one would only wait for them.
HWY_INLINE void sweep_squeezed(Pass& pass, int64_t width, Range rows, float* stage, int64_t& turn) {
  const Planes planes = pass.product->planes(kLanes);
  const int64_t stage_stride = pass.stage_stride();
  const float* next = pass.b + pass.depth / Planes::kAll * width;
  int64_t height = std::min<int64_t>(rows.size(), kMostRows<Squeezed>);
  tiles_of_width<Squeezed>(width)[height - 1](pass, {rows.begin, rows.begin + height}, stage, 0);

  const int64_t tiles = divide_up(rows.size() - height, kTileRows);
  pass.b = pass.expanded;
  const int64_t slices = tiles > 1 ? divide_up(Planes::kRead, tiles) : 0;
  pass.ahead_step = slices * width * sizeof(float) / Planes::kAll;
  for (int64_t row = rows.begin + height; row < rows.end; row += height) {
    height = next_height(rows.end - row);
    pass.ahead = reinterpret_cast<uintptr_t>(next + turn++ % Planes::kRead * planes.stride);
    tiles_of_width<Reals>(width)[height - 1](pass, {row, row + height},
                                             stage + (row - rows.begin) * stage_stride, 0);
  }
}

// As deep as 64 KiB of stack allow, since the sums are staged between slices.
inline constexpr int64_t kExpandedDepth = (16 << 10) / kPanel;

// Turns part of the depth of a panel of blocks into floats. Returns where the rest begins.
template <class Codes>
HWY_INLINE const float* expand(const Panels& panels, const float* panel, int64_t width, Range depth,
                               float* to) {
  const float* words = panel;
  for (int64_t k = depth.begin; k < depth.end; k += Codes::kStep, to += Codes::kStep * width) {
    const float* lead = panel + panels.rows(k - k % panels.block) * width;
    words = lead + (panels.leading_rows() + k % panels.block / Codes::kStep) * width;
    for (int64_t c = 0; c < width; c += kLanes) {
      const Vec word = load(words + c), scale = load(lead + c);
      const Vec offset = panels.has_offsets ? load(lead + width + c) : zero();
      YOKE_UNROLL
      for (int part = 0; part < Codes::kParts; ++part) {
        store(hn::MulAdd(Codes::right(word, part), scale, offset), to + part * width + c);
      }
    }
  }
  return words + width;
}

// Takes the rows through every panel, in slices of at most that depth. `Stored` is what the panels
// are for, if they must be expanded for `Dot`. The cache has `room` for so many results.
template <class Dot, class Stored = Dot>
HWY_INLINE void multiply_band(const Product& p, Range rows, Range columns, int64_t slice,
                              int64_t room) {
  constexpr bool kHasBlocks = Dot::kStep > 1;
  const int64_t depth = p.a.depth(), tiles = divide_up(rows.size(), kTileRows);
  constexpr bool kExpands = Stored::kForm != Dot::kForm;
  constexpr bool kUnsqueezes = kExpands && Stored::kForm == Form::squeezed;
  const int64_t panel_rows =
      Stored::kForm == Form::f32 ? depth + p.panels.gap : p.panels.rows(depth);
  const RowCursor top(p.a, rows.begin);
  const Epilogue& e = p.epilogue;
  const bool finishes = Dot::kForm == Form::f32
                            ? e.is_plain()
                            : p.offsets.b_zeros == nullptr &&
                                  (e.activation.map == nullptr || e.out_coding.is_plain());
  const bool is_wide = !kExpands && rows.size() == 1;
  // Floats that are read around the caches come fastest as two streams.
  const int64_t most_panels = Dot::kForm == Form::f32 && p.bypasses ? 2 : kRowPanels<Dot>;
  HWY_ALIGN_MAX float stage[kStageRows * kPanel], start[kRowPanels<Dot> * kPanel];
  HWY_ALIGN_MAX float expanded[kExpands ? kExpandedDepth * kPanel : 1];

  int64_t unmapped = columns.begin;
  [[maybe_unused]] int64_t turn = 0;
  for (int64_t column = columns.begin, width = 0; column < columns.end; column += width) {
    const int64_t whole = is_wide ? (columns.end - column) / kPanel : 0;
    const int64_t panels = std::min<int64_t>(whole == 5 || whole == 6 ? 3 : whole, most_panels);
    width = panels > 1 ? panels * kPanel : std::min(kPanel, p.columns - column);
    const int64_t row_words = std::min(round_up(width, kLanes), kPanel);
    const auto* tile_of = tiles_of_width<Dot>(row_words);
    if constexpr (kRowPanels<Dot> != 1) {
      if (panels > 1) tile_of = &kRowTiles<Dot>[panels - 2];
    }
    const int64_t most_ahead = (row_words > 2 * kLineFloats ? 2 : 1) * kCacheLine;  // see the tile
    const float* panel = p.b + column * panel_rows;
    if constexpr (Dot::kForm == Form::int8) {
      for (int64_t c = 0; c < width; c += kLanes) {
        const Vec sums =
            load(panel + c / kPanel * kPanel * panel_rows + depth * row_words + c % kPanel);
        store(with_bits(bits_of(sums) * hn::Set(kInts, Dot::kLowered - p.offsets.a_zero)),
              start + c);
      }
    }
    int64_t k = 0;
    do {
      const int64_t count = std::min(slice, depth - k);
      const float* b = panel + k * row_words;
      const bool leaves = p.next != nullptr && column + width >= columns.end;
      const float* next = k + count < depth ? b + count * row_words
                          : leaves          ? p.next
                                            : panel + panel_rows * row_words;
      if constexpr (kUnsqueezes) {
        b = panel + k / Planes::kAll * row_words;
      } else if constexpr (kExpands) {
        next = expand<Stored>(p.panels, panel, row_words, {k, k + count}, expanded);
        b = expanded;
      }
      Pass pass{
          .product = &p,
          .cursor = top,
          .runs = p.a.runs.data() + (k == 0 ? 0 : k / p.a.length),
          .skip = k == 0 ? 0 : k % p.a.length,
          .length = kHasBlocks ? p.panels.block : p.a.length,
          .depth = count,
          .b = b,
          .panel_stride = kPanel * panel_rows,
          .column = column,
          .columns = width,
          .is_first = k == 0,
          .is_last = k + count == depth,
          .finishes = finishes && k + count == depth,
          .start = start,
          .ahead = reinterpret_cast<uintptr_t>(next),
          .ahead_step = tiles > 1 || kExpands
                            ? std::min(most_ahead, divide_up(kPanel * sizeof(float),
                                                             tiles * (kExpands ? 3 : 1)))
                            : 0,
      };
      if (!p.upcoming.empty() && count > 0) {
        pass.ahead = reinterpret_cast<uintptr_t>(p.upcoming.data());
        pass.ahead_step = divide_up(p.upcoming.size_bytes(), tiles * count);
      }
      if constexpr (kUnsqueezes) {
        pass.expanded = expanded;
        sweep_squeezed(pass, row_words, rows, stage, turn);
      } else {
        sweep(pass, tile_of, rows, stage);
      }
      k += count;
    } while (k < depth);
    // The map is much faster on long rows, so it waits for as many panels as the cache can keep.
    const int64_t end = column + width;
    if (end < columns.end && (end - unmapped) * rows.size() < room) continue;
    activate(e, rows.begin, unmapped, rows.size(), end - unmapped);
    unmapped = end;
  }
}

template <class Dot>
void multiply(const Product& p, Range rows, Range columns, int64_t max_depth) {
  const int64_t depth = p.a.depth();
  const bool expands = Dot::kStep > 1 && rows.size() > 1;
  int64_t slice = depth <= max_depth ? depth : divide_up(depth, divide_up(depth, max_depth));
  if (Dot::kStep > 1) slice = expands ? kExpandedDepth : depth;
  // The rows of a product in slices must fit the stage.
  const bool is_whole = slice >= depth;
  const int64_t height =
      is_whole || rows.size() <= kStageRows
          ? rows.size()
          : round_up(divide_up(rows.size(), divide_up(rows.size(), kStageRows)), kTileRows);
  for (int64_t top = rows.begin; top < rows.end; top += height) {
    const Range band{top, std::min(top + height, rows.end)};
    if (!expands) {
      multiply_band<Dot>(p, band, columns, slice, max_depth * kPanel);
    } else if constexpr (Dot::kStep > 1) {
      multiply_band<Reals, Dot>(p, band, columns, slice, max_depth * kPanel);
    }
  }
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
