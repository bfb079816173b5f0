// Finds the processor's instruction sets, cache size and name. It asks the CPU and the C library:
// cpuinfo and Highway's own run-time library each cost milliseconds at start-up.
#include "cpu.hpp"

#include <unistd.h>

#include <array>
#include <fstream>
#include <yoke_sdk/error.hpp>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace yoke::cpu {
namespace {

// `assumed` bytes count where the system does not say.
int64_t cache_floats(int level, int64_t assumed) {
  const int64_t bytes = cache_bytes(level);
  return (bytes > 0 ? bytes : assumed) / static_cast<int64_t>(sizeof(float));
}

// On AMD's processors, the C library gives the sum over all groups of cores, each of which can use
// only its own.
int64_t last_level_bytes() {
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return kibibytes << 10;
}

// On AMD's Zen 5, a non-temporal prefetch spares the caches at no cost in bandwidth. On Zen 3 it
// costs a fifth, and Intel's skips the second level, whose prefetcher a stream needs.
bool can_bypass() {
#ifdef __x86_64__
  constexpr unsigned kZen5 = 0x1A;
  unsigned eax = 0, other = 0;
  __get_cpuid(1, &eax, &other, &other, &other);
  const unsigned family = (eax >> 8 & 0xF) + (eax >> 20 & 0xFF);
  return __builtin_cpu_is("amd") && family >= kZen5;
#else
  return false;
#endif
}

#ifdef __x86_64__
bool has_avx_vnni() {
#ifdef __clang__  // which has no name for it before version 19
  unsigned eax = 0, other = 0;
  return __get_cpuid_count(7, 1, &eax, &other, &other, &other) != 0 && (eax & bit_AVXVNNI) != 0;
#else
  return __builtin_cpu_supports("avxvnni");
#endif
}
#endif

}  // namespace

int64_t cache_bytes(int level) {
  static const std::array<int64_t, 3> sizes{sysconf(_SC_LEVEL1_DCACHE_SIZE),
                                            sysconf(_SC_LEVEL2_CACHE_SIZE), last_level_bytes()};
  return std::max<int64_t>(sizes.at(level - 1), 0);
}

std::vector<Cpu> available_cpus() {
  static const bool bypasses = can_bypass();  // CPUID is slow in a virtual machine
  std::vector<Cpu> cpus;
  const auto offer = [&](std::string_view isa, bool present, const Variant& simd,
                         const NarrowVariant& narrow, bool dot = false, bool bf16 = false) {
    if (!present) return;
    // Narrow vectors may not unsqueeze as fast as memory delivers, and the squeezed tile does not
    // read around the caches. Neither case has been timed.
    const bool squeezes = simd.lanes >= 8 && !bypasses;
    cpus.push_back({isa,
                    simd,
                    cache_floats(2, 512 << 10),
                    cache_floats(1, 32 << 10),
                    cache_floats(3, 32 << 20),
                    bypasses,
                    squeezes ? Squeeze::decoders : Squeeze::never,
                    {simd.f32, simd.squeezed, bf16 ? narrow.bf16 : Multiplier(),
                     dot ? narrow.int8_dot : narrow.int8, simd.bytes, simd.nibbles}});
  };
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  offer("avx512_bf16", vnni && __builtin_cpu_supports("avx512bf16"), kAvx512, kNarrowAvx512, true,
        true);
  offer("avx512_vnni", vnni, kAvx512, kNarrowAvx512, true);
  offer("avx512", avx512, kAvx512, kNarrowAvx512);
  offer("avx2_vnni", avx2 && has_avx_vnni(), kAvx2, kNarrowAvx2, true);
  offer("avx2", avx2, kAvx2, kNarrowAvx2);
#elif defined(__aarch64__)
  offer("neon_dot", (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, kNeon, kNarrowNeon, true);
  offer("neon", true, kNeon, kNarrowNeon);
#endif
  offer("baseline", true, kBaseline, {});
  return cpus;
}

Cpu choose_cpu(std::string_view isa) {
  std::string names = "auto";
  for (const Cpu& cpu : available_cpus()) {
    if (isa == "auto" || isa == cpu.isa) return cpu;
    names.append(", ").append(cpu.isa);
  }
  throw sdk::Error(
      "option isa: this machine cannot run \"" + std::string(isa) + "\"; choose one of " + names,
      YOKE_REFUSED);
}

std::string processor_name() {
#ifdef __x86_64__
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  std::array<unsigned, 13> words{};  // three leaves of four words, and the end of the string
  for (unsigned leaf = 0; leaf < 3; ++leaf) {
    unsigned* w = &words[4 * leaf];
    __get_cpuid(kFirstBrandLeaf + leaf, w, w + 1, w + 2, w + 3);
  }
  std::string name = reinterpret_cast<const char*>(words.data());
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name.empty() ? "x86-64" : name;
#elif defined(__aarch64__)
  return "AArch64";
#else
  return "CPU";
#endif
}

}  // namespace yoke::cpu
