// softmax(scale q k^T + mask) v, one head at a time, with the scores kept in the cache.
#pragma once

#include "cpu.hpp"
#include "team.hpp"

namespace yoke::cpu {

struct Attention {
  struct Strides {
    int64_t batch = 0, head = 0, row = 0;
  };
  struct Tensors {
    const float *q, *k, *v, *mask;  // the mask is optional
    float* out;
    // k and v are stored as if they had at least so many rows.
    int64_t key_room = 0, value_room = 0;
    bool bypasses = false;  // whether a few queries should read them around the caches
  };

  int64_t batch = 0, heads = 0, queries = 0, keys = 0;
  int64_t depth = 0, value_depth = 0;
  Strides mask;
  int64_t mask_step = 1;
  float scale = 1;
  bool heads_last = false;  // whether tensors are [batch, row, head, depth]
  bool nan_to_zero = false;

  int64_t workspace_floats(const Cpu& cpu, int threads) const;
  void run(const Cpu& cpu, Team& team, const Tensors& tensors, float* workspace) const;
};

}  // namespace yoke::cpu
