// Matrix products on all threads: the one scheme by which they are cut to fit caches and cores.
#pragma once

#include "cpu.hpp"
#include "team.hpp"

namespace yoke::cpu {

// A slice of a panel takes a quarter of the cache. The next slice, as it arrives, takes another.
inline int64_t max_depth(const Cpu& cpu) { return cpu.cache_floats / 4 / cpu.simd.panel; }

// The longer of the time for the arithmetic and the time to bring b from the second-level cache.
inline int64_t product_cycles(const Cpu& cpu, int64_t rows, int64_t columns, int64_t depth) {
  return std::max<int64_t>(rows, 2) * divide_up(columns, cpu.simd.lanes) * (depth + 4) / 2;
}

// Part of one product, on the calling thread. `columns` starts on a panel.
inline void multiply(const Cpu& cpu, const Product& p, Range rows, Range columns) {
  cpu[p.panels.form].multiply(p, rows, columns, max_depth(cpu));
}

inline void multiply(const Cpu& cpu, const Product& p) {
  multiply(cpu, p, {0, p.rows}, {0, p.columns});
}

// Computes `count` products of the size of `first`; select(i, p) turns a copy of it into the ith.
void multiply(const Cpu& cpu, Team& team, const Product& first, int64_t count = 1,
              Borrowed<int64_t, Product&> select = {});

}  // namespace yoke::cpu
