// A compiled graph: buffers, and the steps that read and write them. A step lives in three times.
// At compile time it chooses layouts and weights, at bind time sizes, and at run time it only
// works.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <yoke_sdk/plugin.hpp>

#include "kernels/cpu.hpp"
#include "kernels/lines.hpp"
#include "kernels/team.hpp"
#include "weights.hpp"

namespace yoke::cpu {

using sdk::Shape;
using Dims = std::vector<yoke_dim>;

// The product of the sizes of axes [begin, end).
inline int64_t count_axes(const Shape& shape, size_t begin, size_t end) {
  return sdk::element_count(std::span(shape).subspan(begin, end - begin));
}

// Data in one of the plan's buffers, dense unless it is a Cache; several tensors may share one.
// `dims` is in the order of storage. The default tensor stands for an omitted one, with null data.
struct Tensor {
  int buffer = 0;
  yoke_type type = 0;
  std::span<const yoke_dim> dims;
  int late_output = -1;  // its place among the graph's outputs, if its shape is late

  explicit operator bool() const { return buffer != 0; }
  size_t element_bytes() const { return sdk::type_info(type).bytes; }
};

// What a step has at run time.
struct Frame {
  const Cpu& cpu;
  Team& team;
  std::span<void* const> buffers;
  const yoke_run& run;
  std::span<const int64_t> rooms;  // by buffer
  int64_t& allowance;              // how many more floats may be streamed through the caches

  // Counts floats that are read once in a run, and says whether to read them around the caches. If
  // more passes through a cache than it holds, the next run finds nothing there: no weight, and
  // none of its own code and tables. So the first part stays, and the rest goes around.
  bool bypasses(int64_t floats) const { return (allowance -= floats) < 0; }

  // How many rows apart the matrices lie in a tensor that may be a Cache, and has so many.
  int64_t room(const Tensor& tensor, int64_t rows) const {
    return std::max(rooms[tensor.buffer], rows);
  }

  template <class T = float>
  T* data(const Tensor& tensor) const {
    return static_cast<T*>(buffers[tensor.buffer]);
  }

  // Makes room for a value whose shape only its step can tell (sdk::Value::is_late), and which has
  // no data() or bound shape. Null if the value is omitted.
  template <class T = float>
  T* late(const Tensor& tensor, const Shape& shape) const {
    return tensor ? sdk::host_pointer<T>(sdk::output_of(run, tensor.late_output, shape)) : nullptr;
  }
};

// Runs of several instances may call one at the same time.
using Task = std::function<void(const Frame&)>;

class Scratch;

// All that a step's binding has read and declared.
struct Trail {
  struct Offer {
    Tensor in, out;
    bool extends;
  };
  std::vector<yoke_dim> sizes;  // symbols, with their values
  std::vector<Offer> offers;
  bool is_complete = true;
};

// What a step has at bind time. Its task must follow from this alone: see memo.hpp.
class Binding {
 public:
  Binding(const Cpu& cpu, int threads, const int64_t* symbols, Scratch& scratch)
      : cpu(cpu), threads(threads), scratch(scratch), symbols_(symbols) {}

  const Cpu& cpu;
  int threads;
  Scratch& scratch;

  void leave(Trail& trail) { trail_ = &trail; }

  // Floats that the step has to itself while it runs.
  Tensor workspace(int64_t floats) const;
  // Declares that the step reads no element of `in` after it has written that element of `out`. If
  // nothing else needs `in`, the two then share their memory, which is already in the cache.
  void may_overwrite(const Tensor& in, const Tensor& out) const;
  // Declares that the step works even if `out` begins where `in` does, and is larger. It will, if
  // `in` is an input that the caller gives up and `out` an output.
  void may_extend(const Tensor& in, const Tensor& out) const;

  int64_t size(const yoke_dim& dim) const {
    return sdk::is_static(dim) ? dim.value : read(dim.symbol);
  }
  Shape shape(std::span<const yoke_dim> dims) const;
  Shape shape(const Tensor& tensor) const { return shape(tensor.dims); }
  int64_t count(const Tensor& tensor) const { return sdk::element_count(shape(tensor)); }
  // For the SDK's functions. After the first, the step is bound afresh for every shape. The second
  // serves only for the node's own inputs and outputs.
  const int64_t* symbols() const;
  const int64_t* symbols_of(const sdk::Graph& graph, const sdk::Node& node) const;

 private:
  int64_t read(int64_t symbol) const;

  const int64_t* symbols_;
  Trail* trail_ = nullptr;
};

// Makes some lines on the calling thread. `in` and `out` point to where line 0 would be.
struct Stage {
  Lines lines;
  std::function<void(const Frame&, const float* in, float* out, Range lines)> run;
};

// A step's work as stages, each of which feeds the next, so that it can be part of a pipeline.
struct Stages {
  Tensor in, out;
  std::function<std::vector<Stage>(const Binding&)> bind;  // gives none if the sizes do not suit
};

// A step is left out of a run if all that it writes is empty.
struct Step {
  const sdk::Node* node;
  std::vector<Tensor> reads, writes;
  std::function<Task(const Binding&)> bind;
  Stages stages;                      // optional
  std::optional<size_t> next_weight;  // the first large one that a later step reads
};

struct Buffer {
  enum class Place { nowhere, weights, input, output, late, scratch };

  Place place = Place::nowhere;
  size_t index = 0;  // the number of the weight, the input or the output
  std::function<size_t(const int64_t* symbols)> bytes;
};

// An output that extends an input along its last axis but one. Either may have room to grow there,
// so every step that touches them must ask Frame::room.
struct Cache {
  Tensor past, present;
};

struct Plan {
  Cpu cpu;
  int threads;
  sdk::Graph graph;
  std::vector<Buffer> buffers{1};
  std::vector<Step> steps;
  std::deque<Dims> dims;  // what tensors point to
  Weights weights;
  std::vector<Cache> caches;
  mutable std::atomic<bool> overflows = false;  // whether the last run streamed more than fits
};

}  // namespace yoke::cpu
