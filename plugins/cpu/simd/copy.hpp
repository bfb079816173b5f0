// Strided copies of 4-byte elements: the one routine under packing, padding and transposition.
#pragma once

#include "vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Four floats from each of several places that lie `apart`.
template <class Tag>
HWY_INLINE auto load_fours(Tag tag, const float* from, int64_t apart) {
  constexpr int64_t kFours = hn::MaxLanes(Tag()) / 4;
  if constexpr (kFours == 1) {
    return hn::LoadU(tag, from);
  } else {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, load_fours(kHalf, from + kFours / 2 * apart, apart),
                       load_fours(kHalf, from, apart));
  }
}

// out[r * out_stride + c] = in[r + c * step], for at least four rows and columns, in blocks of four
// rows by a vector. The last block of each axis overlaps its neighbour, so that none is partial.
template <int64_t kWidth = kLanes>
void transpose(const float* in, int64_t step, float* out, int64_t out_stride, int64_t rows,
               int64_t columns) {
  if constexpr (kWidth > 4) {
    if (columns < kWidth) return transpose<kWidth / 2>(in, step, out, out_stride, rows, columns);
  }
  constexpr hn::FixedTag<float, kWidth> kTag;
  constexpr int64_t kStrip = kCacheLine / sizeof(float);
  for (int64_t strip = 0; strip < columns; strip += kStrip) {
    const int64_t strip_end = std::min(strip + kStrip, columns);
    for (int64_t row = 0; row < rows; row += 4) {
      const int64_t r = std::min(row, rows - 4);
      for (int64_t column = strip; column < strip_end; column += kWidth) {
        const int64_t c = std::min(column, columns - kWidth);
        const float* from = in + r + c * step;
        float* to = out + r * out_stride + c;
        const auto v0 = load_fours(kTag, from, 4 * step);
        const auto v1 = load_fours(kTag, from + step, 4 * step);
        const auto v2 = load_fours(kTag, from + 2 * step, 4 * step);
        const auto v3 = load_fours(kTag, from + 3 * step, 4 * step);
        const auto low02 = hn::InterleaveLower(kTag, v0, v2);
        const auto low13 = hn::InterleaveLower(kTag, v1, v3);
        const auto high02 = hn::InterleaveUpper(kTag, v0, v2);
        const auto high13 = hn::InterleaveUpper(kTag, v1, v3);
        hn::StoreU(hn::InterleaveLower(kTag, low02, low13), kTag, to);
        hn::StoreU(hn::InterleaveUpper(kTag, low02, low13), kTag, to + out_stride);
        hn::StoreU(hn::InterleaveLower(kTag, high02, high13), kTag, to + 2 * out_stride);
        hn::StoreU(hn::InterleaveUpper(kTag, high02, high13), kTag, to + 3 * out_stride);
      }
    }
  }
}
#endif

inline void copy(const Block& block) {
  const auto* in = static_cast<const float*>(block.in[0].data);
  auto* out = static_cast<float*>(block.out);
  const int64_t stride = block.in[0].stride, step = block.in[0].step;
  const int64_t columns = block.columns, out_stride = block.out_stride;
  int64_t rows = block.rows;
#if HWY_TARGET != HWY_SCALAR
  if (stride == 1 && step > 1 && rows >= 4 && columns >= 4) {
    return transpose(in, step, out, out_stride, rows, columns);
  }
  if (stride == 1 && columns == 3 && out_stride == 3) {  // planes of colour into pixels
    for (; rows >= kLanes; rows -= kLanes, in += kLanes, out += 3 * kLanes) {
      hn::StoreInterleaved3(load(in), load(in + step), load(in + 2 * step), kFloats, out);
    }
  }
  if (stride == 1 && columns == 2 && out_stride == 2) {  // a shuffle of two groups
    for (; rows >= kLanes; rows -= kLanes, in += kLanes, out += 2 * kLanes) {
      hn::StoreInterleaved2(load(in), load(in + step), kFloats, out);
    }
  }
#endif
  if (columns <= 2) {  // a masked store costs more than a few plain ones
    for (int64_t i = 0; i < columns; ++i) {
      for (int64_t r = 0; r < rows; ++r) {
        std::memcpy(out + r * out_stride + i, in + r * stride + i * step, sizeof(float));
      }
    }
    return;
  }
  for (; rows > 0; --rows, in += stride, out += out_stride) {
    if (step == 1) {
      for_vectors(columns, [&](int64_t i, int64_t n) { store(load(in + i, n), out + i, n); });
    } else if (step == 0) {
      for_vectors(columns, [&](int64_t i, int64_t n) { store(splat(*in), out + i, n); });
    } else {
      for (int64_t i = 0; i < columns; ++i) std::memcpy(out + i, in + i * step, sizeof(float));
    }
  }
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
