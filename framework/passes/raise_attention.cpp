// Finds scaled dot-product attention, written out as loose parts.
#include <algorithm>
#include <cmath>

#include "ops/attention_parts.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace yoke {
namespace {

// `value` without a multiplication or division by a constant, which goes into `scale`.
ValueId unscaled(const Site& site, ValueId value, double& scale) {
  const auto usable = [&](ValueId v) {
    constexpr float kRange = 1e6;  // so that moving the factor cannot make a sum overflow
    const float number = site.number(v).value_or(0);
    return number >= 1 / kRange && number <= kRange && site[v].rank() <= 1;
  };
  if (const Node* quotient = site.made_by(value, "Div"); quotient && usable(quotient->inputs[1])) {
    scale /= site.number(quotient->inputs[1]).value();
    return quotient->inputs[0];
  }
  const Node* product = site.made_by(value, "Mul");
  const ValueId inner = Site::beside(product, usable);
  if (inner == kOmitted) return value;
  scale *= site.number(Site::beside(product, [&](ValueId v) { return v == inner; })).value();
  return inner;
}

// A position bias and a mask. They are summed first, which all layers can then share.
constexpr int kMaxBiases = 2;

// scale * product + biases
struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  std::vector<ValueId> biases;
};

Scores scores_in(const Site& site, ValueId value, int most_biases) {
  Scores scores;
  const Node* sum = most_biases > 0 ? site.made_by(value, "Add") : nullptr;
  if (sum == nullptr) {
    scores.product = site.made_by(unscaled(site, value, scores.scale), "MatMul");
    return scores;
  }
  for (size_t side = 0; side < 2 && scores.product == nullptr; ++side) {
    scores = scores_in(site, sum->inputs[side], most_biases - 1);
    scores.biases.push_back(sum->inputs[1 - side]);
  }
  return scores;
}

// x, if `value` is where(is_nan(x), 0, x); else `value`.
ValueId before_nan_to_zero(const Site& site, ValueId value) {
  const Node* choice = site.made_by(value, "Where");
  if (choice == nullptr || site.number(choice->inputs[1]) != 0.0F) return value;
  const Node* test = site.made_by(choice->inputs[0], "IsNaN");
  const bool fits = test != nullptr && test->inputs[0] == choice->inputs[2] &&
                    site.readers(choice->inputs[2]) == 2;
  return fits ? choice->inputs[2] : value;
}

bool has_heads_of(const Value& a, const Value& b) {
  return (a.rank() == 3 || a.rank() == 4) && a.rank() == b.rank() &&
         std::equal(a.dims().begin(), a.dims().end() - 2, b.dims().begin());
}

// x, if `value` is x [B,S,H*D] reshaped and transposed to [B,H,S,D]; else kOmitted.
ValueId before_head_split(const Site& site, ValueId value) {
  const Node* transpose = site.made_by(value, "Transpose");
  if (transpose == nullptr || transpose->get<Ints>("perm") != Ints{0, 2, 1, 3}) return kOmitted;
  const Node* reshape = site.made_by(transpose->inputs[0], "Reshape");
  const Dims& d = site[value].dims();
  const bool fits = reshape && site[reshape->inputs[0]].dims() == Dims{d[0], d[2], d[1] * d[3]};
  return fits ? reshape->inputs[0] : kOmitted;
}

// x, if `value` is x [B,K,T,D] with each head several times in a row; else kOmitted.
ValueId before_head_repeat(const Site& site, ValueId value) {
  const Node* join = site.made_by(value, "Reshape");
  const Node* expand = site.made_by(join != nullptr ? join->inputs[0] : value, "Expand");
  if (expand == nullptr) return kOmitted;
  const Dims &d = site[value].dims(), &wide = site[expand->output()].dims();
  if (!d[1].is_static() || d[1] == 0) return kOmitted;
  ValueId x = expand->inputs[0];
  if (wide == d) return site[x].dims() == Dims{d[0], 1, d[2], d[3]} ? x : kOmitted;

  if (wide.size() != 5 || !wide[1].is_static() || wide[1] * wide[2] != d[1] ||
      wide != Dims{d[0], wide[1], wide[2], d[2], d[3]} ||
      site[x].dims() != Dims{d[0], wide[1], 1, d[2], d[3]}) {
    return kOmitted;
  }
  for (const char* op : {"Unsqueeze", "Reshape"}) {
    const Node* split = site.made_by(x, op);
    if (split != nullptr && site[split->inputs[0]].dims() == Dims{d[0], wide[1], d[2], d[3]})
      return split->inputs[0];
  }
  return kOmitted;
}

}  // namespace

