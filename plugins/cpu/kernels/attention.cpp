// Attention as two products and a softmax over a band of queries at a time.
#include "attention.hpp"

#include <cmath>
#include <numeric>

#include "packing.hpp"
#include "product.hpp"

namespace yoke::cpu {
namespace {

// One thread's workspace: the packed keys, the packed values, a band of scores and its sums.
struct Workspace {
  int64_t band, stride, values, scores, sums, floats;

  Workspace(const Cpu& cpu, const Attention& a) {
    constexpr int64_t kTilesPerBand = 4;
    constexpr int64_t kApart = 32;  // threads share no cache line
    band = kTilesPerBand * cpu.simd.tile_rows;
    // An odd number of lines, so that the rows fall into different sets of the cache.
    stride = (divide_up(a.keys, kLineFloats) | 1) * kLineFloats;
    values = packed_floats(cpu.simd, a.depth, a.keys);
    scores = values + packed_floats(cpu.simd, a.keys, a.value_depth);
    sums = scores + band * stride;
    floats = round_up(sums + band, kApart);
  }
};

// A decoder has too few queries to repay the packing of the keys.
constexpr int64_t kFewQueries = 3;

// `terms` has room for all the keys.
void score_in_place(const Cpu& cpu, const float* query, Strided keys, int64_t count, int64_t depth,
                    float* terms, float* scores) {
  constexpr int64_t kKeys = 16;
  const Map times = cpu.simd.find("Mul");
  for (int64_t first = 0; first < count; first += kKeys) {
    const int64_t rows = std::min(kKeys, count - first);
    const float* block = static_cast<const float*>(keys.data) + first * keys.stride;
    times({rows, depth, terms, depth, {{block, keys.stride}, {query}}});
    cpu.simd.reduce_rows(Reduction::sum, terms, rows, depth, scores + first);
  }
}

// Turns scores into weights, and leaves in place of each sum what its row must be multiplied by.
void weigh(const Cpu& cpu, const Scores& s, bool nan_to_zero) {
  cpu.simd.weigh(s);
  for (int64_t r = 0; r < s.rows; ++r) {
    if (nan_to_zero && std::isnan(s.sums[r])) {
      std::fill_n(s.data + r * s.stride, s.columns, 0.0F);
      s.sums[r] = 0;
    }
    s.sums[r] = s.sums[r] == 0 ? 0 : 1 / s.sums[r];
  }
}

}  // namespace

int64_t Attention::workspace_floats(const Cpu& cpu, int threads) const {
  return threads * Workspace(cpu, *this).floats;
}

void Attention::run(const Cpu& cpu, Team& team, const Tensors& t, float* workspace) const {
  const int64_t all_heads = batch * heads;
  if (all_heads * queries == 0) return;
  const Workspace layout(cpu, *this);
  const Map times = cpu.simd.find("Mul");
  const int64_t padded_keys = round_up(keys, cpu.simd.lanes);  // whole vectors are quicker to store
  const auto strides = [&](int64_t rows, int64_t width) {
    return heads_last ? Strides{rows * heads * width, width, heads * width}
                      : Strides{heads * rows * width, rows * width, width};
  };
  const Strides q = strides(queries, depth), k = strides(keys, depth);
  const Strides v = strides(keys, value_depth), out = strides(queries, value_depth);

  // A head is cut among threads, each of which packs it anew, only if whole heads go unevenly.
  const int threads =
      team.threads_for(all_heads * product_cycles(cpu, queries, keys, depth + value_depth + 32));
  const int64_t bands = divide_up(queries, layout.band);
  const int64_t parts = all_heads >= 4 * threads
                            ? 1
                            : std::min(threads / std::gcd<int64_t>(all_heads, threads), bands);

  team.run(threads, all_heads * parts, [&](int64_t piece, int thread) {
    const int64_t head = piece / parts;
    const auto start = [&](const Strides& s, int64_t h) {
      return h / heads * s.batch + h % heads * s.head;
    };
    const auto at = [&](const Strides& s, int64_t row) { return start(s, head) + row * s.row; };
    float* packed_keys = workspace + thread * layout.floats;
    float* packed_values = packed_keys + layout.values;
    float *scores = packed_keys + layout.scores, *factors = packed_keys + layout.sums;
    if (queries > kFewQueries) pack(cpu.simd, {t.k + at(k, 0), 1, k.row}, depth, keys, packed_keys);
    // Dense rows of whole vectors may be a panel as they lie.
    const float* values = t.v + at(v, 0);
    if (v.row != value_depth || value_depth > cpu.simd.panel || value_depth % cpu.simd.lanes != 0 ||
        queries > kFewQueries) {
      pack(cpu.simd, {values, v.row, 1}, keys, value_depth, packed_values);
      values = packed_values;
    }

    const Range own = part_of(queries, parts, piece % parts);
    for (int64_t row = own.begin; row < own.end; row += layout.band) {
      const int64_t rows = std::min(layout.band, own.end - row);
      static constexpr float kNoMask = 0;
      const Strided bias = t.mask == nullptr ? Strided{&kNoMask, 0, 0}
                                             : Strided{t.mask + at(mask, row), mask.row, mask_step};
      // The next head arrives behind this one's arithmetic, since its stride defeats the hardware.
      // Other cores' rows come slowly, so each band fetches its share from all over the head.
      const auto fetch = [&](const float* data, const Strides& s, int64_t count, int64_t width) {
        if (!heads_last || parts > 1 || head + 1 == all_heads) return;
        const float* next = data + start(s, head + 1);
        for (int64_t i = row / layout.band; i < count; i += bands)
          prefetch(next + i * s.row, width);
      };
      fetch(t.k, k, keys, depth);
      if (queries > kFewQueries) {
        const Rows band{t.q + at(q, row), depth, q.row};
        multiply(cpu, {band, packed_keys, rows, padded_keys, {scores, layout.stride}});
      } else {
        for (int64_t i = 0; i < rows; ++i) {
          score_in_place(cpu, t.q + at(q, row + i), {t.k + at(k, 0), k.row}, keys, depth,
                         packed_keys, scores + i * layout.stride);
        }
      }
      fetch(t.v, v, keys, value_depth);
      weigh(cpu, {scores, rows, keys, layout.stride, scale, bias, factors}, nan_to_zero);
      fetch(t.q, q, queries, depth);
      // The results are fewer than the weights, so it is they that are normalised.
      float* results = t.out + at(out, row);
      multiply(cpu, {{scores, keys, layout.stride}, values, rows, value_depth, {results, out.row}});
      times({rows, value_depth, results, out.row, {{results, out.row}, {factors, 1, 0}}});
    }
  });
}

}  // namespace yoke::cpu
