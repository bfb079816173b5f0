// The attention operators of ONNX Runtime's domain, com.microsoft.
#include <fmt/core.h>

#include "ops/arrange.hpp"
#include "ops/attention_parts.hpp"
#include "ops/key_cache.hpp"
#include "ops/op.hpp"
#include "ops/rotary.hpp"

namespace yoke {
namespace {

using namespace arrange;

void refuse_if(const Inference& op, bool is_used, std::string_view what) {
  op.check(!is_used, fmt::format("{} is not supported", what));
}

std::optional<float> scale_of(const Node& node) {
  const float scale = node.get<float>("scale");
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// Flags of [B,T] or [B,S,T]; or each sequence's end and then, if there are twice B, its start.
void check_padding(Inference& op, size_t input) {
  if (!op.has(input)) return;
  op.expect(input, Types::indices);
  const Dims& shape = op.shape(input);
  op.check(!shape.empty() && shape.size() <= 3, "only a padding mask of rank 1 to 3 is supported");
  const Dim& batch = op.shape(0)[0];
  if (shape.size() == 1 && shape[0] != batch) {
    op.require_at_least(0, min(abs(shape[0] - batch), abs(shape[0] - batch * 2)),
                        "a padding mask of rank 1 needs one or two bounds for each sequence");
  }
}

void hide_padding(Builder& b, Mask& mask, ValueId padding, const Dim& batch, float fill) {
  if (b.rank(padding) > 1) {
    const ValueId flags = b.emit("Greater", {padding, b.scalar(0, b[padding].type)});
    return mask.keep_where(unsqueeze(b, flags, b.rank(padding) == 2 ? Ints{1, 2} : Ints{1}), fill);
  }
  mask.keep_keys("Less", slice(b, padding, 0, 0, batch), fill);
  if (b.shape(padding)[0] == batch) return;
  const ValueId with_starts = concat(b, {padding, filled(b, 0, b[padding].type, {batch})}, 0);
  mask.keep_keys("GreaterOrEqual", slice(b, with_starts, 0, batch, batch), fill);
}

// The end of Attention and of MultiHeadAttention. The queries are those of the last keys.
ValueId attend_with_padding(Builder& b, const Node& node, Attention attention, ValueId padding) {
  const Dims q = b.shape(attention.q);
  Mask mask(b, attention.q, attention.k);
  if (padding != kOmitted) {
    hide_padding(b, mask, padding, q[0], node.get<float>("mask_filter_value"));
  }
  if (node.integer("unidirectional") != 0) {
    mask.keep_window(b.ints(Dims{b.shape(attention.k)[2] - q[2]}), -1, 0);
  }
  mask.add(attention.bias);
  attention.bias = mask.bias();
  attention.scale = scale_of(node);
  return join_heads(b, attend(b, attention));
}

// Attention, which projects its input to queries, keys and values itself.
namespace projecting {

enum Input : uint8_t { kInput, kWeights, kBias, kPadding, kPast, kScoreBias, kPastLength };

void infer(Inference& op) {
  refuse_if(op, op.node.integer("do_rotary") != 0, "do_rotary");
  refuse_if(op, op.node.integer("past_present_share_buffer") != 0, "past_present_share_buffer");
  op.expect(kInput, Types::floats);
  op.expect_same_type({kInput, kWeights, kBias, kPast, kScoreBias});
  expect_heads(op, "num_heads");
  const size_t sizes = op.node.get<Ints>("qkv_hidden_sizes").size();
  op.check(sizes == 0 || sizes == 3, "qkv_hidden_sizes needs 3 values");
  await_shapes(op);
  op.expect_rank(kInput, 3);
  op.expect_rank(kWeights, 2);
  op.expect_rank(kBias, 1);
  op.expect_rank(kPast, 5);
  if (op.has(kPast)) op.require_equal(op.shape(kPast)[0], 2, "past must stack keys and values");
  check_padding(op, kPadding);
}

void decompose(Builder& b, const Node& node) {
  ValueId all = b.emit("MatMul", {node.inputs[kInput], node.inputs[kWeights]});
  if (node.input(kBias) != kOmitted) all = b.emit("Add", {all, node.inputs[kBias]});
  const Ints& sizes = node.get<Ints>("qkv_hidden_sizes");
  std::vector<ValueId> qkv = split(
      b, all, 2,
      sizes.empty() ? Dims(3, floor_div(b.shape(all)[2], 3)) : Dims(sizes.begin(), sizes.end()));
  for (ValueId& x : qkv) x = split_heads(b, x, node.integer("num_heads"));
  if (const ValueId past = node.input(kPast); past != kOmitted) {
    for (const int i : {0, 1}) {
      qkv[i + 1] =
          after_past(b, b.emit("Gather", {past, b.scalar(i, DataType::int64)}), qkv[i + 1]);
    }
  }
  b.give(node.output(),
         attend_with_padding(b, node, {qkv[0], qkv[1], qkv[2], node.input(kScoreBias)},
                             node.input(kPadding)));
  if (node.output(1) != kOmitted) {
    b.give(node.output(1), concat(b, {unsqueeze(b, qkv[1], {0}), unsqueeze(b, qkv[2], {0})}, 0));
  }
}

}  // namespace projecting

namespace multi_head {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kBias,
  kPadding,
  kScoreBias,
  kPastKey,
  kPastValue,
  kPastLength,
  kIndirection,
};

void infer(Inference& op) {
  refuse_if(op, !op.has(kKey) || !op.has(kValue), "packing queries, keys or values together");
  refuse_if(op, op.has(kPastLength) || op.has(kIndirection), "a past that shares its buffer");
  refuse_if(op, op.node.output(3) != kOmitted, "the output qk");
  op.expect(kQuery, Types::floats);
  op.expect_same_type({kQuery, kKey, kValue, kBias, kScoreBias, kPastKey, kPastValue});
  op.check(op.has(kPastKey) == op.has(kPastValue), "past_key and past_value go together");
  const int64_t heads = expect_heads(op, "num_heads");
  await_shapes(op);
  op.expect_rank(kQuery, 3);
  op.expect_rank(kBias, 1);
  const int rank = op.rank(kKey);
  op.check(rank == 3 || rank == 4, "the keys must have rank 3 or 4");
  op.expect_rank(kValue, rank);
  if (rank == 4) op.require_equal(op.shape(kKey)[1], heads, "the keys must have num_heads heads");
  if (op.node.integer("unidirectional") != 0) {
    op.require_equal(op.shape(kKey)[rank - 2], op.shape(kQuery)[1],
                     "unidirectional needs one new key for each query");
  }
  check_padding(op, kPadding);
}

void decompose(Builder& b, const Node& node) {
  const ValueId bias = node.input(kBias);
  const Dim hidden = b.shape(node.inputs[kQuery])[2];
  const auto operand = [&](int64_t i) {
    ValueId x = node.inputs[i];
    // Keys and values that come by head are an earlier run's, and have their bias already.
    if (bias != kOmitted && b.rank(x) == 3) {
      x = b.emit("Add", {x, slice(b, bias, 0, hidden * i, b.shape(x)[2])});
    }
    return split_heads(b, x, node.integer("num_heads"));
  };
  const Attention attention{operand(kQuery), after_past(b, node.input(kPastKey), operand(kKey)),
                            after_past(b, node.input(kPastValue), operand(kValue)),
                            node.input(kScoreBias)};
  b.give(node.output(), attend_with_padding(b, node, attention, node.input(kPadding)));
  b.give(node.output(1), attention.k);
  b.give(node.output(2), attention.v);
}

}  // namespace multi_head

// GroupQueryAttention. Its past is a buffer, of which each sequence has filled its own part.
namespace grouped {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,  // for each sequence, the position of its last key, the new ones included
  kTotal,     // the length of the longest
  kCos,
  kSin,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

void infer(Inference& op) {
  const Node& node = op.node;
  refuse_if(op,
            op.has(kKeyScale) || op.has(kValueScale) ||
                node.get<std::string>("k_quant_type") != "NONE" ||
                node.get<std::string>("v_quant_type") != "NONE",
            "a quantized cache");
  refuse_if(op, op.has(kQueryNorm) || op.has(kKeyNorm), "normalising queries and keys");
  refuse_if(op, op.has(kQueryLengths), "query_seqlens");
  refuse_if(op, node.integer("sliding_window_cache") != 0, "sliding_window_cache");
  refuse_if(op, node.output(3) != kOmitted, "the output output_qk");
  op.check(op.has(kLastKeys) && op.has(kTotal), "seqlens_k and total_sequence_length are needed");
  op.check(op.has(kKey) == op.has(kValue), "key and value go together");
  op.check(op.has(kPastKey) == op.has(kPastValue), "past_key and past_value go together");
  op.check(node.integer("do_rotary") == 0 || (op.has(kCos) && op.has(kSin)),
           "do_rotary needs cos_cache and sin_cache");
  const int64_t window = node.integer("local_window_size");
  op.check(window == -1 || (window >= 1 && node.integer("causal") != 0),
           "local_window_size must be -1 or, if the attention is causal, at least 1");
  op.check(expect_heads(op, "num_heads") % expect_heads(op, "kv_num_heads") == 0,
           "num_heads must be a multiple of kv_num_heads");
  op.expect(kQuery, Types::floats);
  op.expect_same_type({kQuery, kKey, kValue, kPastKey, kPastValue, kCos, kSin, kScoreBias, kSinks});
  for (const size_t i : {kLastKeys, kTotal, kPositions}) op.expect(i, Types::indices);

  await_shapes(op);
  for (const size_t i : {kCos, kSin, kPositions}) op.expect_rank(i, 2);
  for (const size_t i : {kQuery, kKey, kValue}) op.expect_rank(i, 3);
  for (const size_t i : {kPastKey, kPastValue, kScoreBias}) op.expect_rank(i, 4);
  const Dims& q = op.shape(kQuery);
  for (const size_t i : {kKey, kValue}) {
    if (op.has(i)) op.require_equal(op.shape(i)[1], q[1], "each query needs one key and value");
  }
  if (op.has(kPastKey)) {
    op.require_equal(op.shape(kPastKey)[2], op.shape(kPastValue)[2], "each key needs one value");
  }
  op.require_equal(product(op.shape(kLastKeys)), q[0], "seqlens_k needs a value for each sequence");
  op.require_equal(product(op.shape(kTotal)), 1, "total_sequence_length must be one number");
  op.require_at_least(op.elements(kTotal)[0], q[1], "total_sequence_length must count the queries");
}

// Queries, keys and values by head, which may have come as one tensor.
std::vector<ValueId> operands(Builder& b, const Node& node) {
  const int64_t heads = node.integer("num_heads");
  const int64_t shared = node.integer("kv_num_heads");
  if (node.input(kKey) == kOmitted) {
    const ValueId all = split_heads(b, node.inputs[kQuery], heads + 2 * shared);
    return split(b, all, 1, {heads, shared, shared});
  }
  return {split_heads(b, node.inputs[kQuery], heads), split_heads(b, node.inputs[kKey], shared),
          split_heads(b, node.inputs[kValue], shared)};
}

// A first prompt, which is as long as the total, counts on from the very first of the ids.
ValueId given_positions(Builder& b, ValueId ids, const Dim& length, const Dim& total) {
  const ValueId first = slice(b, b.reshape(ids, {product(b.shape(ids))}), 0, 0, 1);
  const ValueId is_prompt = b.emit("Equal", {b.ints(Dims{length}), b.ints(Dims{total})});
  return b.emit("Where",
                {is_prompt, positions_from(b, first, length), b.cast(ids, DataType::int64)});
}

// A sink is one more key, whose score is given and whose value is zero.
void add_sinks(Builder& b, Attention& attention, ValueId sinks) {
  for (ValueId* x : {&attention.k, &attention.v}) {
    const Dims d = b.shape(*x);
    *x = concat(b, {*x, filled(b, 0, b[*x].type, {d[0], d[1], 1, d[3]})}, 2);
  }
  const Dims q = b.shape(attention.q);
  const Dim keys = b.shape(attention.bias).back();
  attention.bias = concat(b,
                          {broadcast_to(b, attention.bias, {q[0], q[1], q[2], keys}),
                           broadcast_to(b, b.reshape(sinks, {q[1], 1, 1}), {q[0], q[1], q[2], 1})},
                          3);
}

void decompose(Builder& b, const Node& node) {
  std::vector<ValueId> qkv = operands(b, node);
  const Dims q = b.shape(qkv[0]);
  const Dim total = as_size(known_elements(b.graph, node.inputs[kTotal])[0]);
  const Dim old = node.input(kPastKey) == kOmitted ? 0 : b.shape(node.inputs[kPastKey])[2];

  // A first prompt is padded on the right, so its length may be less than the queries'.
  const ValueId last = b.cast(b.reshape(node.inputs[kLastKeys], {q[0]}), DataType::int64);
  const ValueId lengths = b.emit("Add", {look_up(b, positions(b, total), last), b.ints(Ints{1})});
  ValueId kept = b.emit("Max", {b.emit("Sub", {lengths, b.ints(Dims{q[2]})}), b.ints(Ints{0})});
  kept = look_up(b, positions(b, old + 1), kept);  // an error if the past is too short for it

  if (node.integer("do_rotary") != 0) {
    const ValueId ids = node.input(kPositions) == kOmitted
                            ? positions_from(b, kept, q[2])
                            : given_positions(b, node.inputs[kPositions], q[2], total);
    const Rotation rotation{look_up(b, node.inputs[kCos], ids), look_up(b, node.inputs[kSin], ids),
                            node.integer("rotary_interleaved") != 0};
    for (const size_t i : {0, 1}) qkv[i] = rotate(b, qkv[i], 0, rotation);
  }
  for (const size_t i : {1, 2}) {
    const ValueId past = node.input(i == 1 ? kPastKey : kPastValue);
    const std::vector<ValueId> cache = append_to_cache(b, past, kept, qkv[i], total);
    if (node.output(i) != kOmitted) b.give(node.outputs[i], cache[0]);
    qkv[i] = cache[1];
  }

  const int64_t window = node.integer("local_window_size");
  Mask mask(b, qkv[0], qkv[1]);
  mask.keep_keys("Less", lengths);
  if (node.integer("causal") != 0) mask.keep_window(kept, window < 0 ? -1 : window - 1, 0);
  if (const ValueId bias = node.input(kScoreBias); bias != kOmitted) {
    mask.add(slice(b, bias, 3, 0, total));
  }
  Attention attention{.q = qkv[0],
                      .k = qkv[1],
                      .v = qkv[2],
                      .bias = mask.bias(),
                      .scale = scale_of(node),
                      .softcap = node.get<float>("softcap"),
                      .zeroes_hidden_rows = window >= 0};  // those of padding
  if (node.input(kSinks) != kOmitted) {
    add_sinks(b, attention, node.inputs[kSinks]);
  } else if (node.integer("smooth_softmax") == 1) {
    add_sinks(b, attention, filled(b, 0, b[qkv[0]].type, {q[1]}));
  }
  b.give(node.output(), join_heads(b, attend(b, attention)));
}

}  // namespace grouped
}  // namespace

std::vector<Op> microsoft_attention_ops() {
  using enum Presence;
  const AttributeSpec heads{"num_heads", int64_t{}, required};
  const AttributeSpec scale{"scale", 0.0F};
  const AttributeSpec fill{"mask_filter_value", -10000.0F};
  const AttributeSpec unidirectional{"unidirectional", int64_t{0}};
  const AttributeSpec rotary{"do_rotary", int64_t{0}};
  return {
      append_op(),
      {.name = "com.microsoft.Attention",
       .inputs = {2, 7},
       .outputs = {1, 2},
       .attributes = {heads,
                      scale,
                      fill,
                      unidirectional,
                      rotary,
                      {"rotary_embedding_dim", int64_t{}, optional},
                      {"past_present_share_buffer", int64_t{0}},
                      {"qkv_hidden_sizes", Ints{}}},
       .infer = projecting::infer,
       .decompose = projecting::decompose,
       .runs = Runs::as_parts},
      {.name = "com.microsoft.MultiHeadAttention",
       .inputs = {1, 10},
       .outputs = {1, 4},
       .attributes = {heads, scale, fill, unidirectional},
       .infer = multi_head::infer,
       .decompose = multi_head::decompose,
       .runs = Runs::as_parts},
      {.name = "com.microsoft.GroupQueryAttention",
       .inputs = {1, 17},
       .outputs = {1, 4},
       .attributes = {heads,
                      scale,
                      rotary,
                      {"kv_num_heads", int64_t{}, required},
                      {"causal", int64_t{1}},
                      {"local_window_size", int64_t{-1}},
                      {"rotary_interleaved", int64_t{0}},
                      {"smooth_softmax", int64_t{-1}},
                      {"softcap", 0.0F},
                      {"sliding_window_cache", int64_t{0}},
                      {"k_quant_type", "NONE"},
                      {"v_quant_type", "NONE"},
                      // These matter only to inputs and outputs that are refused.
                      {"kv_cache_bit_width", int64_t{}, optional},
                      {"qk_output", int64_t{}, optional},
                      {"qk_norm_epsilon", 0.0F, optional},
                      {"q_norm_epsilon", 0.0F, optional},
                      {"k_norm_epsilon", 0.0F, optional}},
       .infer = grouped::infer,
       .decompose = grouped::decompose,
       .runs = Runs::as_parts},
  };
}

}  // namespace yoke
