// The register tile under every matrix product.
#pragma once

#include "epilogue.hpp"
#include "squeezed.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// The sums take three quarters of the registers; the rest hold a row of b and an element of a.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kRegisters / 8;
inline constexpr int64_t kPanel = kTileVectors * kLanes;
// Sums that cannot go straight to the result wait in a stage of this many rows of a panel.
inline constexpr int64_t kStageRows = 32 * kTileRows;

// How the tile multiplies a word of a by a vector of words of b: in kParts steps, each of which
// adds left(a) times right(b). It then moves on by kStep words of a. Those for narrow left factors
// are in dots.hpp.
struct Reals {
  static constexpr Form kForm = Form::f32;
  static constexpr int kParts = 1, kStep = 1;

  static HWY_INLINE Vec left(Vec word, int /*part*/) { return word; }
  static HWY_INLINE Vec right(Vec word, int /*part*/) { return word; }
  static HWY_INLINE Vec add(Vec x, Vec w, Vec sum) { return hn::MulAdd(x, w, sum); }
};

// Each code of a word becomes a float in turn.
template <Form kOf>
struct Codes : Reals {
  static constexpr Form kForm = kOf;
  static constexpr int kParts = Panels{kOf}.per_word(), kStep = kParts, kBits = 32 / kParts;

  static HWY_INLINE Vec right(Vec word, int part) {
#if HWY_TARGET == HWY_AVX3
    if constexpr (kOf == Form::nibbles) {  // a permutation looks at the low four bits alone
      const __m512 numbers = _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
      const IntVec code = part == 0 ? bits_of(word) : hn::ShiftRightSame(bits_of(word), 4 * part);
      return Vec{_mm512_maskz_permutexvar_ps(0xFFFF, code.raw, numbers)};
    }
#endif
    const int above = 32 - kBits * (part + 1);
    const IntVec top = above == 0 ? bits_of(word) : hn::ShiftLeftSame(bits_of(word), above);
    return hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(top));
  }
};

struct Squeezed : Reals {
  static constexpr Form kForm = Form::squeezed;
  static constexpr int kStep = Planes::kAll;
};

// Walks the starts of consecutive rows without dividing.
class RowCursor {
 public:
  RowCursor(const Rows& rows, int64_t row) : rows_(&rows), x_(row), line_(rows.data) {
    if (row < rows.width) return;
    const int64_t line = row / rows.width;
    x_ = row % rows.width;
    y_ = line % rows.height;
    line_ += line / rows.height * rows.image_stride + y_ * rows.y_stride;
  }

  HWY_INLINE const float* next() {
    if (HWY_UNLIKELY(x_ == rows_->width)) {
      x_ = 0;
      line_ += rows_->y_stride;
      if (++y_ == rows_->height) {
        line_ += rows_->image_stride - y_ * rows_->y_stride;
        y_ = 0;
      }
    }
    return line_ + x_++ * rows_->x_stride;
  }

  template <int kRows>
  HWY_INLINE void take(const float* (&starts)[kRows]) {
    const bool is_one_line = x_ + kRows <= rows_->width;
    const int64_t stride = rows_->x_stride;
    if (HWY_LIKELY(is_one_line)) {
      starts[0] = line_ + x_ * stride;
      YOKE_UNROLL
      for (int r = 1; r < kRows; ++r) starts[r] = starts[r - 1] + stride;
      x_ += kRows;
    } else {
      YOKE_UNROLL
      for (const float*& start : starts) start = next();
    }
  }

 private:
  const Rows* rows_;
  int64_t x_, y_ = 0;
  const float* line_;
};

// One sweep down the rows with a slice of one panel, which stays in the cache meanwhile.
struct Pass {
  const Product* product;
  RowCursor cursor;
  const int64_t* runs;  // the run in which the slice starts
  int64_t skip;         // how far into that run
  int64_t length, depth;
  const float* b;
  int64_t panel_stride;
  int64_t column, columns;
  bool is_first, is_last;  // of the panel's slices
  bool finishes;           // whether a tile that has the epilogue's code in it may use that
  const float* start;      // the row from which integer sums start
  // The next slice is fetched from memory a little at a time, behind the arithmetic on this one.
  uintptr_t ahead;
  int64_t ahead_step;
  float* expanded = nullptr;  // for a squeezed slice

