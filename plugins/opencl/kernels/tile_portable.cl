// The tile primitive in plain OpenCL C: ROW_LANES x COLUMN_LANES work-items, each with a block of
// sums in registers. tile.cl describes the interface.

// Operands are staged as floats, by k. The padding spreads a transposing write over the banks.
#define PITCH(lines) ((lines) + 4)
#define STAGED_WORDS(lines) (DEPTH * PITCH(lines))
#define LOCAL_WORDS(name, count) local float name[count] __attribute__((aligned(16)))

INLINE int row_of(int r) { return (int)get_local_id(0) / COLUMN_LANES * ROWS + r; }
INLINE int column_lane(void) { return get_local_id(0) % COLUMN_LANES; }
INLINE int column_of(int span) { return (span * COLUMN_LANES + column_lane()) * 8; }
INLINE int line_of_column(int column) { return column; }

INLINE void put_values(local float* staged, int lines, int line, int chunk, const float* values) {
#pragma unroll
  for (int i = 0; i < CHUNK; ++i) {
    staged[(chunk * CHUNK + i) * PITCH(lines) + line] = values[i];
  }
}

INLINE void put_chunk(local float* staged, int lines, int line, int chunk,
                      global const ELEMENT* from, bool inside) {
#if CHUNK == 8
  const float8 block = inside ? TYPED(load, ELEMENT)(from) : (float8)0.0f;
  const float values[CHUNK] = ELEMENTS_OF(block);
#else
  float values[CHUNK];
  vstore4(inside ? *(global const float4*)from : (float4)0.0f, 0, values);
#endif
  put_values(staged, lines, line, chunk, values);
}

#define COMMIT_CHUNKS()
#define AWAIT_CHUNKS(pending) barrier(CLK_LOCAL_MEM_FENCE)

// It is aligned to half its size, which a GPU must be told. Oclgrind cannot join the halves.
INLINE float8 staged_block(local const float* from) {
#if CPU_DEVICE
  return vload8(0, from);
#else
  return (float8)(*(local const float4*)from, *(local const float4*)(from + 4));
#endif
}

INLINE void start_product(local const float* a, local const float* b, Sums sums) {}

INLINE void finish_product(local const float* a, local const float* b, Sums sums) {
  float8 blocks[ROWS][SPANS];
  FOR_EACH_BLOCK(r, s) blocks[r][s] = vload8(0, sums[r][s]);
  UNROLL for (int k = 0; k < DEPTH; ++k) {
#pragma unroll
    for (int s = 0; s < SPANS; ++s) {
      const float8 right = staged_block(b + k * PITCH(TILE_COLUMNS) + column_of(s));
#pragma unroll
      for (int r = 0; r < ROWS; ++r) blocks[r][s] += a[k * PITCH(TILE_ROWS) + row_of(r)] * right;
    }
  }
  FOR_EACH_BLOCK(r, s) vstore8(blocks[r][s], 0, sums[r][s]);
}

// OpenCL orders nothing between the work-groups of one launch, so a second launch does the rest.
INLINE bool arrives_last(global int* counter, int groups, local float* spare) { return false; }
