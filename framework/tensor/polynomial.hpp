// What a Dim is made of, for the files that implement it.
#pragma once

#include <array>
#include <boost/container/small_vector.hpp>

#include "tensor/dim.hpp"

namespace yoke {
namespace polynomial {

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

}  // namespace polynomial

struct Dim::Sum {
  polynomial::Terms terms;  // in order, each with other factors, and without the constant one
  polynomial::Interval bounds{0, 0};
  polynomial::Digest digest{};
  int depth = 0;
};

}  // namespace yoke
