// Reduces each piece of a row by COMBINATION, starting from IDENTITY, and divides the result.

kernel void reduce(Rows rows, int divisor, TENSOR(y) PROLOGUE_PARAMETERS) {
  local T partial[kMaxGroup];
  const Row row = own_row(&rows);

  const int block_length = STRETCH * rows.lanes;
  T total = IDENTITY;
  for (int begin = row.begin + row.lane; begin < row.end; begin += block_length) {
    const int end = min(begin + block_length, row.end);
    T block = IDENTITY;
    for (int j = begin; j < end; j += rows.lanes) {
      block = combine(COMBINATION, block, PROLOGUE(0.0f, row.start + offset_of(&rows.along, j), 0));
    }
    total = combine(COMBINATION, total, block);
  }
  total = combine_lanes(COMBINATION, total, &rows, row.lane, partial);
  if (row.lane == 0 && row.exists) DATA(T, y)[row.index] = total / divisor;
}
