// What the kernels need to know about the processor.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "simd/variant.hpp"

namespace yoke::cpu {

// Which weights are stored as Form::squeezed.
enum class Squeeze { never, decoders, always };

struct Cpu {
  std::string_view isa;
  const Variant& simd;
  int64_t cache_floats;  // what one core's second-level cache holds
  int64_t near_floats;   // and its first
  int64_t far_floats;    // and the last, which it shares
  bool can_bypass;       // whether reading around those caches costs no bandwidth
  Squeeze squeeze;
  std::array<Multiplier, kForms> multipliers;

  const Multiplier& operator[](Form form) const { return multipliers[static_cast<int>(form)]; }
  bool has(Form form) const { return (*this)[form].multiply != nullptr; }
};

// The instruction sets that this machine can run, best first.
std::vector<Cpu> available_cpus();

// One of them by name, or the best for "auto".
Cpu choose_cpu(std::string_view isa);

std::string processor_name();

// The size of the data cache of level 1, 2 or 3, or 0 where the system does not say.
int64_t cache_bytes(int level);

}  // namespace yoke::cpu
