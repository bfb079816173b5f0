// The normal form of symbolic integers, and all that looks inside it.
#include "tensor/dim.hpp"

#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <set>

namespace yoke {
namespace {

// Expressions share their parts, so comparing them as trees could take exponential time. Each
// carries a 128-bit digest of its structure instead.
using Digest = std::array<uint64_t, 2>;

// Nearly all expressions are short, and then take one allocation.
template <class T, size_t usual>
using List = boost::container::small_vector<T, usual>;

// Bounds on a value. Doubles are exact for all sizes that can exist.
struct Interval {
  double low, high;
};

enum class Kind { symbol, quotient, minimum, maximum, broadcast, scaled, size };

// A factor that is not itself a polynomial.
struct Atom {
  Kind kind;
  Dim a, b;  // a symbol has its index in `a`; a scaled size has its factor's bits in `b`
  std::string name;
  Interval bounds;
  Digest digest;
  int depth;
};

using Factors = List<std::shared_ptr<const Atom>, 2>;  // ordered by digest

// NOLINTNEXTLINE(bugprone-exception-escape): a moved list fits its equal without allocating
struct Term {
  Factors factors;  // none for the constant term
  int64_t coefficient;
};
using Terms = List<Term, 2>;
using Words = List<uint64_t, 16>;

Digest digest_of(const Words& words) {
  const XXH128_hash_t hash = XXH3_128bits(words.data(), words.size() * sizeof(uint64_t));
  return {hash.low64, hash.high64};
}

void append(Words& words, const Digest& pair) {
  for (const uint64_t word : pair) words.push_back(word);
}

// Products stop far beyond any 64-bit value, since an infinity would turn into NaN beside a zero.
Interval operator*(Interval a, Interval b) {
  constexpr double kFar = 0x1p200;
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {std::clamp(low, -kFar, kFar), std::clamp(high, -kFar, kFar)};
}

bool atom_before(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  return a->digest < b->digest;
}

bool term_before(const Term& a, const Term& b) {
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                      b.factors.end(), atom_before);
}

constexpr size_t kMaxTerms = 1024;
constexpr size_t kMaxFactors = 64;
constexpr int kMaxDepth = 1000;
constexpr size_t kLongText = 40;

[[noreturn]] void too_long() { throw ArithmeticError("the expression for a size is too long"); }

int64_t add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw ArithmeticError("a size overflows 64 bits");
  return a;
}

int64_t multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw ArithmeticError("a size overflows 64 bits");
  return a;
}

