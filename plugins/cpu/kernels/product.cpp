// Cuts matrix products into pieces for a team.
#include "product.hpp"

namespace yoke::cpu {
namespace {

// Part `index` of a range that is cut at multiples of `unit`.
Range cut(Range whole, int64_t unit, int64_t parts, int64_t index) {
  const Range units = part_of(divide_up(whole.size(), unit), parts, index);
  return {whole.begin + units.begin * unit, std::min(whole.begin + units.end * unit, whole.end)};
}

// The rows are divided evenly into zones, each zone into bands, and each band into strips of
// panels. A thread gets a contiguous share of these pieces: with a zone each, the threads keep
// their own rows from one layer to the next, and with one zone for all they divide the weights.
struct Grid {
  int64_t zones = 1, bands = 1, strips = 1;

  int64_t pieces() const { return zones * bands * strips; }
};

// Sharing out panels suits few rows, since each weight then comes from memory to one core only.
// But the result is left in strips, and whatever reads it next must fetch them from other cores.
int64_t count_zones(const Cpu& cpu, const Product& p, int64_t count, int threads) {
  // How many tiles' arithmetic hides the fetch of their panel, from memory or from a shared cache.
  constexpr int64_t kTilesToHideMemory = 8, kTilesToHideCache = 4;
  const bool small = p.b_words() <= cpu.cache_floats;
  const int64_t tiles = divide_up(p.rows, cpu.simd.tile_rows);
  if (count >= 4 * threads || count % threads == 0) return 1;
  const bool is_one_band = p.rows * p.a.length <= cpu.cache_floats / 2;
  if (p.is_read_by_columns && is_one_band && p.columns % (threads * cpu.simd.panel) == 0) return 1;
  if (tiles >= threads * (small ? kTilesToHideCache : kTilesToHideMemory)) return threads;

  // The fewest zones with which the busiest thread has little more than its due.
  const int64_t panels = divide_up(p.columns, cpu.simd.panel);
  const int64_t most = std::min<int64_t>(threads, tiles);
  for (int64_t zones = 1; zones < most; ++zones) {
    const int64_t busiest = divide_up(count * zones * panels, threads) * cpu.simd.panel;
    if (15 * busiest * threads <= 16 * count * zones * p.columns) return zones;
  }
  return most;
}

Grid choose_grid(const Cpu& cpu, const Product& p, int64_t count, int threads, int64_t cycles) {
  constexpr int64_t kTilesToRepaySlice = 8;
  Grid grid{.zones = count_zones(cpu, p, count, threads)};
  const int64_t rows = divide_up(p.rows, grid.zones);
  const int64_t panels = divide_up(p.columns, cpu.simd.panel);
  const int64_t wanted = divide_up(Team::pieces_for(threads, cycles), count * grid.zones);

  // A band's rows and results stay in the cache while every panel passes over them. Where all the
  // panels stay there too, more bands cost nothing.
  const bool resident =
      p.b_words() <= cpu.cache_floats / 4 && !(p.is_read_by_columns && grid.zones == 1);
  const int64_t fitting = divide_up(rows * (p.a.length + (resident ? p.columns : 0)),
                                    cpu.cache_floats / (resident ? 16 : 2));
  const int64_t most = std::max<int64_t>(rows / (kTilesToRepaySlice * cpu.simd.tile_rows), 1);
  grid.bands = std::clamp<int64_t>(resident ? std::max(wanted, fitting) : fitting, 1, most);
  grid.strips = divide_up(wanted, grid.bands);
  if (grid.zones < threads ? panels < 2 * grid.strips : panels < grid.strips) grid.strips = panels;
  // A single row takes several panels at once. It waits on memory, which one thread cannot keep
  // busy, so no piece is larger: the threads then end together.
  constexpr int64_t kRowPanels = 4;
  if (rows == 1 && panels > threads) {
    const int64_t strips = threads * std::max<int64_t>(panels / threads / kRowPanels, 1);
    grid.strips = p.b_words() > threads * cpu.cache_floats ? strips : std::min(grid.strips, strips);
  }
  return grid;
}

}  // namespace

void multiply(const Cpu& cpu, Team& team, const Product& first, int64_t count,
              Borrowed<int64_t, Product&> select) {
  if (first.rows == 0 || first.columns == 0 || count == 0) return;
  const int64_t cycles = count * product_cycles(cpu, first.rows, first.columns, first.a.depth());
  const int threads = team.threads_for(cycles);
  if (threads == 1 && count == 1 && first.rows <= cpu.simd.tile_rows) return multiply(cpu, first);

  const Grid grid = choose_grid(cpu, first, count, threads, cycles);
  const int64_t pieces = count * grid.pieces();
  team.run(threads, pieces, [&](int64_t piece, int thread) {
    Product p = first;
    if (piece + 1 == part_of(pieces, threads, thread).end) p.next = team.expected(threads, thread);
    if (piece >= grid.pieces()) select(piece / grid.pieces(), p);
    const int64_t band = piece / grid.strips;
    const Range zone = part_of(p.rows, grid.zones, band / grid.bands % grid.zones);
    multiply(cpu, p, cut(zone, cpu.simd.tile_rows, grid.bands, band % grid.bands),
             cut({0, p.columns}, cpu.simd.panel, grid.strips, piece % grid.strips));
  });
}

}  // namespace yoke::cpu
