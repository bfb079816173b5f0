// Stages part of a strided matrix as an operand of the tile primitive.

// Lines past the last may be anything, since their sums are dropped. Steps past the depth are zero.
typedef struct {
  global const ELEMENT* data;
  int lines, depth, line_stride, k_stride;
} Operand;

INLINE int staged_line(bool are_columns, int line) {
  return are_columns ? line_of_column(line) : line;
}

// WIDE_ROWS are float32 though ELEMENT is not, whatever their Operand says.
#if WIDE_ROWS
INLINE void put_row_chunk(local float* staged, int lines, int line, int chunk,
                          global const float* from, bool inside) {
  const float8 block = inside ? load_float(from) : (float8)0.0f;
  const float values[CHUNK] = ELEMENTS_OF(block);
  put_values(staged, lines, line, chunk, values);
}
#else
#define put_row_chunk put_chunk
#endif

// `chunked` promises that lines are contiguous and aligned, and can be read to a chunk's end.
INLINE void stage_lines(local float* staged, bool are_columns, bool chunked, Operand x,
                        int first_line, int front) {
  const int lines = are_columns ? TILE_COLUMNS : TILE_ROWS;
  float values[PASSES(TILE_ROWS + TILE_COLUMNS)][CHUNK];
  UNROLL for (int pass = 0; pass < PASSES(lines); ++pass) {
    const int line = first_line + line_in(pass), k = front + chunk_in(pass) * CHUNK;
    global const ELEMENT* from = x.data + min(line, x.lines - 1) * x.line_stride;
    if (chunked) {
      const bool inside = (k < x.depth) & (line < x.lines);
#if WIDE_ROWS
      if (!are_columns) {
        global const float* row = (global const float*)x.data + (from - x.data);
        put_row_chunk(staged, lines, line_in(pass), chunk_in(pass), row + (k < x.depth ? k : 0),
                      inside);
        continue;
      }
#endif
      put_chunk(staged, lines, staged_line(are_columns, line_in(pass)), chunk_in(pass),
                from + (k < x.depth ? k : 0), inside);
      continue;
    }
    UNROLL for (int i = 0; i < CHUNK; ++i) {
      values[pass][i] = k + i < x.depth ? TYPED(read, ELEMENT)(from + (k + i) * x.k_stride) : 0.0f;
    }
  }
  // Only now, so that the reads of all passes are on their way together.
  UNROLL for (int pass = 0; !chunked && pass < PASSES(lines); ++pass) {
    put_values(staged, lines, staged_line(are_columns, line_in(pass)), chunk_in(pass),
               values[pass]);
  }
}

// The same for columns that lie side by side in whole blocks. An item transposes a block by a
// chunk.
INLINE void stage_across(local float* staged, Operand x, int first_line, int front) {
  for (int i = get_local_id(0); i < TILE_COLUMNS / 8 * CHUNKS; i += GROUP) {
    const int line = i % (TILE_COLUMNS / 8) * 8, chunk = i / (TILE_COLUMNS / 8);
    global const ELEMENT* from = x.data + min(first_line + line, x.lines - 8);
    float values[8][CHUNK];
    UNROLL for (int step = 0; step < CHUNK; ++step) {
      const int k = front + chunk * CHUNK + step;
      const float8 block = TYPED(load, ELEMENT)(from + min(k, x.depth - 1) * x.k_stride);
      const float elements[8] = ELEMENTS_OF(block);
      UNROLL for (int j = 0; j < 8; ++j) values[j][step] = k < x.depth ? elements[j] : 0.0f;
    }
    UNROLL for (int j = 0; j < 8; ++j) {
      put_values(staged, TILE_COLUMNS, line_of_column(line + j), chunk, values[j]);
    }
  }
}
