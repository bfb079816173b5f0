// The scalar functions that generated expressions call.
#ifndef YOKE_OPENCL_FORMULAS_CL
#define YOKE_OPENCL_FORMULAS_CL

static float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

static float clamp_to_unit(float x) { return x < 0.0f ? 0.0f : x > 1.0f ? 1.0f : x; }

static float gelu(float x) { return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F)); }

static float gelu_by_tanh(float x) {
  const float root_of_two_over_pi = M_2_SQRTPI_F * M_SQRT1_2_F;
  return 0.5f * x * (1.0f + tanh(root_of_two_over_pi * (x + 0.044715f * x * x * x)));
}

// Wraps on overflow. A negative power is truncated, like a quotient.
static long integer_power(long base, long exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  ulong power = 1, square = base;
  for (ulong bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) power *= square;
  }
  return power;
}

// pow costs a hundred products, and most exponents are one of these.
static float power(float x, float exponent) {
  return exponent == 2.0f ? x * x : exponent == 3.0f ? x * x * x : pow(x, exponent);
}

// The lowest integer over -1 would trap on a CPU.
static long truncated_mod(long x, long y) { return y == -1 ? 0 : x % y; }

static long floored_mod(long x, long y) {
  const long rest = truncated_mod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static float floored_fmod(float x, float y) {
  const float rest = fmod(x, y);
  return rest == 0.0f ? copysign(0.0f, y) : (rest < 0.0f) != (y < 0.0f) ? rest + y : rest;
}

static float from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }

static ushort to_float16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

static ushort to_bfloat16(float x) { return BFLOAT16_OF(x, as_uint(x)); }

// The position of element i in a tensor's middle axes.
static int middle_of(int i, Middle middle) {
  peel(&i, middle.inner);
  return peel(&i, middle.size);
}

// The index of element i in a tensor that has one entry for each block of the middle axis.
static int block_index_of(int i, Middle middle, Divisor block, int blocks) {
  const int column = peel(&i, middle.inner);
  int position = peel(&i, middle.size);
  peel(&position, block);
  return (i * blocks + position) * middle.inner.value + column;
}

// Where the input has element i of a padded tensor; -1 for the constant.
static int unpadded(const Padding* padding, int mode, int i) {
  int offset = padding->origin;
#pragma unroll
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (axis == padding->rank) break;
    const PaddedAxis a = padding->axes[axis];
    int at = peel(&i, a.outputs) - a.before;
    if (at < 0 || at >= a.kept) {
      if (mode == kPadConstant || a.kept == 0) return -1;
      const int period = 2 * (a.kept - 1);
      at = mode == kPadEdge || a.kept == 1 ? clamp(at, 0, a.kept - 1)
           : mode == kPadWrap              ? (at % a.kept + a.kept) % a.kept
                                           : min(abs(at) % period, period - abs(at) % period);
    }
    offset += at * a.stride;
  }
  return offset;
}

#endif