int64_t divide(int64_t a, int64_t b) {
  if (b == 0) throw ArithmeticError("a size is divided by zero");
  if (b == -1) return multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

struct Dim::Sum {
  Terms terms;  // in order, each with other factors, and without the constant one
  Interval bounds{0, 0};
  Digest digest{};
  int depth = 0;
};

struct Algebra {
  static Terms terms(const Dim& dim) {
    Terms terms = dim.sum_ ? dim.sum_->terms : Terms{};
    if (dim.constant_ != 0) terms.push_back({{}, dim.constant_});
    return terms;
  }

  // The terms may be in any order, and several may have the same factors.
  static Dim from(Terms&& terms) {
    if (terms.size() > 1) std::sort(terms.begin(), terms.end(), term_before);
    Dim dim;
    auto made = std::make_shared<Dim::Sum>();
    Dim::Sum& sum = *made;
    for (auto term = terms.begin(); term != terms.end();) {
      Term& like = *term;
      while (++term != terms.end() && !term_before(like, *term))
        like.coefficient = add(like.coefficient, term->coefficient);
      if (like.factors.empty()) {
        dim.constant_ = like.coefficient;
      } else if (like.coefficient != 0) {
        sum.terms.push_back(std::move(like));
      }
    }
    if (sum.terms.empty()) return dim;
    Words words;
    for (const auto& [factors, coefficient] : sum.terms) {
      Interval bounds{static_cast<double>(coefficient), static_cast<double>(coefficient)};
      append(words, {static_cast<uint64_t>(coefficient), factors.size()});
      for (const auto& atom : factors) {
        bounds = bounds * atom->bounds;
        append(words, atom->digest);
        sum.depth = std::max(sum.depth, atom->depth);
      }
      if (factors.size() > kMaxFactors || sum.terms.size() > kMaxTerms || sum.depth > kMaxDepth)
        too_long();
      sum.bounds = {sum.bounds.low + bounds.low, sum.bounds.high + bounds.high};
    }
    sum.digest = digest_of(words);
    dim.sum_ = std::move(made);
    return dim;
  }

  static Dim atom(Kind kind, const Dim& a, const Dim& b, Interval bounds, std::string name = {}) {
    Words words{static_cast<uint64_t>(kind)};
    int depth = 0;
    for (const Dim* part : {&a, &b}) {
      words.push_back(part->constant_);
      append(words, part->sum_ ? part->sum_->digest : Digest{});
      depth = std::max(depth, part->sum_ ? part->sum_->depth + 1 : 0);
    }
    const Atom atom{kind, a, b, std::move(name), bounds, digest_of(words), depth};
    return from({Term{{std::make_shared<const Atom>(atom)}, 1}});
  }

  static Dim symmetric_atom(Kind kind, const Dim& a, const Dim& b, Interval bounds) {
    return a > b ? atom(kind, a, b, bounds) : atom(kind, b, a, bounds);
  }

  // The atom that `dim` is, if it is one of that kind and nothing more.
  static const Atom* as(Kind kind, const Dim& dim) {
    if (!dim.sum_ || dim.constant_ != 0 || dim.sum_->terms.size() != 1) return nullptr;
    const auto& [factors, coefficient] = *dim.sum_->terms.begin();
    const bool bare = coefficient == 1 && factors.size() == 1 && factors[0]->kind == kind;
    return bare ? factors[0].get() : nullptr;
  }

  static Interval bounds(const Dim& dim) {
    const Interval sum = dim.sum_ ? dim.sum_->bounds : Interval{0, 0};
    const auto constant = static_cast<double>(dim.constant_);
    return {sum.low + constant, sum.high + constant};
  }

  static bool at_most(const Dim& a, const Dim& b, int depth) {
    if (a.is_static() && b.is_static()) return a.value() <= b.value();
    if (bounds(a).high < bounds(b).low) return true;
    if (bounds(a).low > bounds(b).high) return false;
    if (bounds(b - a).low >= 0) return true;
    if (depth == 0) return false;
    const Atom* low = as(Kind::minimum, a);
    const Atom* high = as(Kind::maximum, b);
    const Atom* either = as(Kind::maximum, a);
    return (low && (at_most(low->a, b, depth - 1) || at_most(low->b, b, depth - 1))) ||
           (high && (at_most(a, high->a, depth - 1) || at_most(a, high->b, depth - 1))) ||
           (either && at_most(either->a, b, depth - 1) && at_most(either->b, b, depth - 1));
  }

  // The sizes of x[-k:] and x[k:] in their short forms: n - max(n - k, 0) is min(n, k), and
  // n - min(n, k) is max(n - k, 0). Any other Dim stays as it is.
  static Dim with_extremum_outside(const Dim& dim) {
    constexpr size_t kFewTerms = 4;
    if (dim.is_static() || dim.sum_->terms.size() > kFewTerms) return dim;
    for (const auto& [factors, coefficient] : dim.sum_->terms) {
      const Atom& atom = *factors[0];
      if (coefficient != -1 || factors.size() != 1 ||
          (atom.kind != Kind::minimum && atom.kind != Kind::maximum)) {
        continue;
      }
      const Dim n = dim + from({Term{factors, 1}});
      const Dim k = n - atom.a;
      if (!k.is_static()) continue;
      return atom.kind == Kind::maximum ? min(n - atom.b, k) : max(n - atom.b, k);
    }
    return dim;
  }

  // max(max(x, j) + c, k) as max(x + c, k), if k is the higher floor: a chain of slices stays flat.
  static Dim without_lower_floor(const Dim& dim, const Dim& floor) {
    const Atom* inner = as(Kind::maximum, dim - dim.constant_);
    const bool is_lower = inner && (inner->b + dim.constant_).at_most(floor);
    return is_lower ? inner->a + dim.constant_ : dim;
  }

  // a / b, where b is one term and divides every term of a.
  static std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
    const Terms divisor = terms(b);
    if (divisor.size() != 1) return {};
    const auto& [by, by_coefficient] = *divisor.begin();
    if (by_coefficient < 0) return {};
    Terms quotient;
    for (const auto& [factors, coefficient] : terms(a)) {
      Factors rest;
      std::set_difference(factors.begin(), factors.end(), by.begin(), by.end(),
                          std::back_inserter(rest), atom_before);
      if (rest.size() + by.size() != factors.size() || coefficient % by_coefficient != 0) return {};
      quotient.push_back({std::move(rest), coefficient / by_coefficient});
    }
    return from(std::move(quotient));
  }

  // floor(a / b) for b > 0. Multiples of b move out, so that equal quotients look alike.
  static Dim quotient_by_constant(const Dim& a, int64_t b) {
    Terms whole;
    Terms left;
    for (const auto& [factors, coefficient] : terms(a)) {
      const int64_t over = coefficient % b;
      if (factors.empty() || over == 0) {
        whole.push_back({factors, divide(coefficient, b)});
        left.push_back({factors, over < 0 ? over + b : over});
      } else {
        left.push_back({factors, coefficient});
      }
    }
    const Dim rest = from(std::move(left));
    Dim outside = from(std::move(whole));
    if (rest.is_static()) return outside;
    // floor((floor(x / c) + k) / b) = floor((x + k c) / (b c)) keeps a chain of strides flat.
    const Atom* inner = as(Kind::quotient, rest - rest.constant_);
    if (inner && inner->b.is_static() && inner->b.value() > 0) {
      return outside + floor_div(inner->a + inner->b * rest.constant_, inner->b * b);
    }
    const Interval range = bounds(rest);
    const auto divisor = static_cast<double>(b);
    const Interval result{std::floor(range.low / divisor), std::floor(range.high / divisor)};
    if (result.low == 0 && result.high == 0) return outside;
    return outside + atom(Kind::quotient, rest, b, result);
  }

  static std::string text(const Dim& dim, int depth) {
    if (dim.is_static()) return std::to_string(dim.constant_);
    if (depth == 0) return "...";
    std::string result;
    for (const auto& [factors, coefficient] : dim.sum_->terms) {
      if (result.size() > kLongText) return result + "+...";
      std::vector<std::string> parts;
      if (coefficient != 1) parts.push_back(std::to_string(coefficient));
      for (const auto& atom : factors) {
        constexpr std::array kNames{"", "div", "min", "max", "broadcast", "scaled", "size"};
        parts.push_back(atom->kind == Kind::symbol
                            ? atom->name
                            : fmt::format("{}({},{})", kNames.at(static_cast<size_t>(atom->kind)),
                                          text(atom->a, depth - 1), text(atom->b, depth - 1)));
      }
      result +=
          fmt::format("{}{}", result.empty() || coefficient < 0 ? "" : "+", fmt::join(parts, "*"));
    }
    if (result.size() > 2 * kLongText && !dim.symbol_index()) return "...";
    return dim.constant_ == 0 ? result : fmt::format("{}{:+}", result, dim.constant_);
  }
};