  // Rows need a place of their own in the stage only to wait for another slice.
  int64_t stage_stride() const { return is_first && is_last ? 0 : kPanel; }
};

template <class Dot>
HWY_INLINE Vec add_parts(Vec x, Vec w, Vec sum) {
  YOKE_UNROLL
  for (int part = 0; part < Dot::kParts; ++part) {
    sum = Dot::add(Dot::left(x, part), Dot::right(w, part), sum);
  }
  return sum;
}

// The sum of a row's codes, each less the zero point.
template <class Dot>
HWY_INLINE IntVec centred_sum(const Product& p, const float* row) {
  const Vec ones = with_bits(hn::Set(kInts, 0x01010101));
  Vec sum = zero();
  for (const int64_t run : p.a.runs) {
    for_vectors(p.a.length, [&](int64_t i, int64_t count) {
      sum = add_parts<Dot>(load(row + run + i, count), first(count, ones, zero()), sum);
    });
  }
  const int64_t zeros = 4 * p.a.depth() * (p.offsets.a_zero - Dot::kLowered);
  return hn::SumOfLanes(kInts, bits_of(sum)) - hn::Set(kInts, static_cast<int32_t>(zeros));
}

template <int kRows, int kVectors>
HWY_INLINE void make_real(Vec (&sums)[kRows][kVectors], float factor) {
  for_tile(sums, kRows, 0, [](Vec& sum, auto...) { sum = hn::ConvertTo(kFloats, bits_of(sum)); });
  if (factor != 1) for_tile(sums, kRows, 0, [&](Vec& sum, auto...) { sum *= splat(factor); });
}

// The epilogue of a tile that has left its sums in the stage. One copy of it serves every size.
template <class Dot>
HWY_NOINLINE HWY_FLATTEN void drain(const Pass& pass, int64_t row, int64_t rows, float* stage) {
  const Product& p = *pass.product;
  const Epilogue whole = p.epilogue.from(row, pass.column);
  Epilogue e = whole;
  const bool maps_first = e.activation.map != nullptr && !e.out_coding.is_plain();
  if (maps_first) {
    e.out = stage;
    e.out_stride = kPanel;
    e.out_coding = {};
  }
  if constexpr (Dot::kForm == Form::int8) {
    if (p.offsets.b_zeros != nullptr) {
      const auto* zeros = reinterpret_cast<const float*>(p.offsets.b_zeros) + pass.column;
      RowCursor cursor(p.a, row);
      for (float* sums = stage; sums < stage + rows * kPanel; sums += kPanel) {
        const IntVec total = centred_sum<Dot>(p, cursor.next());
        for_vectors(pass.columns, [&](int64_t c, int64_t count) {
          store(with_bits(bits_of(load(sums + c)) - total * bits_of(load(zeros + c, count))),
                sums + c);
        });
      }
    }
  }
  for_vectors(pass.columns, [&](int64_t c, int64_t count) {
    Vec sums[kTileRows][1];
    for_tile(sums, kTileRows, count, [&](Vec& sum, int r, auto...) {
      sum = r < rows ? load(stage + r * kPanel + c) : zero();
    });
    if constexpr (Dot::kForm == Form::int8) make_real(sums, p.offsets.factor);
    finish(sums, e, 0, c, rows, count);
  });
  if (!maps_first) return;
  activate(e, 0, 0, rows, pass.columns);
  encode({rows, pass.columns, whole.out, whole.out_stride, {{stage, kPanel}}}, whole.out_coding);
}

template <int kRows, int kColumns, bool kToWrite>
HWY_INLINE void prefetch_tile(const void* matrix, int64_t size, int64_t stride, int64_t row,
                              int64_t column) {
  const std::byte* corner = static_cast<const std::byte*>(matrix) + (row * stride + column) * size;
  const auto fetch = [&](int64_t bytes) {
    YOKE_UNROLL
    for (int r = 0; r < kRows; ++r, corner += stride * size) {
      asm("" : "+r"(corner));  // or GCC would work out every address afresh
      YOKE_UNROLL
      for (int64_t offset = 0; offset < bytes; offset += kCacheLine) {
        __builtin_prefetch(corner + offset, kToWrite);
      }
    }
  };
  size == 4 ? fetch(kColumns * 4) : size == 2 ? fetch(kColumns * 2) : fetch(kColumns);
}

