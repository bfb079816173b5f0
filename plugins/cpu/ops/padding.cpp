// Pad, in bands of rows, in the layout that its input has.
#include "indices.hpp"
#include "kernels/nest.hpp"

namespace yoke::cpu {
namespace {

enum class Mode { constant, edge, reflect, wrap };

// The result has `before` new elements, then `kept` of the input's from `first`, then new ones.
struct Axis {
  int64_t input, output, before, first, kept;

  Axis(int64_t from, int64_t to, int64_t pad)
      : input(from),
        output(to),
        before(std::clamp<int64_t>(pad, 0, to)),
        first(std::clamp<int64_t>(-pad, 0, from)),
        kept(std::min(from - first, to - before)) {}

  bool is_unchanged() const { return kept == input && kept == output; }

  // How many of the result's elements from this one on are sure to be neighbours in the input.
  int64_t run_from(int64_t position) const {
    return position < before ? 1 : std::max<int64_t>(before + kept - position, 1);
  }

  // Where the input has the result's element; -1 for the constant.
  int64_t source(int64_t position, Mode mode) const {
    const int64_t i = position - before;
    if (i >= 0 && i < kept) return first + i;
    if (mode == Mode::constant) return -1;
    if (mode == Mode::edge || kept == 1) return first + std::clamp<int64_t>(i, 0, kept - 1);
    if (mode == Mode::wrap) return first + (i % kept + kept) % kept;
    const int64_t period = 2 * (kept - 1), phase = std::abs(i) % period;
    return first + std::min(phase, period - phase);
  }
};

// A row is the last axis that changes. All axes after it move together, as one slice.
class Padding {
 public:
  Padding(const Cpu& cpu, std::vector<Axis> axes, Mode mode, size_t element_bytes)
      : axes_(std::move(axes)), mode_(mode), copy_(copy_map(cpu, element_bytes)) {
    if (axes_.empty()) axes_.emplace_back(1, 1, 0);
    for (; axes_.size() > 1 && axes_.back().is_unchanged(); axes_.pop_back()) {
      slice_ *= axes_.back().input;
    }
    if (axes_.size() == 1) axes_.emplace(axes_.begin(), 1, 1, 0);
    bytes_ = slice_ * static_cast<int64_t>(element_bytes);
    for (size_t d = 0; d + 1 < axes_.size(); ++d) rows_ *= axes_[d].output;
  }

  void run(Team& team, const char* in, const void* constant, char* out) const {
    constexpr int64_t kCyclesPerRow = 16, kBytesPerCycle = 8;
    constexpr int64_t kBandBytes = 16 << 10;  // a band stays in the nearest cache for its margins
    const Axis& down = axes_[axes_.size() - 2];
    const int64_t row_bytes = axes_.back().output * bytes_;
    const int64_t most = divide_up(kBandBytes, row_bytes);
    team.split(rows_, kCyclesPerRow + row_bytes / kBytesPerCycle, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end;) {
        const int64_t count = std::min({down.run_from(row % down.output), rows.end - row, most});
        const int64_t source = source_row(row);
        if (source < 0) {
          fill(constant, out + row * row_bytes, 1, count * axes_.back().output);
        } else {
          pad_rows(in + source * axes_.back().input * bytes_, constant, out + row * row_bytes,
                   count);
        }
        row += count;
      }
    });
  }

 private:
  int64_t source_row(int64_t row) const {
    int64_t source = 0, stride = 1;
    for (size_t d = axes_.size() - 1; d-- > 0; row /= axes_[d].output) {
      const int64_t i = axes_[d].source(row % axes_[d].output, mode_);
      if (i < 0) return -1;
      source += i * stride;
      stride *= axes_[d].input;
    }
    return source;
  }

  // Both write the same slices of several rows.
  void fill(const void* constant, char* out, int64_t rows, int64_t slices) const {
    copy_({rows, slices * slice_, out, axes_.back().output * slice_, {{constant, 0, 0}}});
  }
  void copy(const char* in, char* out, int64_t rows, int64_t slices) const {
    const Axis& axis = axes_.back();
    copy_({rows, slices * slice_, out, axis.output * slice_, {{in, axis.input * slice_}}});
  }

  void pad_rows(const char* in, const void* constant, char* out, int64_t rows) const {
    const Axis& axis = axes_.back();
    if (axis.kept > 0) copy(in + axis.first * bytes_, out + axis.before * bytes_, rows, axis.kept);
    for (const Range margin :
         {Range{0, axis.before}, Range{axis.before + axis.kept, axis.output}}) {
      if (mode_ == Mode::constant) {
        fill(constant, out + margin.begin * bytes_, rows, margin.size());
        continue;
      }
      for (int64_t i = margin.begin; i < margin.end; ++i) {
        copy(in + axis.source(i, mode_) * bytes_, out + i * bytes_, rows, 1);
      }
    }
  }

  std::vector<Axis> axes_;
  Mode mode_;
  Map copy_;
  int64_t rows_ = 1, slice_ = 1, bytes_;
};

// The pad at the start of each of the input's axes; the result's shape tells the rest.
Shape pads_before(const Graph& graph, const Node& node, const int64_t* symbols) {
  const Shape pads = graph.in(node, 1).ints(symbols);
  Shape before(graph.in(node, 0).rank());
  const Shape axes = node.input(3) < 0 ? axis_order(graph.in(node, 0).rank(), Layout::plain)
                                       : graph.in(node, 3).ints(symbols);
  for (size_t i = 0; i < axes.size(); ++i) before[checked(axes[i], std::ssize(before))] = pads[i];
  return before;
}

void lower_pad(Builder& builder, const Node& node) {
  static constexpr std::array<uint64_t, 2> kZero{};
  static constexpr yoke_string kEmpty{"", 0};
  const Layout layout = builder.layout_of(node.input(0));
  const Tensor in = builder.read(node.input(0), layout), given = builder.read(node.input(2));
  const Tensor out = builder.write(node.output(), layout);
  const void* usual = in.type == YOKE_STRING ? static_cast<const void*>(&kEmpty) : &kZero;
  const std::string& name = node.text("mode");
  const Mode mode = name == "constant"  ? Mode::constant
                    : name == "edge"    ? Mode::edge
                    : name == "reflect" ? Mode::reflect
                                        : Mode::wrap;
  builder.emit({in, given}, {out}, [=, &graph = builder.graph(), &node](const Binding& at) {
    const Shape from = at.shape(in), to = at.shape(out);
    const Shape before = pads_before(graph, node, at.symbols());
    const Shape order = axis_order(static_cast<int>(from.size()), layout);
    std::vector<Axis> axes;
    axes.reserve(from.size());
    for (size_t d = 0; d < from.size(); ++d) axes.emplace_back(from[d], to[d], before[order[d]]);
    return [=, padding = Padding(at.cpu, axes, mode, in.element_bytes())](const Frame& f) {
      padding.run(f.team, f.data<char>(in), given ? f.data<void>(given) : usual, f.data<char>(out));
    };
  });
}

constexpr Operator kOperators[] = {{"Pad", any_type, lower_pad}};

}  // namespace

Operators padding_operators() { return kOperators; }

}  // namespace yoke::cpu
