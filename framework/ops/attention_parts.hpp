// What all forms of attention share: heads, masks, and the way to "yoke.Attention".
//
// B is the batch, H the heads, S the queries, T the keys and D a head's depth.
#pragma once

#include <limits>

#include "ops/builder.hpp"
#include "ops/inference.hpp"

namespace yoke {

// Checks that an attribute counts heads, and gives it.
int64_t expect_heads(const Inference& op, const std::string& key);
// Ends the inference until the shapes of all inputs are known.
void await_shapes(const Inference& op);

// [B,S,H*D] to [B,H,S,D]. An input of rank 4 is left as it is.
ValueId split_heads(Builder& b, ValueId x, int64_t heads);
ValueId join_heads(Builder& b, ValueId x);
// Keys or values behind those of the past, which may be omitted.
ValueId after_past(Builder& b, ValueId past, ValueId x);

// Sums up what is added to the scores, as small as broadcasting to [B,H,S,T] lets it be.
class Mask {
 public:
  static constexpr double kHidden = -std::numeric_limits<double>::infinity();

  Mask(Builder& b, ValueId queries, ValueId keys);

  void add(ValueId bias);  // it may be omitted
  void keep_where(ValueId flags, double otherwise = kHidden);
  // Keeps the keys whose positions compare so ("Less", say) with each sequence's bound, of [B].
  void keep_keys(const std::string& comparison, ValueId bounds, double otherwise = kHidden);
  // Keeps the keys from `left` before to `right` after each query, where -1 is no limit. `first`,
  // of [B] or [1], is the position of the first query among the keys.
  void keep_window(ValueId first, int64_t left, int64_t right);

  ValueId bias() const { return bias_; }  // kOmitted if there is none

 private:
  ValueId by_sequence(ValueId numbers);

  Builder& b_;
  DataType type_;
  Dim queries_, keys_;
  ValueId bias_ = kOmitted;
};

struct Attention {
  // The values of [B,H,S,T] on the way, in order.
  enum class Stage : uint8_t { scaled, capped, biased, weights };

  ValueId q, k, v;  // by head; several of q's heads in a row may share one of k and v
  ValueId bias = kOmitted;
  std::optional<float> scale;  // by default 1 / sqrt(D)
  float softcap = 0;
  bool zeroes_hidden_rows = false;  // a query whose bias is -inf throughout gives 0, not NaN
  // Is shown each stage, and gives the value to go on with. This or a softcap prevents fusion.
  std::function<ValueId(Stage, ValueId)> tap;
};

// Gives [B,H,S,Dv], in q's type.
ValueId attend(Builder& b, const Attention& attention);

// The same as "yoke.Attention" with those attributes, on operands by head.
ValueId attend_fused(Builder& b, const Attention& operands, Attributes attributes);

// x / sqrt(depth), for a depth that may be a symbol.
ValueId over_root(Builder& b, ValueId x, const Dim& depth);

}  // namespace yoke
