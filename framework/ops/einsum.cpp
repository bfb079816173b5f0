// Einsum, as diagonals, sums and matrix products. No part is larger than its operands or than the
// result of one product.
#include <algorithm>
#include <cctype>

#include "ops/arrange.hpp"
#include "ops/inference.hpp"
#include "ops/op.hpp"

namespace yoke {
namespace {

using namespace arrange;

// One character for each axis. Those of an ellipsis count down to 1, and so are below all letters.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Those of `labels` that are, or are not, among `others`.
Labels filtered(Labels labels, const Labels& others, bool are_among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != are_among; });
  return labels;
}
Labels common(const Labels& a, const Labels& b) { return filtered(a, b, true); }
Labels without(const Labels& a, const Labels& b) { return filtered(a, b, false); }

struct Term {
  ValueId value;
  Labels labels;
};

class Contraction {
 public:
  Contraction(Builder& builder, const Node& node) : b_(builder) {
    std::string equation = node.get<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow) + ",";
    if (std::ranges::count(left, ',') != std::ssize(node.inputs)) {
      b_.fail("the equation needs one term for each input");
    }
    size_t begin = 0;
    for (const ValueId input : node.inputs) {
      const std::string text = left.substr(begin, left.find(',', begin) - begin);
      begin += text.size() + 1;
      const int rank = b_.rank(input);
      const auto letters = std::ssize(text) - std::ranges::count(text, '.');
      terms_.push_back({input, parse(text, rank - letters)});
      if (std::ssize(terms_.back().labels) != rank) b_.fail("\"" + text + "\" has the wrong rank");
    }
    read_output(arrow == std::string::npos ? std::nullopt
                                           : std::optional(equation.substr(arrow + 2)));
  }

  ValueId result() {
    for (Term& term : terms_) term = diagonal(term);
    for (size_t i = 0; i < terms_.size(); ++i) terms_[i] = summed(terms_[i], needed_beside(i, i));
    while (terms_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      terms_[i] = multiplied(terms_[i], terms_[j], needed_beside(i, j));
      terms_.erase(terms_.begin() + j);
    }
    return ordered(terms_[0], output_);
  }

 private:
  Labels parse(std::string text, int64_t ellipsis_rank) const {
    const size_t dots = text.find("...");
    if (dots != std::string::npos) text.erase(dots, 3);
    if (!std::ranges::all_of(text, [](unsigned char c) { return c < 128 && std::isalpha(c); })) {
      b_.fail("a term of the equation may hold only letters and one \"...\"");
    }
    for (int64_t i = 1; i <= ellipsis_rank && dots != std::string::npos; ++i) {
      text.insert(dots, 1, static_cast<char>(i));
    }
    return text;
  }

  // Without one, the output is the ellipsis and then the letters that occur once, in order.
  void read_output(const std::optional<std::string>& text) {
    Labels all;
    for (const Term& term : terms_) all += term.labels;
    std::ranges::sort(all);
    std::string implicit = "...";
    int64_t ellipsis_rank = 0;
    for (const char label : all) {
      if (label < 'A') {
        ellipsis_rank = static_cast<unsigned char>(label);
      } else if (std::ranges::count(all, label) == 1) {
        implicit += label;
      }
    }
    output_ = parse(text.value_or(implicit), ellipsis_rank);
    for (const char label : output_) {
      if (!has(all, label) || std::ranges::count(output_, label) > 1) {
        b_.fail("each letter of the output must be an input's, and occur once");
      }
    }
  }

  // The labels that the output or any term but those two has.
  Labels needed_beside(size_t i, size_t j) const {
    Labels needed = output_;
    for (size_t k = 0; k < terms_.size(); ++k) {
      if (k != i && k != j) needed += terms_[k].labels;
    }
    return needed;
  }

  // The size of each label; 1 if the term lacks it.
  Dims sizes(const Term& term, const Labels& labels) const {
    Dims result;
    result.reserve(labels.size());
    for (const char label : labels) {
      result.push_back(has(term.labels, label) ? b_.shape(term.value)[term.labels.find(label)] : 1);
    }
    return result;
  }

  // The two terms whose product is smallest.
  std::pair<size_t, size_t> cheapest_pair() const {
    constexpr double kGuessedSize = 64;  // of a symbol
    const auto elements = [&](const Term& term, const Labels& labels) {
      double count = 1;
      for (const Dim& size : sizes(term, labels)) {
        count *= size.is_static() ? static_cast<double>(size.value()) : kGuessedSize;
      }
      return count;
    };
    std::optional<std::pair<double, std::pair<size_t, size_t>>> best;
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const Labels needed = needed_beside(i, j);
        const double count = elements(terms_[i], needed_of(i, needed)) *
                             elements(terms_[j], without(needed_of(j, needed), terms_[i].labels));
        if (!best || count < best->first) best = {count, {i, j}};
      }
    }
    return best.value().second;
  }

  Labels needed_of(size_t term, const Labels& needed) const {
    return common(terms_[term].labels, needed);
  }

  ValueId ordered(const Term& term, const Labels& order) {
    if (order == term.labels) return term.value;
    Ints perm(order.size());
    std::ranges::transform(order, perm.begin(), [&](char c) { return term.labels.find(c); });
    return b_.transpose(term.value, perm);
  }

  ValueId shaped(ValueId value, const Dims& shape) {
    return b_.shape(value) == shape ? value : b_.reshape(value, shape);
  }

  // Leaves one axis for each label: in two axes of size n, the diagonal is every n + 1st element.
  Term diagonal(Term term) {
    for (size_t i = 0; i < term.labels.size();) {
      const char label = term.labels[i];
      const size_t twin = term.labels.find(label, i + 1);
      if (twin == Labels::npos) {
        ++i;
        continue;
      }
      Ints perm;
      Dims flat;
      Labels rest;
      for (size_t axis = 0; axis < term.labels.size(); ++axis) {
        if (axis == twin) continue;
        const Dim& size = b_.shape(term.value)[axis];
        perm.push_back(static_cast<int64_t>(axis));
        if (axis == i) perm.push_back(static_cast<int64_t>(twin));
        // The reshape then fails if the two sizes differ.
        const Dim side = max(size, b_.shape(term.value)[twin]);
        flat.push_back(axis == i ? side * side : size);
        rest += term.labels[axis];
      }
      const Dim size = b_.shape(term.value)[i];
      const ValueId places = b_.emit("Mul", {positions(b_, size), index_scalar(b_, size + 1)});
      term = {b_.emit("Gather", {b_.reshape(b_.transpose(term.value, perm), flat), places},
                      {{"axis", static_cast<int64_t>(i)}}),
              rest};
    }
    return term;
  }

  Term summed(const Term& term, const Labels& needed) {
    Ints axes;
    for (const char label : without(term.labels, needed)) {
      axes.push_back(static_cast<int64_t>(term.labels.find(label)));
    }
    if (axes.empty()) return term;
    return {b_.emit("ReduceSum", {term.value, b_.ints(axes)}, {{"keepdims", int64_t{0}}}),
            common(term.labels, needed)};
  }

  // An axis of size 1 stretches, as it does in numpy. MatMul does that for its batch axes alone.
  Term stretched(const Term& term, const Term& other, const Labels& labels) {
    Dims shape = b_.shape(term.value);
    for (const char label : labels) shape[term.labels.find(label)] = sizes(other, {label})[0];
    if (shape == b_.shape(term.value)) return term;
    return {b_.emit("Expand", {term.value, b_.ints(shape)}), term.labels};
  }

  Term multiplied(const Term& x, const Term& y, const Labels& needed) {
    const Labels shared = common(x.labels, y.labels);
    const Labels batch = common(shared, needed), inner = without(shared, needed);
    const Labels rows = without(x.labels, shared), columns = without(y.labels, shared);
    if (inner.empty()) {
      const Labels all = x.labels + columns;
      const ValueId right = shaped(ordered(y, common(all, y.labels)), sizes(y, all));
      return {b_.emit("Mul", {shaped(x.value, sizes(x, all)), right}), all};
    }
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      Dims shape = sizes(term, batch);
      shape.push_back(product(sizes(term, down)));
      shape.push_back(product(sizes(term, across)));
      return shaped(ordered(term, batch + down + across), shape);
    };
    const ValueId result = b_.emit("MatMul", {matrices(stretched(x, y, inner), rows, inner),
                                              matrices(stretched(y, x, inner), inner, columns)});
    Dims shape(b_.shape(result).begin(), b_.shape(result).end() - 2);
    for (const Dims& part : {sizes(x, rows), sizes(y, columns)}) {
      shape.insert(shape.end(), part.begin(), part.end());
    }
    return {shaped(result, shape), batch + rows + columns};
  }

  Builder& b_;
  std::vector<Term> terms_;
  Labels output_;
};

void infer_einsum(Inference& op) {
  constexpr size_t kMaxOperands = 32;  // the search for their order takes its fourth power
  op.check(op.node.inputs.size() <= kMaxOperands, "it is over the limit of 32 inputs");
  op.expect(0, Types::numbers);
  for (size_t i = 1; i < op.node.inputs.size(); ++i) op.expect_same_type({0, i});
}

void decompose_einsum(Builder& b, const Node& node) {
  b.give(node.output(), Contraction(b, node).result());
}

}  // namespace

std::vector<Op> einsum_ops() {
  return {
      {.name = "Einsum",
       .since = 12,
       .inputs = {1, kMany},
       .attributes = {{"equation", "", Presence::required}},
       .infer = infer_einsum,
       .decompose = decompose_einsum,
       .runs = Runs::as_parts},
  };
}

}  // namespace yoke
