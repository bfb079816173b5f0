// Attention as two products and a softmax over a band of queries at a time.
#include "attention.hpp"

#include <cmath>
#include <numeric>

#include "packing.hpp"
#include "product.hpp"

namespace yoke::cpu {
namespace {

// A decoder has too few queries to repay the packing of the keys and values.
bool has_few_queries(const Attention& a) {
  constexpr int64_t kFewQueries = 8;
  return a.queries <= kFewQueries;
}

// One thread's workspace: the packed keys and values or else a few queries' results, a band of
// scores, and its sums.
struct Workspace {
  int64_t band, stride, values, scores, sums, floats;

  Workspace(const Cpu& cpu, const Attention& a) {
    constexpr int64_t kTilesPerBand = 4;
    constexpr int64_t kApart = 32;  // threads share no cache line
    const bool is_few = has_few_queries(a);
    band = is_few ? a.queries : kTilesPerBand * cpu.simd.tile_rows;
    // An odd number of lines, so that the rows fall into different sets of the cache.
    stride = (divide_up(a.keys, kLineFloats) | 1) * kLineFloats;
    values = is_few ? 0 : packed_floats(cpu.simd, a.depth, a.keys);
    scores = values + (is_few ? band * round_up(a.value_depth, kLineFloats)
                              : packed_floats(cpu.simd, a.keys, a.value_depth));
    sums = scores + band * stride;
    floats = round_up(sums + band, kApart);
  }
};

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

// One run, in pieces that are each some queries of one head.
class Heads {
 public:
  Heads(const Cpu& cpu, const Attention& attention, const Attention::Tensors& tensors)
      : cpu_(cpu),
        a_(attention),
        t_(tensors),
        layout_(cpu, attention),
        times_(cpu.simd.find("Mul")),
        q_(strides(a_.queries, a_.depth)),
        k_(strides(std::max(a_.keys, t_.key_room), a_.depth)),
        v_(strides(std::max(a_.keys, t_.value_room), a_.value_depth)),
        out_(strides(a_.queries, a_.value_depth)) {}

  void run(Team& team, float* workspace) const {
    const int64_t cycles =
        product_cycles(cpu_, a_.queries, a_.keys, a_.depth + a_.value_depth + 32);
    const int threads = team.threads_for(count() * cycles);
    const int64_t parts =
        std::max(count_parts(threads), std::min(Team::pieces_for(1, cycles), bands()));
    team.run(threads, count() * parts, [&](int64_t piece, int thread) {
      const Range rows = part_of(a_.queries, parts, piece % parts);
      float* own = workspace + thread * layout_.floats;
      has_few_queries(a_) ? stream(piece / parts, rows, own)
                          : pack_and_multiply(piece / parts, rows, own);
    });
  }

 private:
  using Strides = Attention::Strides;

  int64_t count() const { return a_.batch * a_.heads; }
  int64_t bands() const { return divide_up(a_.queries, layout_.band); }

  Strides strides(int64_t rows, int64_t width) const {
    return a_.heads_last ? Strides{rows * a_.heads * width, width, a_.heads * width}
                         : Strides{a_.heads * rows * width, rows * width, width};
  }
  int64_t at(const Strides& s, int64_t head, int64_t row = 0) const {
    return head / a_.heads * s.batch + head % a_.heads * s.head + row * s.row;
  }

  // A head is cut among threads, each of which reads all of it, only if whole heads go unevenly.
  int64_t count_parts(int threads) const {
    if (has_few_queries(a_)) return std::clamp<int64_t>(threads / count(), 1, a_.queries);
    if (count() >= 4 * threads) return 1;
    return std::min(threads / std::gcd<int64_t>(count(), threads), bands());
  }

  Scores scores_of(int64_t head, Range rows, float* workspace) const {
    static constexpr float kNoMask = 0;
    const Strided bias = t_.mask == nullptr ? Strided{&kNoMask, 0, 0}
                                            : Strided{t_.mask + at(a_.mask, head, rows.begin),
                                                      a_.mask.row, a_.mask_step};
    return {workspace + layout_.scores, rows.size(), a_.keys, layout_.stride, a_.scale, bias,
            workspace + layout_.sums};
  }

  // The results are fewer than the weights, so it is they that are normalised.
  void normalize(const Scores& scores, Strided sums, float* results) const {
    times_({scores.rows, a_.value_depth, results, out_.row, {sums, {scores.sums, 1, 0}}});
  }

  void stream(int64_t head, Range rows, float* workspace) const {
    const Scores scores = scores_of(head, rows, workspace);
    const Streamed keys{t_.k + at(k_, head), a_.keys, a_.depth, k_.row, t_.bypasses};
    const Streamed values{t_.v + at(v_, head), a_.keys, a_.value_depth, v_.row, t_.bypasses};
    cpu_.simd.score_keys(keys, t_.q + at(q_, head, rows.begin), q_.row, scores);
    weigh(cpu_, scores, a_.nan_to_zero);
    cpu_.simd.mix_values(values, scores, workspace);
    normalize(scores, {workspace, round_up(a_.value_depth, cpu_.simd.lanes)},
              t_.out + at(out_, head, rows.begin));
  }

  void pack_and_multiply(int64_t head, Range own, float* workspace) const {
    float *keys = workspace, *values = workspace + layout_.values;
    pack(cpu_.simd, {t_.k + at(k_, head), 1, k_.row}, a_.depth, a_.keys, keys);
    pack(cpu_.simd, {t_.v + at(v_, head), v_.row, 1}, a_.keys, a_.value_depth, values);
    const int64_t padded_keys = round_up(a_.keys, cpu_.simd.lanes);  // whole vectors store quicker
    for (int64_t row = own.begin; row < own.end; row += layout_.band) {
      // The next head arrives behind this one's arithmetic, since its stride defeats the hardware.
      // Other cores' rows come slowly, so each band fetches its share from all over the head.
      const auto fetch = [&](const float* data, const Strides& s, int64_t rows, int64_t width) {
        if (!a_.heads_last || own.size() < a_.queries || head + 1 == count()) return;
        const float* next = data + at(s, head + 1);
        for (int64_t i = row / layout_.band, step = bands(); i < rows; i += step)
          prefetch(next + i * s.row, width);
      };
      const Scores scores =
          scores_of(head, {row, std::min(row + layout_.band, own.end)}, workspace);
      fetch(t_.k, k_, a_.keys, a_.depth);
      const Rows band{t_.q + at(q_, head, row), a_.depth, q_.row};
      multiply(cpu_, {band, keys, scores.rows, padded_keys, {scores.data, scores.stride}});
      fetch(t_.v, v_, a_.keys, a_.value_depth);
      weigh(cpu_, scores, a_.nan_to_zero);
      fetch(t_.q, q_, a_.queries, a_.depth);
      float* results = t_.out + at(out_, head, row);
      multiply(cpu_, {{scores.data, a_.keys, scores.stride},
                      values,
                      scores.rows,
                      a_.value_depth,
                      {results, out_.row}});
      normalize(scores, {results, out_.row}, results);
    }
  }

  const Cpu& cpu_;
  const Attention& a_;
  const Attention::Tensors& t_;
  Workspace layout_;
  Map times_;
  Strides q_, k_, v_, out_;
};

}  // namespace

int64_t Attention::workspace_floats(const Cpu& cpu, int threads) const {
  return threads * Workspace(cpu, *this).floats;
}

void Attention::run(const Cpu& cpu, Team& team, const Tensors& tensors, float* workspace) const {
  if (batch * heads * queries > 0) Heads(cpu, *this, tensors).run(team, workspace);
}

}  // namespace yoke::cpu
