// Attention and the LSTM against plain loops.
#include <numeric>

#include "harness.hpp"
#include "kernels/attention.hpp"
#include "kernels/lstm.hpp"

namespace yoke::cpu {
namespace {

YOKE_FOR_EACH_VARIANT(SequenceTest);

double dot(const float* a, const auto* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

Doubles plain_attention(const Attention& a, const Attention::Tensors& t) {
  Doubles out(a.batch * a.heads * a.queries * a.value_depth);
  for (int64_t i = 0; i < a.batch * a.heads * a.queries; ++i) {
    const int64_t query = i % a.queries, h = i / a.queries % a.heads, b = i / a.queries / a.heads;
    const auto row = [&](int64_t r, int64_t rows) {
      return a.heads_last ? (b * rows + r) * a.heads + h : (b * a.heads + h) * rows + r;
    };
    Doubles weights(a.keys);
    for (int64_t k = 0; k < a.keys; ++k) {
      const double mask =
          t.mask[b * a.mask.batch + h * a.mask.head + query * a.mask.row + k * a.mask_step];
      const double score =
          dot(t.q + row(query, a.queries) * a.depth, t.k + row(k, t.key_room) * a.depth, a.depth);
      weights[k] = std::exp(a.scale * score + mask);
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    if (sum == 0 && a.nan_to_zero) continue;
    for (int64_t k = 0; k < a.keys; ++k) {
      for (int64_t d = 0; d < a.value_depth; ++d) {
        out[row(query, a.queries) * a.value_depth + d] +=
            weights[k] / sum * t.v[row(k, t.value_room) * a.value_depth + d];
      }
    }
  }
  return out;
}

TEST_P(SequenceTest, Attention) {
  // Each mask's first row is all -inf.
  const Attention cases[] = {
      {2, 3, 29, 70, 9, 21, {70, 0, 0}, 1, 0.3F, true, false},
      {1, 2, 53, 17, 32, 32, {0, 0, 17}, 1, 0.2F, false, true},
      {2, 7, 1, 5, 3, 2, {35, 5, 0}, 1, 1, true, true},
      {1, 2, 3, 37, 19, 16, {0, 0, 37}, 1, 0.2F, false, true},
      {2, 3, 8, 43, 40, 35, {43, 0, 0}, 1, 0.2F, true, false},
      {1, 1, 7, 300, 64, 64, {0, 0, 300}, 1, 0.1F, false, true},
      {1, 2, 9, 0, 4, 4, {}, 1, 1, true, true},
      {1, 1, 4, 1, 2, 2, {0, 0, 1}, 0, 1, false, false},
      {1, 9, 30, 33, 16, 5, {0, 0, 1}, 0, 0.2F, true, true},
      {1, 2, 5, 0, 4, 4, {}, 1, 1, true, true},
      {1, 2, 3, 0, 4, 4, {}, 1, 1, false, false},
  };
  for (const Attention& a : cases) {
    const int64_t heads = a.batch * a.heads;
    const int64_t key_room = a.keys + a.keys % 3, value_room = a.keys + a.keys % 2;
    const Floats q = random(heads * a.queries * a.depth), k = random(heads * key_room * a.depth);
    const Floats v = random(heads * value_room * a.value_depth);
    Floats mask = random(heads * a.queries * a.keys);
    std::fill_n(mask.begin(), a.keys, -kInfinity);
    Floats out = unwritten(heads * a.queries * a.value_depth);
    Floats workspace = unwritten(a.workspace_floats(cpu(), kThreads));
    const Attention::Tensors tensors{q.data(),   k.data(), v.data(),   mask.data(),
                                     out.data(), key_room, value_room, a.keys % 2 == 1};
    with_team([&](Team& team) { a.run(cpu(), team, tensors, workspace.data()); });
    EXPECT_TRUE(is_close(out, plain_attention(a, tensors))) << a.keys << " keys";
  }
}

struct LstmResults {
  Doubles y, h, c;
};

// Takes the weights as ONNX stores them.
LstmResults plain_lstm(const Lstm& l, const Lstm::Tensors& t) {
  const int64_t n = l.hidden, directions = l.directions(), states = directions * l.batch * n;
  LstmResults r{Doubles(l.steps * states), Doubles(t.initial_h, t.initial_h + states),
                Doubles(t.initial_c, t.initial_c + states)};
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  for (int64_t i = 0; i < directions * l.batch; ++i) {
    const int64_t d = l.batch_first ? i % directions : i / l.batch;
    const int64_t b = l.batch_first ? i / directions : i % l.batch;
    const bool backwards = d == 1 || l.direction == Lstm::Direction::reverse;
    double *h = &r.h[i * n], *c = &r.c[i * n];
    for (int64_t step = 0; step < t.lengths[b]; ++step) {
      const int64_t time = backwards ? t.lengths[b] - 1 - step : step;
      const float* x = t.x + (l.batch_first ? b * l.steps + time : time * l.batch + b) * l.inputs;
      Doubles gates(4 * n);
      for (int64_t g = 0; g < 4 * n; ++g) {
        const int64_t row = d * 4 * n + g;
        gates[g] = dot(t.w + row * l.inputs, x, l.inputs) + dot(t.r + row * n, h, n) +
                   t.bias[d * 8 * n + g] + t.bias[d * 8 * n + 4 * n + g];
      }
      const int64_t row = l.batch_first ? (b * l.steps + time) * directions + d
                                        : (time * directions + d) * l.batch + b;
      for (int64_t u = 0; u < n; ++u) {
        c[u] = sigmoid(gates[2 * n + u]) * c[u] + sigmoid(gates[u]) * std::tanh(gates[3 * n + u]);
        r.y[row * n + u] = h[u] = sigmoid(gates[n + u]) * std::tanh(c[u]);
      }
    }
  }
  return r;
}

TEST_P(SequenceTest, Lstm) {
  using enum Recurrence::Direction;
  for (const Lstm& l : {Lstm{5, 1, 3, 2, forward}, Lstm{6, 3, 7, 83, reverse},
                        Lstm{4, 8, 19, 150, both}, Lstm{4, 3, 19, 150, both},
                        Lstm{3, 14, 5, 70, forward, true}, Lstm{7, 2, 5, 17, both, true}}) {
    const int64_t rows = l.directions() * 4 * l.hidden,
                  states = l.directions() * l.batch * l.hidden;
    const Floats x = random(l.steps * l.batch * l.inputs), bias = random(2 * rows);
    const Floats w = random(rows * l.inputs), r = random(rows * l.hidden, 0.2F);
    const Floats h0 = random(states), c0 = random(states);
    std::vector<int32_t> lengths(l.batch);
    for (int64_t b = 0; b < l.batch; ++b) lengths[b] = l.steps - b % l.steps;
    Floats y = unwritten(l.steps * states), h = unwritten(states), c = unwritten(states);
    Lstm::Tensors t{x.data(),  w.data(),  r.data(), bias.data(), lengths.data(),
                    h0.data(), c0.data(), y.data(), h.data(),    c.data()};
    const LstmResults expected = plain_lstm(l, t);

    const Floats w_panels = packed(l.w_packing(), w), r_panels = packed(l.r_packing(), r);
    t.w = w_panels.data();
    t.r = r_panels.data();
    Floats workspace = unwritten(l.workspace_floats());
    with_team([&](Team& team) { l.run(cpu(), team, t, workspace.data()); });
    EXPECT_TRUE(is_close(y, expected.y)) << l.hidden << " units";
    EXPECT_TRUE(is_close(h, expected.h)) << l.hidden << " units";
    EXPECT_TRUE(is_close(c, expected.c)) << l.hidden << " units";

    lengths[0] = l.steps + 1;
    EXPECT_THROW(with_team([&](Team& team) { l.run(cpu(), team, t, workspace.data()); }),
                 sdk::Error);
  }
}

}  // namespace
}  // namespace yoke::cpu
