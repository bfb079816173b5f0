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

int64_t Lstm::workspace_floats() const {
  return ((4 * steps + 8) * batch + 4) * directions() * hidden;
}

void Lstm::run(const Cpu& cpu, Team& team, const Tensors& t, float* workspace) const {
  check_lengths(t.lengths, batch, steps);
  if (batch == 0) return;
  const int64_t width = directions() * 4 * hidden, state_floats = directions() * batch * hidden;
  float* cell = workspace;
  const auto h_before = [=](int64_t step) { return cell + (1 + step % 2) * state_floats; };
  float* blocks = cell + 3 * state_floats;
  float* bias = blocks + 5 * state_floats;
  float* from_x = bias + width;  // a row for each row of x

  const auto start = [&](const float* from, float* to) {
    if (from == nullptr) std::fill_n(to, state_floats, 0.0F);
    if (from == nullptr) return;
    for_states(*this, [&](int64_t ours, int64_t i) { std::copy_n(from + i, hidden, to + ours); });
  };
  start(t.initial_h, h_before(0));
  start(t.initial_c, cell);
  if (t.bias != nullptr) {  // ONNX has one for the inputs and one for the state
    const int64_t half = 4 * hidden;
    cpu.simd.find("Add")(
        {directions(), half, bias, half, {{t.bias, 2 * half}, {t.bias + half, 2 * half}}});
  }
  const Epilogue add_bias{
      .out = from_x, .out_stride = width, .bias = t.bias == nullptr ? nullptr : bias};
  multiply(cpu, team, {{t.x, inputs, inputs}, t.w, steps * batch, width, add_bias});

  const int64_t gate_floats = r_packing().group_floats(cpu.simd);
  const int64_t step_stride = batch_first ? width : batch * width;
  const int64_t batch_stride = batch_first ? steps * width : width;

  // Advances some units of some sequences, in one direction.
  const auto advance = [&](int64_t step, int64_t d, Range rows, Range units) {
    const bool backwards = direction == Direction::reverse || d == 1;
    const int64_t time = backwards ? steps - 1 - step : step;
    const auto y_of = [&](int64_t b) {
      const int64_t row = batch_first ? (b * steps + time) * directions() + d
                                      : (time * directions() + d) * batch + b;
      return t.y + row * hidden + units.begin;
    };
    const float* h = h_before(step);
    float* next_h = h_before(step + 1);
    // These units have a block of their own, since prefetchers would pull a neighbour's lines to
    // and fro. Each sequence has a row in it: the four gates' sums, and then the cells.
    float* block = blocks + (d * hidden + units.begin) * batch * 5;
    const int64_t stride = 5 * units.size();
    const float* x = from_x + time * step_stride + d * 4 * hidden;
    const float* next_x = x + (backwards ? -step_stride : step_stride);
    // Other cores hold much of what this step reads and writes, and of what the next reads.
    prefetch(h + (d * batch + rows.begin) * hidden, rows.size() * hidden);
    for (int64_t i = 0; i < 4; ++i) {
      // Every other step goes backwards, and so begins with the weights that are still cached.
      const int64_t gate = step % 2 == 0 ? i : 3 - i;
      prefetch(next_x + rows.begin * batch_stride + gate * hidden + units.begin, units.size());
      const Range some = part_of(rows.size(), 4, i);
      for (int64_t b = rows.begin + some.begin; b < rows.begin + some.end; ++b) {
        prefetch<true>(next_h + (d * batch + b) * hidden + units.begin, units.size());
        if (t.y != nullptr) prefetch<true>(y_of(b), units.size());
      }
      const Product p{.a = {h + d * batch * hidden, hidden, hidden},
                      .b = t.r + (d * 4 + gate) * gate_floats,
                      .rows = batch,
                      .columns = hidden,
                      .epilogue = {.out = block + gate * units.size() - units.begin,
                                   .out_stride = stride,
                                   .residual = x + gate * hidden,
                                   .residual_stride = batch_stride}};
      multiply(cpu, p, rows, units);
    }
    for (int64_t b = rows.begin; b < rows.end; ++b) {
      const int64_t state = (d * batch + b) * hidden + units.begin;
      const bool live = t.lengths == nullptr || time < t.lengths[b];
      float *sums = block + b * stride, *cells = sums + 4 * units.size();
      if (step == 0) std::copy_n(cell + state, units.size(), cells);
      if (live) {
        cpu.simd.lstm_cells({units.size(), sums, cells, next_h + state});
      } else {
        std::copy_n(h + state, units.size(), next_h + state);
      }
      if (step == steps - 1) std::copy_n(cells, units.size(), cell + state);
      if (t.y == nullptr) continue;
      float* y = y_of(b);
      live ? std::copy_n(next_h + state, units.size(), y) : std::fill_n(y, units.size(), 0.0F);
    }
  };

  const int64_t cycles = product_cycles(cpu, batch, 4 * hidden, hidden) * directions();
  const int64_t panels = divide_up(hidden, cpu.simd.panel), shares = directions() * panels;
  const int for_all = team.threads_for(steps * cycles);
  const auto for_each = static_cast<int>(std::clamp<int64_t>(shares, 1, team.threads_for(cycles)));
  // No thread need wait for another if each has whole sequences. It then reads all the weights of
  // its direction in every step, which pays if they are in its cache and serve enough rows. Up to
  // twice as many can come from the next cache behind the arithmetic, if that takes long enough.
  const int64_t bands = divide_up(for_all, directions());
  const int64_t room = cpu.cache_floats * (batch / bands >= cpu.simd.lanes / 2 ? 2 : 1);
  const bool by_rows = 4 * hidden * hidden <= room && batch / bands > cpu.simd.tile_rows / 2;
  if (by_rows || for_each <= directions()) {
    const int64_t parts = std::min(bands, batch);
    team.run(for_all, directions() * parts, [&](int64_t piece, int) {
      const Range rows = part_of(batch, parts, piece % parts);
      for (int64_t step = 0; step < steps; ++step) advance(step, piece / parts, rows, {0, hidden});
    });
  } else {
    team.lockstep(for_each, steps, [&](int64_t step, int part) {
      const Range own = part_of(shares, for_each, part);
      for (int64_t d = 0; d < directions(); ++d) {
        const Range units{std::max<int64_t>(own.begin - d * panels, 0) * cpu.simd.panel,
                          std::min((own.end - d * panels) * cpu.simd.panel, hidden)};
        if (units.size() > 0) advance(step, d, {0, batch}, units);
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