// softmax(q k * scale + biases) v, with the scale on q, on k or on their product.
bool raise_attention(Site& site) {
  const Node& root = site.root;
  if (root.op != "MatMul" || site[root.output()].type != DataType::float32) return false;
  const ValueId weights = before_nan_to_zero(site, root.inputs[0]);
  const Node* softmax = site.made_by(weights, "Softmax");
  if (softmax == nullptr || softmax->integer("axis") != site[weights].rank() - 1 ||
      site.readers(root.inputs[0]) != 1) {
    return false;
  }

  const Scores scores = scores_in(site, softmax->inputs[0], kMaxBiases);
  const Node* product = scores.product;
  if (product == nullptr || site[product->output()].shape != site[root.inputs[0]].shape) {
    return false;
  }
  double scale = scores.scale;
  const ValueId q = unscaled(site, product->inputs[0], scale);
  const ValueId keys = unscaled(site, product->inputs[1], scale);
  const ValueId v = root.inputs[1];
  if (!has_heads_of(site[q], site[keys]) || !has_heads_of(site[q], site[v])) return false;

  ValueId mask = kOmitted;
  for (const ValueId bias : scores.biases) {
    mask = mask == kOmitted ? bias : site.emit("Add", {mask, bias});
  }
  // Operands of rank 3 are sequences of one head each.
  const bool by_head = site[q].rank() == 4;
  if (!by_head && mask != kOmitted && site[mask].rank() == 3) {
    mask = site.emit("Unsqueeze", {mask, site.ints(Ints{1})});
  }
  const ValueId k = site.transpose(keys, by_head ? Ints{0, 1, 3, 2} : Ints{0, 2, 1});
  return site.replace_with(site.emit("yoke.Attention", {q, k, v, mask},
                                     {{"heads", int64_t{by_head ? 0 : 1}},
                                      {"scale", static_cast<float>(scale)},
                                      {"nan_to_zero", int64_t{weights != root.inputs[0]}}}));
}

// Exporters copy each head of the keys and values for the query heads that share it.
bool raise_shared_heads(Site& site) {
  const Node& root = site.root;
  if (root.op != "yoke.Attention" || root.integer("heads") != 0) return false;
  const ValueId k = before_head_repeat(site, root.inputs[1]);
  const ValueId v = before_head_repeat(site, root.inputs[2]);
  if (k == kOmitted || v == kOmitted || !has_heads_of(site[k], site[v])) return false;
  return site.replace_with(
      attend_fused(site, {root.inputs[0], k, v, root.input(3)}, root.attributes));
}

// Takes in the reshapes and transposes that split the heads before it and join them after.
bool raise_attention_heads(Site& site) {
  if (site.root.op != "Reshape") return false;
  const Node* transpose = site.made_by(site.root.inputs[0], "Transpose");
  if (transpose == nullptr || transpose->get<Ints>("perm") != Ints{0, 2, 1, 3}) return false;
  const Node* attention = site.made_by(transpose->inputs[0], "yoke.Attention");
  if (attention == nullptr || site.readers(attention->output()) != 1 ||
      site.readers(transpose->output()) != 1) {
    return false;
  }
  const Dims& d = site[attention->output()].dims();
  if (!d[1].is_static() || d[1] == 0 ||
      site[site.root.output()].dims() != Dims{d[0], d[2], d[1] * d[3]}) {
    return false;
  }
  std::vector<ValueId> inputs = attention->inputs;
  for (size_t i = 0; i < 3; ++i) {
    inputs[i] = before_head_split(site, inputs[i]);
    if (inputs[i] == kOmitted) return false;
  }
  Attributes attributes = attention->attributes;
  attributes["heads"] = d[1].value();
  return site.replace_with(site.emit("yoke.Attention", inputs, std::move(attributes)));
}

}  // namespace yoke
