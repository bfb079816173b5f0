// Follows a product's result through its readers for as long as one epilogue can do their work.
#include "fusion.hpp"

#include <cmath>
#include <yoke_sdk/quantized.hpp>

#include "broadcast.hpp"
#include "coding.hpp"

namespace yoke::cpu {
namespace {

// The nodes that one epilogue can absorb. It is found from the graph alone, so that query can tell.
class Chain {
 public:
  Chain(const Cpu& cpu, const Graph& graph, Groups& groups, const Node& first, const Head& head)
      : cpu_(cpu),
        graph_(graph),
        groups_(groups),
        first_(first),
        form_(form_of(cpu, graph, first)),
        value_(first.output()),
        layout_(head.layout),
        bias_(head.bias) {
    while (const Node* next = graph.sole_reader(value_)) {
      if (take_rounding(*next)) continue;
      if (!out_coding_.is_plain() ||
          (!take_transpose(*next) && !take_per_column(*next) && !take_shift(*next) &&
           !take_residual(*next) && !take_activation(*next) && !take_encoding(*next))) {
        break;
      }
      absorb(*next);
    }
  }

  Tail lower(Builder& builder) const {
    Tail tail{.residual = builder.read(residual_, residual_layout_),
              .fixed = {.activation = activation_.value_or(Activation{}),
                        .out_coding = out_coding_,
                        .residual_coding = residual_coding_,
                        .rounding = rounding_},
              .reader = graph_.sole_reader(value_)};
    fold_terms(builder, tail);
    if (shift_ >= 0) tail.shift = builder.constant(row_of(shift_));
    if (can_narrow() && only_feeds_bf16()) {
      tail.out = builder.write_as(YOKE_BFLOAT16, value_, layout_);
      tail.fixed.out_coding = {Format::bf16};
    } else if (!embed_in_concat(builder, tail)) {
      tail.out = builder.write(value_, layout_);
    }
    tail.out_stride = tail.out.dims.back();
    return tail;
  }

 private:
  // An Add, Sub or Mul, and its constant.
  struct Term {
    const Node* node;
    int constant;
  };

  const Value& value() const { return graph_.values[value_]; }
  int64_t column_axis() const { return axis_order(value().rank(), layout_).back(); }
  static int beside(const Node& node, int input) {
    return node.input(node.input(0) == input ? 1 : 0);
  }
  bool has_computed_bias() const { return bias_ >= 0 && !sdk::is_real_constant(graph_, bias_); }
  bool has_map() const { return activation_ && activation_->map != nullptr; }
  // Any form but float32 is sure to run on the tile.
  bool can_narrow() const { return !has_map() || form_ != Form::f32; }

  void absorb(const Node& node) {
    groups_.join(first_, node);
    value_ = node.output();
  }

  bool take_transpose(const Node& node) {
    if (node.op != "Transpose") return false;
    const Layout other = layout_ == Layout::plain ? Layout::channels_last : Layout::plain;
    Shape order = axis_order(value().rank(), other);
    for (int64_t& axis : order) axis = node.ints("perm")[axis];
    if (order != axis_order(value().rank(), layout_)) return false;
    layout_ = other;
    return true;
  }

  // Whether it is a constant that varies along no axis but the columns.
  bool is_per_column(int id) const {
    const Value& constant = graph_.values[id];
    const yoke_dim columns = value().dims[column_axis()];
    const int missing = value().rank() - constant.rank();
    if (!sdk::is_real_constant(graph_, id) || !sdk::is_static(columns) || columns.value == 0 ||
        missing < 0) {
      return false;
    }
    for (int axis = 0; axis < constant.rank(); ++axis) {
      const yoke_dim& dim = constant.dims[axis];
      if (!is_one(dim) && !(axis + missing == column_axis() && dim == columns)) return false;
    }
    return true;
  }

  bool take_per_column(const Node& node) {
    const bool subtracts = node.op == "Sub" && node.input(0) == value_;
    if (node.op != "Add" && node.op != "Mul" && !subtracts) return false;
    const int constant = beside(node, value_);
    if (activation_ || residual_ >= 0 || !rounding_.is_plain() || has_computed_bias() ||
        !is_per_column(constant)) {
      return false;
    }
    // (x + b) s is x s + b s only while s is finite.
    const auto is_finite = [](float s) { return std::isfinite(s); };
    if (node.op == "Mul" && !std::ranges::all_of(sdk::read_reals(graph_, constant), is_finite)) {
      return false;
    }
    terms_.push_back({&node, constant});
    return true;
  }

  bool shifts(const Node& node, int sum) const {
    return node.op == "Add" && !activation_ && residual_ < 0 && shift_ < 0 &&
           is_per_column(beside(node, sum));
  }

  bool take_shift(const Node& node) {
    if (rounding_.is_plain() || !shifts(node, value_)) return false;
    shift_ = beside(node, value_);
    return true;
  }

  // What an Add of `sum` would take as its residual, codes if there are any; or -1.
  int residual_of(const Node& add, int sum) const {
    if (add.op != "Add" || activation_ || residual_ >= 0) return -1;
    int other = beside(add, sum);
    if (const Node* decoder = decoder_of(graph_, other)) other = decoder->input(0);
    const bool fits = groups_.precedes(other, first_) && graph_.values[other].dims == value().dims;
    return fits ? other : -1;
  }