// Adds the products of the rows at `a` with the pass's slice.
template <class Dot, int kRows, int kVectors>
HWY_INLINE void accumulate(Dot /*dot*/, Pass& pass, const float* (&a)[kRows],
                           Vec (&sums)[kRows][kVectors]) {
  constexpr bool kIsReal = Dot::kForm == Form::f32, kHasBlocks = Dot::kStep > 1;
  constexpr int64_t kWidth = std::min(kVectors, kTileVectors) * kLanes;
  const float* b = pass.b;
  const int64_t* run = pass.runs;
  const int64_t ahead_step = pass.ahead_step, panel_stride = pass.panel_stride;
  uintptr_t ahead = pass.ahead;
  [[maybe_unused]] const bool bypasses = kRows == 1 && pass.product->bypasses;
  const auto place = [&](int v) {
    return b + v / kTileVectors * panel_stride + v % kTileVectors * kLanes;
  };
  const auto words = [&](int v) { return load(place(v)); };
  [[maybe_unused]] Vec scales[kVectors], offsets[kVectors];
  const auto add_part = [&](int64_t k, int part) {
    Vec weights[kVectors];
    YOKE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = Dot::right(words(v), part);
      if constexpr (kHasBlocks) weights[v] = hn::MulAdd(weights[v], scales[v], offsets[v]);
    }
    YOKE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float word = 0;  // codes need not be aligned as floats are
      std::memcpy(&word, a[r] + k + (kHasBlocks ? part : 0), sizeof word);
      const Vec x = Dot::left(splat(word), part);
      YOKE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Dot::add(x, weights[v], sums[r][v]);
    }
  };
  for (int64_t left = pass.depth, skip = pass.skip; left > 0; skip = 0) {
    const int64_t count = std::min(left, pass.length - skip);
    int64_t k = kHasBlocks ? pass.depth - left : *run++ + skip;
    left -= count;
    if constexpr (kHasBlocks) {
      const Panels& panels = pass.product->panels;
      YOKE_UNROLL
      for (int v = 0; v < kVectors; ++v) scales[v] = words(v);
      b += (panels.leading_rows() - 1) * kWidth;
      YOKE_UNROLL
      for (int v = 0; v < kVectors; ++v) offsets[v] = panels.has_offsets ? words(v) : zero();
      b += kWidth;
    }
    for (const int64_t end = k + count; k != end; k += Dot::kStep, b += kWidth) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      if (kWidth > 2 * kLineFloats && kRows > 1 && HWY_UNLIKELY(ahead_step > kCacheLine))
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + kCacheLine), 0, 2);
      ahead += ahead_step;
      // GCC would multiply to find where these end. In other tiles, stopping it makes it spill.
      if constexpr (kIsReal && kRows == kTileRows) asm("" : "+r"(ahead), "+r"(b));
      if constexpr (kRows == 1) {
        // So much arithmetic lies between the loads of blocks that they would come late.
        constexpr int64_t kLead =
            kHasBlocks || kIsReal ? 512 : 512 / divide_up(kVectors, kTileVectors);
        YOKE_UNROLL
        for (int v = 0; v < kVectors; v += divide_up(kLineFloats, kLanes)) {
          if (bypasses) {
            __builtin_prefetch(place(v) + kLead, 0, 0);
          } else if constexpr (kHasBlocks) {
            __builtin_prefetch(place(v) + kLead);
          }
        }
      }
      YOKE_UNROLL
      for (int part = 0; part < Dot::kParts; ++part) {
        add_part(k, part);
        // Words are loaded again for each part. GCC would keep them, and spill the sums.
        if constexpr (Dot::kParts > 1 && kRows > 1) asm volatile("" ::: "memory");
      }
    }
  }
  pass.ahead = ahead;
}

