// What every kernel begins with: how tensors and faults are passed, and index arithmetic.

// On a GPU, arrays and structs stay in registers only if every index is a constant. On a CPU,
// unrolling gains little and slows the build. PoCL 3.1 needs functions on local memory inlined.
#define INLINE static inline __attribute__((always_inline))
#if CPU_DEVICE
#define UNROLL
#else
#define UNROLL _Pragma("unroll")
#endif

#define FIXED_GROUP __attribute__((reqd_work_group_size(GROUP, 1, 1)))

// A tensor is a buffer and a byte offset. Sub-buffers would cost a driver object each, and some
// devices want them aligned more coarsely than the host's arena is.
#define TENSOR(name) global uchar *name##_buffer, ulong name##_offset
#define DATA(type, name) ((global type*)(name##_buffer + name##_offset))

// RAISE_FAULT fails the run, and gives 0 for the kernel to go on with.
#define FAULT global FaultRecord *fault_record, int fault_code
#define RAISE_FAULT(culprit) raise_fault(fault_record, fault_code, culprit)

static int raise_fault(FAULT, long culprit) {
  if (atomic_cmpxchg(&fault_record->code, kNoFault, fault_code) == kNoFault) {
    fault_record->low = (uint)culprit;
    fault_record->high = (ulong)culprit >> 32;
  }
  return 0;
}

// These pass NaN on, which max, min, fmax and fmin do not.
#define MAXIMUM(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define MINIMUM(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

// A long sum is made in stretches of this many terms, or it would outgrow them and round them away.
#define STRETCH 128

// The bfloat16 nearest to a float or to each of a vector, given its bits too. A NaN stays one.
#define BFLOAT16_OF(x, bits) \
  ((x) != (x) ? (bits) >> 16 | 0x40u : ((bits) + 0x7fffu + ((bits) >> 16 & 1u)) >> 16)

// Divides *index, which is not negative, by `size` and returns the remainder.
static int peel(int* index, Divisor size) {
  const uint whole = *index;
  *index = ((uint)((ulong)whole * size.multiplier >> 32) + whole) >> size.shift;
  return whole - *index * size.value;
}

static int offset_of(const Walk* walk, int i) {
  int offset = walk->origin;
  // Unrolled, so that no array is indexed by a variable and the walk can stay in registers.
#pragma unroll
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (axis + 1 == walk->rank) return offset + i * walk->strides[axis];
    offset += peel(&i, walk->sizes[axis]) * walk->strides[axis];
  }
  return offset;
}

static int input_of(const WindowAxis* axis, int output, int tap) {
  return output * axis->stride - axis->before + tap * axis->dilation;
}

static bool is_inside(const WindowAxis* axis, int input) {
  return (uint)input < (uint)axis->inputs;
}
