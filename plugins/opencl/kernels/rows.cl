// Shares each row of a tensor among work-items, its lanes, and combines the values of type T that
// they find. The tensor's elements come from the prologue.

typedef enum { kSum, kProduct, kMax, kMin } Combination;

// Elements [begin, end) of a row. A work-item past the last row gets none, since it must still
// reach every barrier.
typedef struct {
  int index, lane, start, begin, end;
  bool exists;
} Row;

static Row own_row(const Rows* rows) {
  const int item = get_local_id(0), team = item / rows->pitch;
  Row row = {.index = get_group_id(0) * ((int)get_local_size(0) / rows->lanes) +
                      team / rows->lanes * rows->pitch + item % rows->pitch,
             .lane = team % rows->lanes};
  row.exists = row.index < rows->count.value * rows->pieces;
  if (row.exists) {
    int piece = row.index;
    row.start = offset_of(&rows->start, peel(&piece, rows->count));
    row.begin = piece * rows->piece_length;
    row.end = row.begin + min(rows->piece_length, rows->length - row.begin);
  }
  return row;
}

static T combine(Combination how, T a, T b) {
  return how == kSum       ? a + b
         : how == kProduct ? a * b
         : how == kMax     ? MAXIMUM(a, b)
                           : MINIMUM(a, b);
}

// Gives each lane the combination of all its row's values. The whole work-group must call it.
INLINE T combine_lanes(Combination how, T value, const Rows* rows, int lane, local T* partial) {
  const int item = get_local_id(0);
  partial[item] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int reach = rows->lanes / 2; reach > 0; reach /= 2) {
    if (lane < reach) {
      partial[item] = combine(how, partial[item], partial[item + reach * rows->pitch]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const T result = partial[item - lane * rows->pitch];
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
}

// The rest is for kernels that have `rows` and `row`, and whose rows have a single stride.
#define INDEX_OF(j) (row.start + (j)*rows.along.strides[0])
#define ELEMENT(j) PROLOGUE(0.0f, INDEX_OF(j), 0)

// A kernel that passes over a row several times holds each lane's first HELD elements in registers.
#define FOR_HELD(statement)                          \
  _Pragma("unroll") for (int k = 0; k < HELD; ++k) { \
    const int j = row.lane + k * rows.lanes;         \
    if (j < row.end) statement                       \
  }
#define HOLD_ROW \
  T held[HELD];  \
  FOR_HELD({ held[k] = ELEMENT(j); })

// Runs `statement` for each of the lane's elements x, and its position j.
#define FOR_ROW(statement)                                                   \
  FOR_HELD({                                                                 \
    const T x = held[k];                                                     \
    statement;                                                               \
  })                                                                         \
  for (int j = row.lane + HELD * rows.lanes; j < row.end; j += rows.lanes) { \
    const T x = ELEMENT(j);                                                  \
    statement;                                                               \
  }

// The same, and adds to `total` what `statement` adds to `part`.
#define SUM_ROW(total, statement)                                                              \
  {                                                                                            \
    T part = 0;                                                                                \
    FOR_HELD({                                                                                 \
      const T x = held[k];                                                                     \
      statement;                                                                               \
    })                                                                                         \
    for (int j = row.lane + HELD * rows.lanes; j < row.end; total += part, part = 0) {         \
      for (const int end = min(j + STRETCH * rows.lanes, row.end); j < end; j += rows.lanes) { \
        const T x = ELEMENT(j);                                                                \
        statement;                                                                             \
      }                                                                                        \
    }                                                                                          \
    total += part;                                                                             \
  }