Dim Dim::symbol(int index, std::string name) {
  return Algebra::atom(Kind::symbol, index, 0, {0, kMaxSymbol}, std::move(name));
}

Dim Dim::signed_symbol(int index, std::string name) {
  return Algebra::atom(Kind::symbol, index, 0, {-0x1p63, 0x1p63}, std::move(name));
}

Dim Dim::unknown() {
  static const Dim* const kUnknown = new Dim(symbol(-1, "?"));
  return *kUnknown;
}

std::optional<int> Dim::symbol_index() const {
  const Atom* atom = Algebra::as(Kind::symbol, *this);
  return atom ? std::optional(static_cast<int>(atom->a.value())) : std::nullopt;
}

std::string Dim::text() const { return Algebra::text(*this, 4); }

bool Dim::at_most(const Dim& other) const { return Algebra::at_most(*this, other, 2); }

std::strong_ordering Dim::operator<=>(const Dim& other) const {
  const auto key = [](const Dim& dim) {
    return std::tuple(!dim.is_static(), dim.sum_ ? dim.sum_->digest : Digest{}, dim.constant_);
  };
  return key(*this) <=> key(other);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static()) {
    Dim sum = a.is_static() ? b : a;
    sum.constant_ = add(a.constant_, b.constant_);
    return sum;
  }
  Terms sum = Algebra::terms(a);
  for (Term& term : Algebra::terms(b)) sum.push_back(std::move(term));
  return Algebra::from(std::move(sum));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return multiply(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (b.is_static()) {
    Terms terms = Algebra::terms(a);
    for (Term& term : terms) term.coefficient = multiply(term.coefficient, b.constant_);
    return Algebra::from(std::move(terms));
  }
  if (a.is_static()) return b * a;
  Terms product;
  const Terms left = Algebra::terms(a), right = Algebra::terms(b);
  if (left.size() * right.size() > kMaxFactors * kMaxTerms) too_long();
  for (const auto& [x, p] : left) {
    for (const auto& [y, q] : right) {
      Factors both;
      std::merge(x.begin(), x.end(), y.begin(), y.end(), std::back_inserter(both), atom_before);
      product.push_back({std::move(both), multiply(p, q)});
    }
  }
  return Algebra::from(std::move(product));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_static()) {
    if (a.is_static() || b == 0) return divide(a.value(), b.value());
    return b.value() > 0 ? Algebra::quotient_by_constant(a, b.value()) : floor_div(0 - a, 0 - b);
  }
  if (a == b) return 1;
  if (const auto exact = Algebra::exact_quotient(a, b)) return *exact;
  const Interval range = Algebra::bounds(a);
  const double reach = std::max(-range.low, range.high);
  const bool positive = range.low >= 0 && Algebra::bounds(b).low >= 0;
  return Algebra::atom(Kind::quotient, a, b, {positive ? 0 : -reach, reach});
}

