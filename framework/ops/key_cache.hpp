// A cache of keys or values, [B,H,T,D], of which each sequence has filled its own part.
#pragma once

#include "ops/builder.hpp"
#include "ops/op.hpp"

namespace yoke {

// Gives the new cache and its first `total` rows. It has max(total, T) rows: each sequence's first
// `kept` of the past, those of x, and zeros. `kept` is int64 [B]. The past may be omitted.
std::vector<ValueId> append_to_cache(Builder& b, ValueId past, ValueId kept, ValueId x,
                                     const Dim& total);

// "yoke.Append", which a device may run in place.
Op append_op();

}  // namespace yoke
