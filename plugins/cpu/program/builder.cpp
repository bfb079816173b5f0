// Tracks where each value is stored, and in which layouts, while a graph becomes a plan.
#include "builder.hpp"

#include <numeric>
#include <yoke_sdk/quantized.hpp>

#include "kernels/nest.hpp"

namespace yoke::cpu {
namespace {

template <class T>
std::vector<T> in_order(std::span<const T> items, const Shape& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

Shape inverse(const Shape& order) {
  Shape result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = static_cast<int64_t>(i);
  return result;
}

}  // namespace

Shape axis_order(int rank, Layout layout) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::channels_last && rank > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return order;
}

bool is_layout_free(std::span<const yoke_dim> dims) {
  return dims.size() < 3 || is_one(dims[1]) || std::ranges::all_of(dims.subspan(2), is_one);
}

Builder::Builder(Plan& plan) : plan_(plan), values_(plan.graph.values.size()), groups_(plan.graph) {
  for (size_t i = 0; i < values_.size(); ++i) values_[i].type = graph().values[i].type;
}

void Builder::build(const Lower& lower) {
  for (const sdk::Node& node : graph().nodes) {
    node_ = &node;
    if (!groups_.is_absorbed(node)) lower(*this, node);
  }
  for (size_t i = 0; i < graph().outputs.size(); ++i) place_output(i);
  drop_unread_steps();
  find_next_weights();
}

void Builder::drop_unread_steps() {
  std::vector<bool> is_read(plan_.buffers.size());
  const auto is_needed = [&](const Tensor& tensor) {
    return tensor &&
           (is_read[tensor.buffer] || plan_.buffers[tensor.buffer].place != Buffer::Place::scratch);
  };
  for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
    if (std::ranges::none_of(step->writes, is_needed)) *step = {};
    for (const Tensor& tensor : step->reads) is_read[tensor.buffer] = true;
  }
  std::erase_if(plan_.steps, [](const Step& step) { return !step.bind; });
}

void Builder::find_next_weights() {
  constexpr size_t kWorthFetching = 32 << 10;
  std::optional<size_t> next;
  for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
    step->next_weight = next;
    for (const Tensor& tensor : step->reads) {
      const Buffer& buffer = plan_.buffers[tensor.buffer];
      if (buffer.place == Buffer::Place::weights &&
          plan_.weights.bytes(buffer.index) >= kWorthFetching)
        next = buffer.index;
    }
  }
}

// An output is computed in the host's tensor, unless its bytes already have another home.
void Builder::place_output(size_t index) {
  const int value = graph().outputs[index];
  if (graph().values[value].is_late()) return;
  node_ = &graph().nodes[graph().values[value].producer];
  Tensor tensor = read(value);
  if (plan_.buffers[tensor.buffer].place != Buffer::Place::scratch) {
    tensor = permuted(tensor, axis_order(graph().values[value].rank(), Layout::plain));
  }
  plan_.buffers[tensor.buffer].place = Buffer::Place::output;
  plan_.buffers[tensor.buffer].index = index;
}

Tensor Builder::read(int value, Layout layout) {
  if (value < 0) return {};
  const sdk::Value& v = graph().values[value];
  if (!is_stored(value)) {
    keep(value, Layout::plain,
         v.input >= 0 ? add_buffer({Buffer::Place::input, static_cast<size_t>(v.input)})
                      : add_constant(value));
  }
  if (stored(value, layout)) return stored(value, layout);

  const Tensor from = stored(value, layout_of(value));
  if (is_layout_free(v.dims)) return keep(value, layout, from.buffer);
  const Shape order = axis_order(v.rank(), Layout::channels_last);
  return keep(value, layout,
              permuted(from, layout == Layout::plain ? inverse(order) : order).buffer);
}

Tensor Builder::write(int value, Layout layout) {
  if (value < 0) return {};
  const sdk::Value& v = graph().values[value];
  if (v.is_late())
    return {add_buffer({Buffer::Place::late, static_cast<size_t>(v.output)}), v.type, v.dims,
            v.output};
  if (!is_stored(value)) alias(value, layout, {add_scratch(values_[value].type, v.dims)});
  return stored(value, layout);
}

