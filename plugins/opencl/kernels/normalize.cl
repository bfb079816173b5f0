// Brings each contiguous row to a mean square of 1, after taking out its mean if CENTRES is 1,
// and applies the epilogue. If KEEPS is true, it also stores what the prologue gives.

kernel void normalize_rows(Rows rows, float epsilon, TENSOR(y),
                           TENSOR(kept) PROLOGUE_PARAMETERS EXPRESSION_PARAMETERS) {
  local float partial[kMaxGroup];
  const Row row = own_row(&rows);
  HOLD_ROW

  float mean = 0.0f;
#if CENTRES
  SUM_ROW(mean, part += x)
  mean = combine_lanes(kSum, mean, &rows, row.lane, partial) / rows.length;
#endif

  // A second pass, because E[x^2] - E[x]^2 cancels when the mean is large.
  float squares = 0.0f;
  SUM_ROW(squares, part += (x - mean) * (x - mean); if (KEEPS) DATA(float, kept)[row.start + j] = x)
  const float variance = combine_lanes(kSum, squares, &rows, row.lane, partial) / rows.length;

  const float scale = rsqrt(variance + epsilon);
  FOR_ROW(DATA(float, y)[row.start + j] = EXPRESSION((x - mean) * scale, row.start + j, j))
}
