// A batch of tiled matrix products, with an epilogue. STAGES slices of the depth are in local
// memory or on their way there. Several groups may share one tile's depth. The elements of a are of
// type A, and those of b of type ELEMENT.
//
// The file before this one says where the matrices lie. It defines Problem and Reader, and:
//   open_reader(reader, problem, tiles, batch, top, a, b)  what an item needs to stage its chunks
//   stage_rows(problem, reader, staged, front)
//   stage_columns(problem, reader, staged, left, front)
//   find_site(site, problem, tiles, batch, row, column)
// None returns a struct, which Oclgrind cannot run once it is inlined.

#define STAGE_WORDS (STAGED_WORDS(TILE_ROWS) + STAGED_WORDS(TILE_COLUMNS))

// Stages the slice at `front`, unless that is past the `end`.
INLINE void fetch(const Problem* p, const Reader* reader, local float* stage, int left, int front,
                  int end) {
  if (front < end) {
    stage_rows(p, reader, stage, front);
    stage_columns(p, reader, stage + STAGED_WORDS(TILE_ROWS), left, front);
  }
  COMMIT_CHUNKS();
}

// Where an item keeps half a block of one share of a tile. Neighbours' halves are neighbours.
INLINE int slot_of(int share, int r, int s, int upper) {
  return (((share * ROWS + r) * SPANS + s) * 2 + upper) * GROUP + get_local_id(0);
}

kernel FIXED_GROUP void product(Tiles tiles, TENSOR(shares), global int* counters, Problem problem,
                                TENSOR(a), TENSOR(b) WRITER_PARAMETERS) {
  LOCAL_WORDS(staged, STAGES * STAGE_WORDS);

  int tile = get_group_id(0);
  const int share = tiles.only_add ? 0 : peel(&tile, tiles.shares);
  int batch = tile;
  const int left = peel(&batch, tiles.column_tiles) * TILE_COLUMNS;
  const int top = peel(&batch, tiles.row_tiles) * TILE_ROWS;
  const int begin = share * tiles.share_depth;
  const int end = tiles.only_add ? 0 : min(begin + tiles.share_depth, tiles.depth);

  Reader reader;
  open_reader(&reader, &problem, &tiles, batch, top, DATA(A, a), DATA(ELEMENT, b));
#pragma unroll 1
  for (int stage = 0; stage < STAGES - 1; ++stage) {
    fetch(&problem, &reader, staged + stage * STAGE_WORDS, left, begin + stage * DEPTH, end);
  }
  Sums sums = {0};
  local float *current = staged, *spent = staged + (STAGES - 1) * STAGE_WORDS;
#pragma unroll 1
  for (int front = begin; front < end; front += DEPTH) {
    AWAIT_CHUNKS(STAGES - 2);
    start_product(current, current + STAGED_WORDS(TILE_ROWS), sums);
    fetch(&problem, &reader, spent, left, front + (STAGES - 1) * DEPTH, end);
    finish_product(current, current + STAGED_WORDS(TILE_ROWS), sums);
    spent = current;
    current = current == staged + (STAGES - 1) * STAGE_WORDS ? staged : current + STAGE_WORDS;
  }

  if (tiles.shares.value > 1) {
    global float4* shares = DATA(float4, shares);
    const int first = tile * tiles.shares.value;
    if (!tiles.only_add) {
      FOR_EACH_BLOCK(r, s) {
        const float* x = sums[r][s];
        shares[slot_of(first + share, r, s, 0)] = (float4)(x[0], x[1], x[2], x[3]);
        shares[slot_of(first + share, r, s, 1)] = (float4)(x[4], x[5], x[6], x[7]);
      }
      if (!arrives_last(counters + tile, tiles.shares.value, staged)) return;
    }
    // Always in the same order, so that results repeat exactly.
    FOR_EACH_SUM(r, s, i) sums[r][s][i] = 0.0f;
#pragma unroll SHARES_AT_ONCE
    for (int other = first; other < first + tiles.shares.value; ++other) {
      FOR_EACH_BLOCK(r, s) {
        const float4 x = shares[slot_of(other, r, s, 0)], y = shares[slot_of(other, r, s, 1)];
        const float part[8] = {x.s0, x.s1, x.s2, x.s3, y.s0, y.s1, y.s2, y.s3};
        UNROLL for (int i = 0; i < 8; ++i) sums[r][s][i] += part[i];
      }
    }
  }

  // All reads come before the writes, or each would wait for the write before it.
  Site sites[ROWS][SPANS];
  float8 results[ROWS][SPANS];
  FOR_EACH_BLOCK(r, s) {
    find_site(&sites[r][s], &problem, &tiles, batch, min(top + row_of(r), tiles.rows - 1),
              min(left + column_of(s), (tiles.columns - 1) & ~7));
    results[r][s] = FINISH(as_block(sums[r][s]), sites[r][s]);
  }
  FOR_EACH_BLOCK(r, s) {
    const bool inside = top + row_of(r) < tiles.rows && left + column_of(s) < tiles.columns;
    if (inside) STORE(results[r][s], sites[r][s]);
  }
}