// It adds in the order that floats are added in, so the sums are the same to the bit. Several rows
// also leave the floats for the rows after them.
template <int kRows, int kVectors>
HWY_INLINE void accumulate(Squeezed /*dot*/, Pass& pass, const float* (&a)[kRows],
                           Vec (&sums)[kRows][kVectors]) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Product& p = *pass.product;
  const float* matrix = p.b;
  const Planes planes = p.planes(kLanes);
  // The streams would run dry while the epilogue waited for it.
  if (p.epilogue.bias != nullptr) prefetch(p.epilogue.bias + pass.column, kWidth);
  float* expanded = pass.expanded;
  int64_t at = pass.b - matrix;
  for (int64_t k = pass.skip, end = k + pass.depth; k != end; k += Planes::kAll, at += kWidth) {
    prefetch_groups<kVectors>(matrix, planes, at + Planes::kLead);
    unsqueeze<kVectors>(matrix, planes, at, [&](int row, const Vec(&weights)[kVectors]) {
      for_tile(sums, kRows, 0, [&](Vec& sum, int r, int64_t c, int64_t) {
        sum = hn::MulAdd(splat(a[r][k + row]), weights[c / kLanes], sum);
        if (r == 1) store(weights[c / kLanes], expanded + row * kWidth + c);
      });
    });
    if constexpr (kRows > 1) expanded += Planes::kAll * kWidth;
  }
}

// `stage` is where its first row would wait.
template <class Dot, int kRows, int kVectors>
HWY_INLINE void multiply_tile(Pass& pass, int64_t row, float* stage) {
  constexpr bool kIsReal = Dot::kForm == Form::f32;
  const Epilogue& e = pass.product->epilogue;
  const float* a[kRows];
  pass.cursor.take(a);

  Vec sums[kRows][kVectors];
  const auto staged = [&](int r, int64_t c) { return stage + r * kPanel + c; };
  if (HWY_UNLIKELY(!pass.is_first)) {
    for_tile(sums, kRows, 0,
             [&](Vec& sum, int r, int64_t c, int64_t) { sum = load(staged(r, c)); });
  } else {
    for_tile(sums, kRows, 0, [&](Vec& sum, int, int64_t c, int64_t) {
      sum = Dot::kForm == Form::int8 ? load(pass.start + c) : zero();
    });
  }
  if (kIsReal ? pass.finishes : pass.is_last) {
    prefetch_tile<kRows, kVectors * kLanes, true>(e.out, kIsReal ? 4 : size_of(e.out_coding.format),
                                                  e.out_stride, row, pass.column);
    if (e.residual != nullptr) {
      prefetch_tile<kRows, kVectors * kLanes, false>(
          e.residual, kIsReal ? 4 : size_of(e.residual_coding.format), e.residual_stride, row,
          pass.column);
    }
  }

  accumulate(Dot(), pass, a, sums);

  // The epilogue is much code, so only the tiles that do most of the work have it in them.
  if constexpr (kIsReal || kRows == kTileRows) {
    if (HWY_LIKELY(pass.finishes)) {
      if constexpr (Dot::kForm == Form::int8) make_real(sums, pass.product->offsets.factor);
      return finish<!kIsReal>(sums, e, row, pass.column, kRows, pass.columns);
    }
  }
  for_tile(sums, kRows, 0, [&](Vec& sum, int r, int64_t c, int64_t) { store(sum, staged(r, c)); });
  if (pass.is_last) drain<Dot>(pass, row, kRows, stage);
}

// A shallow tile is little more work than a call, so those of full height come several at a time.
template <class Dot, int kRows, int kVectors>
HWY_FLATTEN void multiply_tiles(Pass& pass, Range rows, float* stage, int64_t stage_stride) {
  int64_t row = rows.begin;
  do {
    multiply_tile<Dot, kRows, kVectors>(pass, row, stage);
    stage += kRows * stage_stride;
  } while (kRows == kTileRows && (row += kRows) < rows.end);
}

// The tile's arithmetic with no memory traffic: the roof that it is measured against.
template <class Dot>
double spin(int64_t count) {
  constexpr int kSums = kTileRows * kTileVectors;
  Vec sums[kSums];
  YOKE_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = splat(static_cast<float>(i));
  Vec factor = splat(0.5F);
  for (int64_t round = 0; round < count; ++round) {
    factor = held(factor);
    YOKE_UNROLL
    for (Vec& sum : sums) sum = add_parts<Dot>(factor, factor, sum);
  }
  Vec total = zero();
  YOKE_UNROLL
  for (const Vec& sum : sums) total += sum;
  [[maybe_unused]] const volatile float used = hn::GetLane(total);
  return 2.0 * Panels{Dot::kForm}.per_word() * kLanes * kSums * static_cast<double>(count);
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
