// Moves blocks of eight elements between memory and registers. Arithmetic is always in float.

// The bits of a float16 and of a bfloat16. Few devices compute in them, but all can convert.
typedef ushort Half;
typedef ushort BFloat;

// Where a block lies in a result that a kernel walks with the channels innermost.
typedef struct {
  int dense;        // its index in the kernel's order
  int plain, step;  // its index in the model's order, and the distance between its elements there
  int channel, count;  // its first channel, and how many of its elements exist
} Site;

INLINE float8 as_block(const float* x) {
  return (float8)(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]);
}
#define ELEMENTS_OF(x) \
  { (x).s0, (x).s1, (x).s2, (x).s3, (x).s4, (x).s5, (x).s6, (x).s7 }

#if HOPPER
INLINE uint pack_pair(float2 x) {
  uint bits;
  __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(x.s0), "f"(x.s1));
  return bits;
}

INLINE float2 unpack_pair(uint bits) {
  float low, high;
  __asm__("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
          : "=f"(low), "=f"(high)
          : "r"(bits));
  return (float2)(low, high);
}

// The driver's own conversions move one element at a time.
INLINE uint4 narrow(float8 x) {
  return (uint4)(pack_pair(x.s01), pack_pair(x.s23), pack_pair(x.s45), pack_pair(x.s67));
}

INLINE float8 load_Half(global const Half* from) {
  const uint4 bits = *(global const uint4*)from;
  return (float8)(unpack_pair(bits.s0), unpack_pair(bits.s1), unpack_pair(bits.s2),
                  unpack_pair(bits.s3));
}

INLINE void store_Half(float8 x, global Half* to) { *(global uint4*)to = narrow(x); }
#else
INLINE float8 load_Half(global const Half* from) {
  return vloada_half8(0, (global const half*)from);
}

INLINE void store_Half(float8 x, global Half* to) { vstorea_half8(x, 0, (global half*)to); }
#endif

INLINE float8 load_BFloat(global const BFloat* from) {
  return as_float8(convert_uint8(*(global const ushort8*)from) << 16);
}

INLINE void store_BFloat(float8 x, global BFloat* to) {
  *(global ushort8*)to = convert_ushort8(BFLOAT16_OF(x, as_uint8(x)));
}

// A whole block is aligned to its size. On a CPU it may lie in the caller's own memory, which is
// aligned only as malloc's is.
#if CPU_DEVICE
typedef float8 Block __attribute__((aligned(16)));
#else
typedef float8 Block;
#endif
INLINE float8 load_float(global const float* from) { return *(global const Block*)from; }
INLINE void store_float(float8 x, global float* to) { *(global Block*)to = x; }

INLINE float read_float(global const float* from) { return *from; }
INLINE float read_Half(global const Half* from) { return vload_half(0, (global const half*)from); }
INLINE float read_BFloat(global const BFloat* from) { return as_float((uint)*from << 16); }
INLINE void write_float(float x, global float* to) { *to = x; }
INLINE void write_Half(float x, global Half* to) { vstore_half(x, 0, (global half*)to); }
INLINE void write_BFloat(float x, global BFloat* to) { *to = BFLOAT16_OF(x, as_uint(x)); }

// The first `count` elements of a block, `step` apart. The others read as zero.
#define DEFINE_STRIDED(T)                                                                   \
  INLINE float8 gather_##T(global const T* from, int step, int count) {                     \
    float x[8];                                                                             \
    UNROLL for (int i = 0; i < 8; ++i) x[i] = i < count ? read_##T(from + i * step) : 0.0f; \
    return as_block(x);                                                                     \
  }                                                                                         \
  INLINE void scatter_##T(float8 block, global T* to, int step, int count) {                \
    const float x[8] = ELEMENTS_OF(block);                                                  \
    UNROLL for (int i = 0; i < 8; ++i) if (i < count) write_##T(x[i], to + i * step);       \
  }
DEFINE_STRIDED(float)
DEFINE_STRIDED(Half)
DEFINE_STRIDED(BFloat)

// TYPED(load, T) is load_float, load_Half or load_BFloat, also where T is a macro.
#define TYPED(function, T) TYPED_(function, T)
#define TYPED_(function, T) function##_##T

// The site of a channel of one of a batch's pixels. A matrix is a batch of images of one pixel.
INLINE void find_in_images(Site* site, Divisor pixels, int channels, int row, int channel,
                           int count) {
  int image = row;
  const int pixel = peel(&image, pixels);
  *site = (Site){row * channels + channel, (image * channels + channel) * pixels.value + pixel,
                 pixels.value, channel, count};
}