  bool take_residual(const Node& node) {
    const int residual = residual_of(node, value_);
    if (residual < 0) return false;
    residual_ = residual;
    residual_layout_ = layout_;
    if (const int other = beside(node, value_); other != residual) {
      residual_coding_ = coding_of(*decoder_of(graph_, other));
    }
    return true;
  }

  bool take_activation(const Node& node) {
    if (activation_ || node.input(0) != value_) return false;
    activation_ = activation_of(cpu_, graph_, node);
    return activation_.has_value();
  }

  // Codes that nothing can use but as floats, or that this epilogue adds to others, are not made.
  bool take_rounding(const Node& node) {
    if (node.op != kEncode || has_map() || residual_ >= 0 || !rounding_.is_plain()) return false;
    const Node* decoder = sole_decoder(graph_, node);
    if (decoder == nullptr) return false;
    const Node* next = graph_.sole_reader(decoder->output());
    const bool adds = next != nullptr && (shifts(*next, decoder->output()) ||
                                          residual_of(*next, decoder->output()) >= 0);
    if (!adds && wants_codes(cpu_, graph_, *decoder)) return false;
    rounding_ = coding_of(node);
    if (activation_) {  // it now follows the rounding
      std::array bounds{activation_->low, activation_->high}, ends{-kInfinity, kInfinity};
      for (auto* pair : {&bounds, &ends}) {
        cpu_.simd.round_to_codes({1, 2, pair->data(), 0, {{pair->data()}}}, rounding_);
      }
      activation_ =
          bounds == ends ? std::nullopt : std::optional<Activation>({bounds[0], bounds[1]});
    }
    absorb(node);
    absorb(*decoder);
    return true;
  }

  bool take_encoding(const Node& node) {
    if (node.op != kEncode || !can_narrow()) return false;
    out_coding_ = coding_of(node);
    return true;
  }

  bool only_feeds_bf16() const {
    return value().output < 0 && !value().readers.empty() &&
           std::ranges::all_of(value().readers, [&](int reader) {
             const Node& node = graph_.nodes[reader];
             return form_of(cpu_, graph_, node) == Form::bf16 && node.input(2) != value_ &&
                    (node.op == "Conv") == (layout_ == Layout::channels_last);
           });
  }

  // A constant that is_per_column, with an entry for each.
  std::vector<float> row_of(int constant) const {
    std::vector<float> entries = sdk::read_reals(graph_, constant);
    entries.resize(value().dims[column_axis()].value, float{entries[0]});
    return entries;
  }

  // Makes one scale and one bias of all the constants.
  void fold_terms(Builder& builder, Tail& tail) const {
    std::vector<float> scale = column_scales(graph_, first_, form_), bias;
    if (terms_.empty()) {
      if (!scale.empty()) tail.scale = builder.constant(std::move(scale));
      tail.bias = builder.read(bias_);
      return;
    }
    const size_t columns = value().dims[column_axis()].value;
    if (bias_ >= 0) bias = sdk::read_reals(graph_, bias_);
    for (const Term& term : terms_) {
      const std::vector<float> entries = row_of(term.constant);
      if (term.node->op == "Mul") {
        scale.resize(columns, 1);
        for (size_t i = 0; i < columns; ++i) scale[i] *= entries[i];
        for (size_t i = 0; i < bias.size(); ++i) bias[i] *= entries[i];
      } else {
        const float sign = term.node->op == "Sub" ? -1 : 1;
        bias.resize(columns, 0);
        for (size_t i = 0; i < columns; ++i) bias[i] += sign * entries[i];
      }
    }
    if (!scale.empty()) tail.scale = builder.constant(std::move(scale));
    if (!bias.empty()) tail.bias = builder.constant(std::move(bias));
  }

  bool embed_in_concat(Builder& builder, Tail& tail) const {
    const Node* concat = graph_.sole_reader(value_);
    if (concat == nullptr || concat->op != "Concat" || concat->integer("axis") != column_axis()) {
      return false;
    }
    const int result = concat->output();
    if (builder.is_stored(result) && builder.layout_of(result) != layout_) return false;
    int64_t first_column = 0;
    for (size_t i = 0; concat->input(i) != value_; ++i) {
      const yoke_dim& columns = graph_.in(*concat, i).dims[column_axis()];
      if (!sdk::is_static(columns)) return false;
      first_column += columns.value;
    }
    builder.embed(value_);
    tail.out = builder.write(result, layout_);
    tail.first_column = first_column;
    return true;
  }

  const Cpu& cpu_;
  const Graph& graph_;
  Groups& groups_;
  const Node& first_;
  Form form_;
  int value_;  // the last result that the epilogue has taken on
  Layout layout_, residual_layout_ = Layout::plain;
  int bias_, shift_ = -1, residual_ = -1;
  std::vector<Term> terms_;
  std::optional<Activation> activation_;
  Coding rounding_, residual_coding_, out_coding_;
};

std::optional<Chain> chain_of(const Cpu& cpu, const Graph& graph, Groups& groups,
                              const Node& node) {
  const auto head_of = find_operator(node.op)->head;
  const std::optional<Head> head = head_of == nullptr ? std::nullopt : head_of(graph, node);
  if (!head) return {};
  return Chain(cpu, graph, groups, node, *head);
}

}  // namespace

Tail fuse_tail(Builder& builder, const Node& node) {
  return chain_of(builder.cpu(), builder.graph(), builder.groups(), node).value().lower(builder);
}

void group_tail(const Cpu& cpu, const Graph& graph, Groups& groups, const Node& node) {
  chain_of(cpu, graph, groups, node);
}

}  // namespace yoke::cpu
