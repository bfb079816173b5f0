// The layout of a product's right factor. A [depth, columns] matrix is cut into panels as wide as
// the register tile, each stored whole and row by row, so that the tile reads one straight stream.
// The last panel is as many vectors wide as it needs, and is padded with zeros. Panels::gap may
// leave unused rows after each, and Form::squeezed deals the rows out to Planes.
#pragma once

#include <optional>

#include "simd/squares.hpp"

namespace yoke::cpu {

inline int64_t packed_floats(const Variant& simd, int64_t depth, int64_t columns) {
  return depth * round_up(columns, simd.lanes);
}

// Packs a whole matrix, whatever its strides.
void pack(const Variant& simd, Strided from, int64_t depth, int64_t columns, float* to);

// The floats and the signed zero points of a piece's blocks, by block and column.
struct BlockParameters {
  Strided scales, zeros;
};

// How a dense tensor of `groups` matrices is packed. The work comes in pieces that each need one
// cache-sized stretch of the source, so a weight can go from its file straight into panels.
struct Packing {
  int64_t groups = 1, depth = 0, columns = 0;
  bool transposed = false;  // whether the source is [columns, depth]
  // For a transposed source whose depth is [channel, tap]: it is packed as [tap, channel].
  int64_t taps = 1;
  std::optional<Scheme> winograd;  // by which the taps then become points

  Panels panels;

  // The depth of the left factor. The channels of each tap are padded to whole words.
  int64_t left_words() const {
    const int64_t each = per_word(panels.left());
    return each == 1 ? depth : taps * divide_up(depth / taps, each);
  }
  int64_t packed_depth() const {
    return winograd ? depth / taps * winograd->points() * winograd->parts()
                    : panels.rows(left_words());
  }
  // For Form::squeezed, whose depth is a multiple of eight.
  Planes planes(const Variant& simd) const { return Planes::of(depth, columns, simd.lanes); }
  int64_t group_floats(const Variant& simd) const {
    if (panels.form == Form::squeezed) return planes(simd).floats(simd.lanes);
    return packed_floats(simd, packed_depth(), columns);
  }
  int64_t floats(const Variant& simd) const { return groups * group_floats(simd); }

  int64_t pieces() const;
  Range source_of(int64_t piece) const;
  // `from` holds the elements source_of(piece), and `to` is the whole result. Panels of codes take
  // signed codes of a byte each, and `to` must start as zeros; the others take floats.
  void pack(const Variant& simd, int64_t piece, const void* from, float* to,
            const BlockParameters& blocks = {}) const;

  bool operator==(const Packing&) const = default;
};

}  // namespace yoke::cpu
