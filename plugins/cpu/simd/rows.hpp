// Routines that work along rows: normalisations, reductions and the LSTM's cell.
#pragma once

#include <type_traits>

#include "epilogue.hpp"
#include "math.hpp"

HWY_BEFORE_NAMESPACE();
namespace yoke::cpu::HWY_NAMESPACE {

// Rounding errors grow with the length of a chain of additions, so none has more vectors than this.
inline constexpr int64_t kLongestChain = 256;

// Folds term(i, count) over a row into one vector, in four chains that hide each other's latency.
template <class Combine, class Term>
HWY_INLINE Vec fold(int64_t size, Vec identity, Combine combine, Term term) {
  constexpr int64_t kStep = 4 * kLanes;
  Vec total = identity, earlier = identity;
  int64_t i = 0;
  for (int64_t blocks = 1; i + kStep <= size; ++blocks) {
    Vec a = identity, b = identity, c = identity, d = identity;
    for (const int64_t end = std::min(i + kLongestChain * kStep, size); i + kStep <= end;
         i += kStep) {
      a = combine(a, term(i, kLanes));
      b = combine(b, term(i + kLanes, kLanes));
      c = combine(c, term(i + 2 * kLanes, kLanes));
      d = combine(d, term(i + 3 * kLanes, kLanes));
    }
    total = combine(total, combine(combine(a, b), combine(c, d)));
    if (blocks % kLongestChain == 0) {
      earlier = combine(earlier, total);
      total = identity;
    }
  }
  for_vectors(size - i, [&](int64_t j, int64_t count) {
    total = combine(total, first(count, term(i + j, count), identity));
  });
  return combine(earlier, total);
}

// The sum of the terms, in every lane.
template <class Term>
HWY_INLINE Vec sum_row(int64_t size, Term term) {
  return sum_of_lanes(fold(
      size, zero(), [](Vec a, Vec b) { return a + b; }, term));
}

HWY_INLINE float mean_of_row(const float* x, int64_t size) {
  const auto value = [&](int64_t i, int64_t count) { return load(x + i, count); };
  return hn::GetLane(sum_row(size, value)) / static_cast<float>(size);
}

HWY_INLINE float variance_of_row(const float* x, int64_t size, float mean) {
  const auto square = [&](int64_t i, int64_t count) {
    const Vec centred = load(x + i, count) - splat(mean);
    return centred * centred;
  };
  return hn::GetLane(sum_row(size, square)) / static_cast<float>(size);
}

// A short row's passes each wait for the one before. Taking several rows through them side by side
// gives the core other work meanwhile. Calls body(height, top), where `height` is a constant.
template <class Body>
HWY_INLINE void for_bands(int64_t rows, int64_t columns, Body body) {
  constexpr int kHeight = 4;
  int64_t top = 0;
  for (; columns <= kLongestChain * kLanes && top + kHeight <= rows; top += kHeight) {
    body(std::integral_constant<int, kHeight>(), top);
  }
  for (; top < rows; ++top) body(std::integral_constant<int, 1>(), top);
}

// Folds term(row, i, count) over each row of a band into a vector.
template <int kRows, class Combine, class Term>
HWY_INLINE void fold_band(Vec (&results)[kRows], int64_t size, Vec identity, Combine combine,
                          Term term) {
  if constexpr (kRows == 1) {
    results[0] =
        fold(size, identity, combine, [&](int64_t i, int64_t count) { return term(0, i, count); });
  } else {
    YOKE_UNROLL
    for (Vec& result : results) result = identity;
    for_vectors(size, [&](int64_t i, int64_t count) {
      YOKE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        results[r] = combine(results[r], first(count, term(r, i, count), identity));
      }
    });
  }
}

// The sum of each row's terms, in every lane.
template <int kRows, class Term>
HWY_INLINE void sum_band(Vec (&sums)[kRows], int64_t size, Term term) {
  fold_band(
      sums, size, zero(), [](Vec a, Vec b) { return a + b; }, term);
  YOKE_UNROLL
  for (Vec& sum : sums) sum = sum_of_lanes(sum);
}

HWY_FLATTEN inline void layer_norm(const LayerNorm& given, const float* in, float* out,
                                   int64_t rows) {
  const LayerNorm norm = given;
  const int64_t n = norm.columns;
  const auto size = static_cast<float>(n);
  for_bands(rows, n, [&](auto height, int64_t top) {
    constexpr int kRows = decltype(height)::value;
    const float* x = in + top * n;
    float* y = out + top * n;
    Vec means[kRows], factors[kRows];
    sum_band(means, norm.centres ? n : 0,
             [&](int r, int64_t i, int64_t count) { return load(x + r * n + i, count); });
    YOKE_UNROLL
    for (Vec& mean : means) mean = splat(hn::GetLane(mean) / size);
    const auto centred = [&](int r, int64_t i, int64_t count) {
      return load(x + r * n + i, count) - means[r];
    };
    // The next band arrives behind the passes that find this one in the cache.
    const int64_t ahead = top + 2 * kRows <= rows ? kRows * n : 0;
    sum_band(factors, n, [&](int r, int64_t i, int64_t count) {
      __builtin_prefetch(x + ahead + kRows * i + r * kLanes);
      const Vec distance = centred(r, i, count);
      return distance * distance;
    });
    YOKE_UNROLL
    for (Vec& factor : factors) {
      factor = splat(1 / std::sqrt(hn::GetLane(factor) / size + norm.epsilon));
    }
    for_vectors(n, [&](int64_t i, int64_t count) {
      const Vec scale = load(norm.scale + i, count);
      const Vec bias = norm.bias == nullptr ? splat(-0.0F) : load(norm.bias + i, count);
      Vec results[kRows];  // all are read first: a load is slow after a partial store beside it
      YOKE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        __builtin_prefetch(y + ahead + kRows * i + r * kLanes, 1);
        results[r] = hn::MulAdd(centred(r, i, count) * factors[r], scale, bias);
      }
      YOKE_UNROLL
      for (int r = 0; r < kRows; ++r) store(results[r], y + r * n + i, count);
    });
  });
}

