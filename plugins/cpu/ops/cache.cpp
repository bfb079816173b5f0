// Extends caches of keys and values. One that has room gets its new rows, and nothing else moves.
#include "cache.hpp"

#include <cstring>

namespace yoke::cpu {
namespace {

// Matrices, one for each sequence and head, that lie `pitch` bytes apart.
struct Slabs {
  std::byte* data;
  int64_t pitch, row_bytes;

  std::byte* at(int64_t slab, int64_t row) const { return data + slab * pitch + row * row_bytes; }
  Slabs from(int64_t slab, int64_t row) const { return {at(slab, row), pitch, row_bytes}; }
};

// A tensor as matrices, with its sizes.
struct Stack {
  Tensor tensor;
  int64_t slabs = 0, rows = 0, row_bytes = 0;

  Stack(const Binding& at, const Tensor& given) : tensor(given) {
    const Shape shape = at.shape(tensor);
    slabs = count_axes(shape, 0, shape.size() - 2);
    rows = shape[shape.size() - 2];
    row_bytes = shape.back() * static_cast<int64_t>(tensor.element_bytes());
  }

  Slabs in(const Frame& f) const {
    return {f.data<std::byte>(tensor), f.room(tensor, rows) * row_bytes, row_bytes};
  }
};

void copy_rows(Team& team, const Slabs& from, const Slabs& to, int64_t slabs, int64_t rows) {
  constexpr int64_t kBytesPerCycle = 8;
  team.split(slabs * rows, divide_up(to.row_bytes, kBytesPerCycle), [&](Range own) {
    for (int64_t i = own.begin, count = 0; i < own.end; i += count) {
      const int64_t slab = i / rows, row = i % rows;
      count = std::min(rows - row, own.end - i);
      std::memcpy(to.at(slab, row), from.at(slab, row), count * to.row_bytes);
    }
  });
}

// Whether the present has taken over the past, whose rows are then put where the present has them.
bool inherits(const Frame& f, const Stack& past, const Stack& present) {
  const Slabs from = past.in(f), to = present.in(f);
  if (from.data != to.data) return false;
  move_slabs(to.data, past.slabs, past.rows * past.row_bytes, from.pitch, to.pitch);
  return true;
}

// Whether the node turns an input into an output, and only attention would see their room.
bool extends_cache(const Graph& graph, const Node& node) {
  const Value &past = graph.in(node, 0), &present = graph.out(node);
  const auto attends = [&](int index) {
    const Node& reader = graph.nodes[index];
    return reader.op == "yoke.Attention" && reader.input(0) != node.output() &&
           reader.input(3) != node.output();
  };
  return past.input >= 0 && past.readers.size() == 1 && present.output >= 0 &&
         std::ranges::all_of(present.readers, attends);
}

// A first step has no past, and only splits its values into heads for the output.
bool leaves(const Graph& graph, int value, int moves = 2) {
  const auto passes_on = [&](int index) {
    const Node& reader = graph.nodes[index];
    return (reader.op == "Reshape" || reader.op == "Transpose") &&
           leaves(graph, reader.output(), moves - 1);
  };
  const Value& given = graph.values[value];
  return given.output >= 0 || (moves > 0 && std::ranges::any_of(given.readers, passes_on));
}

}  // namespace

bool is_decoder(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.op == "yoke.Append" ||
           (node.op == "yoke.Attention" && leaves(graph, node.input(2)));
  });
}

void move_slabs(std::byte* data, int64_t slabs, int64_t bytes, int64_t from_pitch,
                int64_t to_pitch) {
  if (from_pitch == to_pitch) return;
  for (int64_t turn = 1; turn < slabs; ++turn) {
    const int64_t i = to_pitch > from_pitch ? slabs - turn : turn;
    std::memmove(data + i * to_pitch, data + i * from_pitch, bytes);
  }
}

bool lower_cache_concat(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const int rank = graph.out(node).rank();
  if (rank < 3 || node.integer("axis") != rank - 2 || builder.is_stored(node.output()) ||
      !extends_cache(graph, node)) {
    return false;
  }
  std::vector<Tensor> parts;
  parts.reserve(node.inputs.size());
  for (const int value : node.inputs) parts.push_back(builder.read(value));
  const Tensor out = builder.write(node.output());
  builder.add_cache({parts[0], out});
  builder.emit(parts, {out}, [parts, out](const Binding& at) -> Task {
    at.may_extend(parts[0], out);
    std::vector<Stack> stacks;
    stacks.reserve(parts.size());
    for (const Tensor& part : parts) stacks.emplace_back(at, part);
    return [stacks = std::move(stacks), present = Stack(at, out)](const Frame& f) {
      int64_t row = 0;
      for (const Stack& part : stacks) {
        if (&part != stacks.data() || !inherits(f, part, present))
          copy_rows(f.team, part.in(f), present.in(f).from(0, row), part.slabs, part.rows);
        row += part.rows;
      }
    };
  });
  return true;
}

void lower_append(Builder& builder, const Node& node) {
  const Tensor old = builder.read(node.input(0)), x = builder.read(node.input(1));
  const Tensor kept = builder.read(node.input(2));
  const Tensor out = builder.write(node.output(0)), front = builder.write(node.output(1));
  if (extends_cache(builder.graph(), node)) builder.add_cache({old, out});
  builder.emit({old, x, kept}, {out}, [=](const Binding& at) -> Task {
    at.may_extend(old, out);
    return [kept, heads = at.size(out.dims[1]), past = Stack(at, old), fresh = Stack(at, x),
            present = Stack(at, out)](const Frame& f) {
      const bool is_in_place = inherits(f, past, present);
      for (int64_t first = 0; first < present.slabs; first += heads) {
        const int64_t begin = f.data<int64_t>(kept)[first / heads];
        if (begin < 0 || begin > std::min(past.rows, present.rows - fresh.rows))
          throw sdk::Error("a sequence's length does not fit its cache");
        const int64_t end = begin + fresh.rows;
        const Slabs to = present.in(f).from(first, 0);
        if (!is_in_place) copy_rows(f.team, past.in(f).from(first, 0), to, heads, begin);
        copy_rows(f.team, fresh.in(f).from(first, 0), to.from(0, begin), heads, fresh.rows);
        for (int64_t head = 0; head < heads; ++head)
          std::memset(to.at(head, end), 0, (present.rows - end) * to.row_bytes);
      }
    };
  });
  // This step is dropped if only attention reads the front.
  builder.emit({out}, {front}, [=](const Binding& at) -> Task {
    return [from = Stack(at, out), to = Stack(at, front)](const Frame& f) {
      copy_rows(f.team, from.in(f), to.in(f), to.slabs, to.rows);
    };
  });
}

Tensor read_cache(Builder& builder, int value) {
  const Graph& graph = builder.graph();
  const int producer = graph.values[value].producer;
  const bool is_appended = producer >= 0 && graph.nodes[producer].op == "yoke.Append";
  return builder.read(is_appended ? graph.nodes[producer].output(0) : value);
}

}  // namespace yoke::cpu
