// DFT, which is computed in float64 whatever its type.
#include "general.hpp"
#include "kernels/fourier.hpp"

namespace yoke::cpu {
namespace {

// From [outer, given, inner, parts_in] to [outer, wanted, inner, parts_out]. A number has one part
// if it is real, and two if it is complex.
struct Signals {
  int64_t length, given, wanted, inner, parts_in, parts_out;
  bool inverse;
  Fourier fourier;

  template <class T>
  void transform(const T* in, T* out, Range signals) const {
    // A real result comes from the lower half of a spectrum, whose upper half mirrors it.
    const bool mirrors = parts_out == 1;
    const int64_t used = std::min(given, mirrors ? length / 2 + 1 : length);
    const double sign = inverse ? -1 : 1;  // between two conjugations, a transform is inverse
    const double scale = inverse ? 1 / static_cast<double>(length) : 1;
    std::vector<Fourier::Complex> data(fourier.room());
    for (int64_t s = signals.begin; s < signals.end; ++s) {
      const T* x = in + (s / inner * given * inner + s % inner) * parts_in;
      std::fill(data.begin() + used, data.begin() + length, 0);
      for (int64_t k = 0; k < used; ++k, x += inner * parts_in) {
        data[k] = {x[0], parts_in == 2 ? sign * x[1] : 0};
        if (mirrors && k > 0) data[length - k] = std::conj(data[k]);
      }
      fourier.transform(data.data());
      T* y = out + (s / inner * wanted * inner + s % inner) * parts_out;
      for (int64_t k = 0; k < wanted; ++k, y += inner * parts_out) {
        y[0] = static_cast<T>(scale * data[k].real());
        if (parts_out == 2) y[1] = static_cast<T>(sign * scale * data[k].imag());
      }
    }
  }
};

void lower_dft(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const Tensor in = builder.read(node.input(0)), out = builder.write(node.output());
  const int rank = graph.in(node, 0).rank();
  const int64_t axis = ((node.input(2) < 0 ? -2 : graph.in(node, 2).ints()[0]) + rank) % rank;
  const Value* dft_length = node.input(1) < 0 ? nullptr : &graph.in(node, 1);
  const bool inverse = node.integer("inverse") != 0;
  builder.emit({in}, {out}, [=](const Binding& at) -> Task {
    constexpr int64_t kCyclesPerPoint = 30;
    const Shape from = at.shape(in), to = at.shape(out);
    const int64_t length =
        dft_length != nullptr ? dft_length->ints(at.symbols())[0] : (inverse ? to : from)[axis];
    const int64_t inner = count_axes(from, axis + 1, rank - 1);
    const int64_t count = count_axes(from, 0, axis) * inner;
    return [=, signals = Signals{length, from[axis], to[axis], inner, from.back(), to.back(),
                                 inverse, Fourier(length)}](const Frame& f) {
      f.team.split(count, length * kCyclesPerPoint, [&](Range own) {
        if (in.type == YOKE_FLOAT32) return signals.transform(f.data(in), f.data(out), own);
        signals.transform(f.data<double>(in), f.data<double>(out), own);
      });
    };
  });
}

constexpr Operator kOperators[] = {{"DFT", reals_only, lower_dft}};

}  // namespace

Operators signal_operators() { return kOperators; }

}  // namespace yoke::cpu
