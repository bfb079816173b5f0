// Finds the symbols in Dims, and puts values in their place.
#include <bit>
#include <set>

#include "tensor/polynomial.hpp"

namespace yoke {

using namespace polynomial;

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
