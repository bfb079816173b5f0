// The softmax of each row, or its logarithm if LOGARITHM is 1.

kernel void softmax(Rows rows, TENSOR(y) PROLOGUE_PARAMETERS) {
  local float partial[kMaxGroup];
  const Row row = own_row(&rows);
  HOLD_ROW

  float peak = -INFINITY;
  FOR_ROW(peak = fmax(peak, x))
  peak = combine_lanes(kMax, peak, &rows, row.lane, partial);

  float sum = 0.0f;
#if LOGARITHM
  // The peak's own power of 1 is kept out of the sum, where it would drown the small ones.
  float peaks = 0.0f;
  SUM_ROW(sum, if (x - peak == 0.0f) peaks += 1.0f; else part += exp(x - peak))
  sum = combine_lanes(kSum, sum, &rows, row.lane, partial);
  const float shift = log1p(sum + (combine_lanes(kSum, peaks, &rows, row.lane, partial) - 1.0f));
  FOR_ROW(DATA(float, y)[INDEX_OF(j)] = x - peak - shift)
#else
  SUM_ROW(sum, part += exp(x - peak))
  const float scale = 1.0f / combine_lanes(kSum, sum, &rows, row.lane, partial);
  FOR_ROW(DATA(float, y)[INDEX_OF(j)] = exp(x - peak) * scale)
#endif
}
