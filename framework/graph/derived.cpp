// Constants that are made from others as they are read.
#include "graph/derived.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <numeric>
#include <yoke_sdk/narrow.hpp>

#include "tensor/bits.hpp"

namespace yoke {
namespace {

constexpr size_t kPieceElements = 32 << 10;

// Blocks of a fixed length, which the compiler turns into vector code.
template <float (*widen)(uint16_t)>
void widen_each(const uint16_t* codes, size_t count, float* into) {
  constexpr size_t kBlock = 32;
  for (; count >= kBlock; count -= kBlock, codes += kBlock, into += kBlock) {
    for (size_t i = 0; i < kBlock; ++i) into[i] = widen(codes[i]);
  }
  std::transform(codes, codes + count, into, widen);
}

#ifdef __x86_64__
__attribute__((target("f16c"))) void widen_by_f16c(const uint16_t* codes, size_t count,
                                                   float* into) {
  for (; count >= 8; count -= 8, codes += 8, into += 8) {
    const __m128i eight = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
    _mm256_storeu_ps(into, _mm256_cvtph_ps(eight));
  }
  std::transform(codes, codes + count, into, sdk::from_float16);
}
#endif

auto widener_of(DataType type) -> void (*)(const uint16_t*, size_t, float*) {
  if (type == DataType::bfloat16) return widen_each<sdk::from_bfloat16>;
#ifdef __x86_64__
  // Every processor with AVX2 has F16C, which not every compiler can ask for by name.
  if (__builtin_cpu_supports("avx2")) return widen_by_f16c;
#endif
  return widen_each<sdk::from_float16>;
}

}  // namespace

Value derived(std::string name, DataType type, const Sizes& shape, std::optional<Digest> origin,
              Producer produce) {
  const size_t width = size_of(type);
  const auto in_pieces = [width, produce = std::move(produce)](size_t first, size_t count,
                                                               std::byte* into) {
    for (size_t done = 0; done < count; done += kPieceElements)
      produce(first + done, std::min(kPieceElements, count - done), into + done * width);
  };
  const auto read = [=](size_t offset, size_t length, void* into) {
    auto* to = static_cast<std::byte*>(into);
    if ((offset | length | reinterpret_cast<uintptr_t>(into)) % width == 0)
      return in_pieces(offset / width, length / width, to);
    const size_t skipped = offset % width, count = (skipped + length + width - 1) / width;
    std::vector<std::byte> whole(count * width);
    in_pieces(offset / width, count, whole.data());
    std::copy_n(whole.data() + skipped, length, to);
  };
  const size_t bytes = std::reduce(shape.begin(), shape.end(), width, std::multiplies());
  return Value::of(std::move(name), type, shape,
                   std::make_shared<const Constant>(bytes, read, origin));
}

Value widened(const Value& narrow) {
  return derived(narrow.name, DataType::float32, static_values(narrow.dims()).value(),
                 origin_from("widened", *narrow.constant, narrow.type),
                 [source = narrow.constant, widen = widener_of(narrow.type)](
                     size_t first, size_t count, void* into) {
                   std::vector<uint16_t> codes(count);
                   source->read(first * sizeof(uint16_t), count * sizeof(uint16_t), codes.data());
                   widen(codes.data(), count, static_cast<float*>(into));
                 });
}

Value unpacked(const Value& packed, int64_t rows, int64_t columns, int64_t bits, DataType type) {
  const size_t signed_bits = type == DataType::int4 ? 4 : type == DataType::int8 ? 8 : 0;
  const size_t row_bits = packed.constant->bytes() / rows * 8;
  const auto bit_of = [=](size_t field) {
    return field / columns * row_bits + field % columns * bits;
  };
  const auto produce = [=, source = packed.constant](size_t first, size_t count, void* into) {
    const size_t begin = bit_of(first) / 8, end = (bit_of(first + count - 1) + bits + 7) / 8;
    std::vector<uint8_t> bytes(end - begin + kUnpackSlack);
    source->read(begin, end - begin, bytes.data());
    for (size_t done = 0, length = 0; done < count; done += length) {
      length = std::min(count - done, columns - (first + done) % columns);
      unpack_fields(bytes.data(), bit_of(first + done) - 8 * begin, bits,
                    {static_cast<uint8_t*>(into) + done, length}, signed_bits);
    }
  };
  return derived(packed.name, type, {rows, columns},
                 origin_from("unpacked", *packed.constant, rows, columns, bits, type), produce);
}

}  // namespace yoke