Tensor Builder::write_as(yoke_type type, int value, Layout layout) {
  values_[value].type = type;
  return write(value, layout);
}

void Builder::alias(int value, Layout layout, const Tensor& tensor) {
  values_[value].layout = layout;
  keep(value, layout, tensor.buffer);
}

Tensor Builder::keep(int value, Layout layout, int buffer) {
  const sdk::Value& v = graph().values[value];
  return values_[value].tensors[static_cast<int>(layout)] =
             reshaped({buffer, values_[value].type},
                      in_order<yoke_dim>(v.dims, axis_order(v.rank(), layout)));
}

Tensor Builder::packed(int value, const std::function<Packing(const Shape&)>& packing_for) {
  const sdk::Value& v = graph().values[value];
  const Variant& simd = cpu().simd;
  if (sdk::is_real_constant(graph(), value)) return packed_constant(value, packing_for(v.shape()));

  const auto bytes = [&v, &simd, packing_for](const int64_t* symbols) {
    return packing_for(v.shape(symbols)).floats(simd) * sizeof(float);
  };
  const Tensor from = read(value), to{add_buffer({Buffer::Place::scratch, 0, bytes}), YOKE_FLOAT32};
  emit({from}, {to}, [=](const Binding& at) -> Task {
    const Packing packing = packing_for(at.shape(from));
    const int64_t pieces = packing.pieces(), cycles = at.count(from) / pieces / 2;
    return [=](const Frame& f) {
      f.team.split(pieces, cycles, [&](Range own) {
        for (int64_t i = own.begin; i < own.end; ++i) {
          packing.pack(f.cpu.simd, i, f.data(from) + packing.source_of(i).begin, f.data(to));
        }
      });
    };
  });
  return to;
}

Tensor Builder::temporary(yoke_type type, Dims dims) {
  Tensor tensor = reshaped({0, type}, std::move(dims));
  tensor.buffer = add_scratch(type, tensor.dims);
  return tensor;
}

Tensor Builder::reshaped(const Tensor& tensor, Dims dims) {
  return {tensor.buffer, tensor.type, plan_.dims.emplace_back(std::move(dims))};
}

void Builder::permute(const Tensor& from, const Shape& order, const Tensor& to) {
  emit({from}, {to}, [=](const Binding& at) -> Task {
    const size_t size = from.element_bytes();
    const Shape source = at.shape(from), shape = in_order<int64_t>(source, order);
    const Nest nest(shape, {{sdk::dense_strides(shape), size},
                            {in_order<int64_t>(sdk::dense_strides(source), order), size}});
    return [=, copy = copy_map(at.cpu, size)](const Frame& f) {
      nest.run(f.team, copy, f.data<void>(to), {f.data<void>(from)});
    };
  });
}

Tensor Builder::permuted(const Tensor& from, const Shape& order) {
  const Tensor to = temporary(from.type, in_order(from.dims, order));
  permute(from, order, to);
  return to;
}

void Builder::emit(std::vector<Tensor> reads, std::vector<Tensor> writes,
                   std::function<Task(const Binding&)> bind, Stages stages) {
  plan_.steps.push_back(
      {node_, std::move(reads), std::move(writes), std::move(bind), std::move(stages)});
}

int Builder::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(std::move(buffer));
  return static_cast<int>(plan_.buffers.size()) - 1;
}

int Builder::add_scratch(yoke_type type, std::span<const yoke_dim> dims) {
  const auto bytes = [dims, element = sdk::type_info(type).bytes](const int64_t* symbols) {
    size_t size = element;  // every bind asks, so no Shape is allocated
    for (const yoke_dim& dim : dims) size *= sdk::is_static(dim) ? dim.value : symbols[dim.symbol];
    return size;
  };
  return add_buffer({Buffer::Place::scratch, 0, bytes});
}

}  // namespace yoke::cpu