Dim min(const Dim& a, const Dim& b) {
  if (a.at_most(b)) return a;
  if (b.at_most(a)) return b;
  const Interval x = Algebra::bounds(a);
  const Interval y = Algebra::bounds(b);
  return Algebra::symmetric_atom(Kind::minimum, a, b,
                                 {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Dim max(const Dim& a, const Dim& b) {
  if (const Dim shorter = Algebra::with_extremum_outside(a); shorter != a) return max(shorter, b);
  if (a.at_most(b)) return b;
  if (b.at_most(a)) return a;
  if (const Dim flat = Algebra::without_lower_floor(a, b); flat != a) return max(flat, b);
  const Interval x = Algebra::bounds(a);
  const Interval y = Algebra::bounds(b);
  return Algebra::symmetric_atom(Kind::maximum, a, b,
                                 {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_static()) return b;
  if (a.is_static()) return a;
  for (const auto& [x, y] : {std::pair(a, b), std::pair(b, a)}) {
    // A table of positions cut to min(length, 512) can only broadcast to `length`.
    const Atom* cut = Algebra::as(Kind::minimum, y);
    if (cut && cut->a == x && Dim(1).at_most(cut->b)) return x;
    // Neither size is negative.
    const Atom* floored = Algebra::as(Kind::maximum, y);
    if (floored && floored->a == x && floored->b == 0) return x;
    const Atom* joined = Algebra::as(Kind::broadcast, x);
    if (joined && (joined->a == y || joined->b == y)) return x;
  }
  return Algebra::symmetric_atom(Kind::broadcast, a, b,
                                 {0, std::max(Algebra::bounds(a).high, Algebra::bounds(b).high)});
}

Dim scaled(const Dim& size, float factor) {
  if (size.is_static()) {
    const float result = std::floor(static_cast<float>(size.value()) * factor);
    if (!(std::abs(result) < 0x1p62F)) throw ArithmeticError("a size overflows 64 bits");
    return static_cast<int64_t>(result);
  }
  // Whole factors stay polynomials, so that an upsampled map is seen to match its skip connection.
  if (factor == std::floor(factor) && factor <= 1024) return size * static_cast<int64_t>(factor);
  return Algebra::atom(Kind::scaled, size, std::bit_cast<int32_t>(factor),
                       {0, Algebra::bounds(size).high * factor * 2});
}

Dim as_size(const Dim& size) {
  constexpr size_t kShortSum = 2;
  const Interval range = Algebra::bounds(size);
  // A short sum may dip a little below zero, as `height - 2` does, and still be worth seeing into.
  if (size.is_static() || (size.sum_->terms.size() <= kShortSum && range.low >= -kMaxSymbol)) {
    return size;
  }
  return Algebra::atom(Kind::size, size, 0, {0, std::max(range.high, 0.0)});
}

template <class Number>
Number Substitution<Number>::operator()(const Dim& dim) {
  const auto give = [](const Dim& result) -> Number {
    if constexpr (std::is_same_v<Number, Dim>) {
      return result;
    } else {
      return result.value();
    }
  };
  if (dim.is_static()) return give(dim);
  if (const auto found = known_.find(dim); found != known_.end()) return give(found->second);
  const auto value_of = [this](const Atom& atom) -> Dim {
    const Dim a = (*this)(atom.a);
    const Dim b = (*this)(atom.b);
    if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
    switch (atom.kind) {
      case Kind::symbol:
        return symbol_(static_cast<int>(a.value()));
      case Kind::quotient:
        return floor_div(a, b);
      case Kind::minimum:
        return min(a, b);
      case Kind::maximum:
        return max(a, b);
      case Kind::broadcast:
        return broadcast(a, b);
      case Kind::scaled:
        return scaled(a, std::bit_cast<float>(static_cast<int32_t>(b.value())));
      case Kind::size:
        break;
    }
    return as_size(a);
  };
  Dim sum = dim.constant_;
  for (const auto& [factors, coefficient] : dim.sum_->terms) {
    Dim term = coefficient;
    for (const auto& atom : factors) {
      const Dim factor = value_of(*atom);
      if (factor.is_unknown()) return give(known_[dim] = factor);
      term = term * factor;
    }
    sum = sum + term;
  }
  return give(known_[dim] = sum);
}

template <class Number>
std::vector<Number> Substitution<Number>::operator()(const Dims& dims) {
  std::vector<Number> values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) values.push_back((*this)(dim));
  return values;
}

template class Substitution<int64_t>;
template class Substitution<Dim>;

std::vector<int> symbols_in(Dims dims) {
  std::set<int> found;
  for (std::set<Digest> seen; !dims.empty();) {
    const Dim dim = std::move(dims.back());
    dims.pop_back();
    if (dim.is_static() || dim.is_unknown() || !seen.insert(dim.sum_->digest).second) continue;
    for (const auto& term : dim.sum_->terms) {
      for (const auto& atom : term.factors) {
        if (atom->kind == Kind::symbol) found.insert(static_cast<int>(atom->a.value()));
        dims.insert(dims.end(), {atom->a, atom->b});
      }
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace yoke
