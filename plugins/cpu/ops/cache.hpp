// Caches of keys and values, which grow in place from run to run.
#pragma once

#include "operators.hpp"

namespace yoke::cpu {

// Whether it gives out the values that it attends to, for later steps.
bool is_decoder(const Graph& graph);

// Lowers a Concat that extends a Cache. Returns false for any other.
bool lower_cache_concat(Builder& builder, const Node& node);

// "yoke.Append": see framework/ops/key_cache.hpp.
void lower_append(Builder& builder, const Node& node);

// A tensor whose matrices begin with the rows of `value`, for a step that asks Frame::room.
Tensor read_cache(Builder& builder, int value);

// Gives slabs of so many bytes, the first of which is at `data`, another distance from each other.
void move_slabs(std::byte* data, int64_t slabs, int64_t bytes, int64_t from_pitch,
                int64_t to_pitch);

}  // namespace yoke::cpu