// In these two, a single column is treated as a row, to fill the vectors.
HWY_FLATTEN inline void column_moments(const float* in, int64_t rows, int64_t columns, float* means,
                                       float* variances) {
  if (columns == 1) {
    *means = mean_of_row(in, rows);
    *variances = variance_of_row(in, rows, *means);
    return;
  }
  for_vectors(columns, [&](int64_t i, int64_t count) {
    const auto average = [&](auto term) {
      Vec even = zero(), odd = zero();
      for (int64_t r = 0; r < rows; r += 2) {
        even += term(load(in + r * columns + i, count));
        if (r + 1 < rows) odd += term(load(in + (r + 1) * columns + i, count));
      }
      return (even + odd) / splat(static_cast<float>(rows));
    };
    const Vec mean = average([](Vec x) { return x; });
    store(mean, means + i, count);
    store(average([&](Vec x) { return (x - mean) * (x - mean); }), variances + i, count);
  });
}

HWY_FLATTEN inline void column_norm(const ColumnNorm& given, const float* in, float* out,
                                    int64_t rows) {
  const ColumnNorm norm = given;
  if (norm.columns == 1) {
    const Vec mean = splat(*norm.means), factor = splat(*norm.factors), bias = splat(*norm.bias);
    return for_vectors(rows, [&](int64_t i, int64_t count) {
      store(hn::MulAdd(load(in + i, count) - mean, factor, bias), out + i, count);
    });
  }
  for (int64_t r = 0; r < rows; ++r, in += norm.columns, out += norm.columns) {
    for_vectors(norm.columns, [&](int64_t i, int64_t count) {
      const Vec centred = load(in + i, count) - load(norm.means + i, count);
      store(hn::MulAdd(centred, load(norm.factors + i, count), load(norm.bias + i, count)), out + i,
            count);
    });
  }
}

// Calls body(identity, divisor, combine) for a reduction of `count` terms.
template <class Body>
HWY_INLINE void with_reduction(Reduction reduction, int64_t count, Body body) {
  if (reduction == Reduction::max) {
    body(-kInfinity, 1.0F, [](Vec a, Vec b) { return maximum(a, b); });
  } else if (reduction == Reduction::min) {
    body(kInfinity, 1.0F, [](Vec a, Vec b) { return minimum(a, b); });
  } else {
    const float divisor = reduction == Reduction::mean ? static_cast<float>(count) : 1.0F;
    body(0.0F, divisor, [](Vec a, Vec b) { return a + b; });
  }
}

HWY_FLATTEN inline void reduce_rows(Reduction reduction, const float* in, int64_t rows,
                                    int64_t columns, float* out) {
  with_reduction(reduction, columns, [&](float identity, float divisor, auto combine) {
    for (int64_t r = 0; r < rows; ++r, in += columns) {
      Vec v = fold(columns, splat(identity), combine,
                   [&](int64_t i, int64_t count) { return load(in + i, count); });
      const bool any_nan = !hn::AllFalse(kFloats, hn::IsNaN(v));
      v = reduction == Reduction::max   ? hn::MaxOfLanes(kFloats, v)
          : reduction == Reduction::min ? hn::MinOfLanes(kFloats, v)
                                        : sum_of_lanes(v);
      out[r] = any_nan ? kNaN : hn::GetLane(v) / divisor;
    }
  });
}

HWY_FLATTEN inline void reduce_columns(Reduction reduction, const float* in, int64_t rows,
                                       int64_t columns, int64_t stride, float* out) {
  // Bands of rows are reduced on their own first: that keeps the reads close together, and the
  // rounding error of a long sum small.
  constexpr int64_t kBand = 32;
  with_reduction(reduction, rows, [&](float identity, float divisor, auto combine) {
    std::fill_n(out, columns, identity);
    for (int64_t top = 0; top < rows; top += kBand) {
      const int64_t bottom = std::min(top + kBand, rows);
      for_vectors(columns, [&](int64_t i, int64_t count) {
        const auto row = [&](int64_t r) { return load(in + r * stride + i, count); };
        Vec total = splat(identity);
        int64_t r = top;
        for (; r + 4 <= bottom; r += 4) {
          const Vec pair = combine(row(r), row(r + 1)), other = combine(row(r + 2), row(r + 3));
          total = combine(total, combine(pair, other));
        }
        for (; r < bottom; ++r) total = combine(total, row(r));
        store(combine(load(out + i, count), total), out + i, count);
      });
    }
    for_vectors(columns, [&](int64_t i, int64_t count) {
      store(load(out + i, count) / splat(divisor), out + i, count);
    });
  });
}

// Two passes, each short enough for the core to overlap several vectors of it.
HWY_FLATTEN inline void lstm_cells(const Cells& given) {
  const Cells cells = given;
  const auto gate = [&](int64_t index, int64_t i, int64_t count) {
    return load(cells.gates + index * cells.count + i, count);
  };
  for_vectors(cells.count, [&](int64_t i, int64_t count) {
    const Vec kept = gated(load(cells.state + i, count), gate(2, i, count), 1);
    store(kept + gated(tanh(gate(3, i, count)), gate(0, i, count), 1), cells.state + i, count);
  });
  for_vectors(cells.count, [&](int64_t i, int64_t count) {
    store(gated(tanh(load(cells.state + i, count)), gate(1, i, count), 1), cells.hidden + i, count);
  });
}

}  // namespace yoke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
