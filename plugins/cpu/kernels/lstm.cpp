// Runs an LSTM as one large product for its inputs, and then its steps with all threads in
// lockstep.
#include "lstm.hpp"

#include "product.hpp"

namespace yoke::cpu {
namespace {

// Calls body(ours, theirs) with the offsets of each state vector: in [direction, batch, unit], and
// in the layout of ONNX's initial and final states.
template <class Body>
void for_states(const Lstm& lstm, Body body) {
  for (int64_t d = 0; d < lstm.directions(); ++d) {
    for (int64_t b = 0; b < lstm.batch; ++b) {
      const int64_t ours = d * lstm.batch + b;
      const int64_t theirs = lstm.batch_first ? b * lstm.directions() + d : ours;
      body(ours * lstm.hidden, theirs * lstm.hidden);
    }
  }
}

}  // namespace

int64_t Lstm::workspace_floats() const { return (4 * steps + 7) * directions() * batch * hidden; }

void Lstm::run(const Cpu& cpu, Team& team, const Tensors& t, float* workspace) const {
  check_lengths(t.lengths, batch, steps);
  if (batch == 0) return;
  const int64_t width = directions() * 4 * hidden, state_floats = directions() * batch * hidden;
  float* cell = workspace;
  const auto h_before = [=](int64_t step) { return cell + (1 + step % 2) * state_floats; };
  float* gates = cell + 3 * state_floats;    // [direction, batch, gate, unit]
  float* from_x = gates + 4 * state_floats;  // a row for each row of x

  const auto start = [&](const float* from, float* to) {
    if (from == nullptr) std::fill_n(to, state_floats, 0.0F);
    if (from == nullptr) return;
    for_states(*this, [&](int64_t ours, int64_t i) { std::copy_n(from + i, hidden, to + ours); });
  };
  start(t.initial_h, h_before(0));
  start(t.initial_c, cell);
  multiply(cpu, team, {{t.x, inputs, inputs}, t.w, steps * batch, width, {from_x, width}});

  const int64_t gate_floats = r_packing().group_floats(cpu.simd);
  const int64_t step_stride = batch_first ? width : batch * width;
  const int64_t batch_stride = batch_first ? steps * width : width;

  // Advances some of one direction's units.
  const auto advance = [&](int64_t step, int64_t d, Range units) {
    const bool backwards = direction == Direction::reverse || d == 1;
    const int64_t time = backwards ? steps - 1 - step : step;
    const auto y_of = [&](int64_t b) {
      const int64_t row = batch_first ? (b * steps + time) * directions() + d
                                      : (time * directions() + d) * batch + b;
      return t.y + row * hidden + units.begin;
    };
    const float* h = h_before(step);
    float* next_h = h_before(step + 1);
    float* sums = gates + d * batch * 4 * hidden;
    const Epilogue add_x{.out = sums,
                         .out_stride = 4 * hidden,
                         .residual = from_x + time * step_stride + d * 4 * hidden,
                         .residual_stride = batch_stride};
    // Other cores hold much of what this step reads and writes, and of what the next reads.
    prefetch(h + d * batch * hidden, batch * hidden);
    prefetch<true>(next_h + d * batch * hidden + units.begin, units.size());
    if (t.y != nullptr) prefetch<true>(y_of(0), units.size());
    for (int64_t i = 0; i < 4; ++i) {
      // Every other step goes backwards, and so begins with the weights that are still cached.
      const int64_t gate = step % 2 == 0 ? i : 3 - i;
      prefetch(static_cast<const float*>(add_x.residual) +
                   (backwards ? -step_stride : step_stride) + gate * hidden + units.begin,
               units.size());
      const Product p{.a = {h + d * batch * hidden, hidden, hidden},
                      .b = t.r + (d * 4 + gate) * gate_floats,
                      .rows = batch,
                      .columns = hidden,
                      .epilogue = add_x.from(0, gate * hidden)};
      multiply(cpu, p, {0, batch}, units);
    }
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t state = (d * batch + b) * hidden + units.begin;
      const bool live = t.lengths == nullptr || time < t.lengths[b];
      if (live) {
        const float* bias = t.bias == nullptr ? nullptr : t.bias + d * 8 * hidden + units.begin;
        cpu.simd.lstm_cells({units.size(), hidden, sums + b * 4 * hidden + units.begin, bias,
                             cell + state, next_h + state});
      } else {
        std::copy_n(h + state, units.size(), next_h + state);
      }
      if (t.y == nullptr) continue;
      float* y = y_of(b);
      live ? std::copy_n(next_h + state, units.size(), y) : std::fill_n(y, units.size(), 0.0F);
    }
  };

  const int64_t cycles = product_cycles(cpu, batch, 4 * hidden, hidden) * directions();
  const int64_t panels = divide_up(hidden, cpu.simd.panel), shares = directions() * panels;
  const int for_all = team.threads_for(steps * cycles);
  const auto for_each = static_cast<int>(std::clamp<int64_t>(shares, 1, team.threads_for(cycles)));
  if (for_each <= directions()) {  // no thread needs to wait for another
    team.run(for_all, directions(), [&](int64_t d, int) {
      for (int64_t step = 0; step < steps; ++step) advance(step, d, {0, hidden});
    });
  } else {
    team.lockstep(for_each, steps, [&](int64_t step, int part) {
      const Range own = part_of(shares, for_each, part);
      for (int64_t d = 0; d < directions(); ++d) {
        const Range units{std::max<int64_t>(own.begin - d * panels, 0) * cpu.simd.panel,
                          std::min((own.end - d * panels) * cpu.simd.panel, hidden)};
        if (units.size() > 0) advance(step, d, units);
      }
    });
  }

  const auto finish = [&](const float* from, float* to) {
    if (to == nullptr) return;
    for_states(*this, [&](int64_t ours, int64_t i) { std::copy_n(from + ours, hidden, to + i); });
  };
  finish(h_before(steps), t.y_h);
  finish(cell, t.y_c);
}

}  // namespace yoke::cpu
