// Fills the table YOKE_NARROW. The build compiles this file once for each instruction set.
#include "dots.hpp"
#include "panels.hpp"

namespace yoke::cpu {
namespace {

namespace isa = HWY_NAMESPACE;

template <class Dot>
constexpr Multiplier kMultiplier{isa::multiply<Dot>, isa::spin<Dot>};

}  // namespace

constinit const NarrowVariant YOKE_NARROW {
#if HWY_TARGET == HWY_AVX3
  .bf16 = kMultiplier<isa::Bf16Pairs>,
#endif
#if HWY_ARCH_X86
  .int8 = kMultiplier<isa::WidenedQuads>,
#endif
  .int8_dot = kMultiplier<isa::Quads>,
};

}  // namespace yoke::cpu
