// Cuts and joins weights without reading them.
#include "passes/views.hpp"

#include <algorithm>

#include "storage/digest.hpp"

namespace yoke {
namespace {

constexpr size_t kWorthAView = 64 << 10;
constexpr int kMaxDepth = 8;

struct Piece {
  std::shared_ptr<const Constant> whole;
  size_t offset, bytes;
};

std::shared_ptr<const Constant> joined(std::vector<Piece> pieces) {
  std::optional<Digest> origin = Digest{};
  std::vector<size_t> starts{0};
  for (const Piece& piece : pieces) {
    starts.push_back(starts.back() + piece.bytes);
    if (!piece.whole->origin()) origin.reset();
    if (origin)
      origin = combine("view", *origin, *piece.whole->origin(), piece.offset, piece.bytes);
  }
  const size_t bytes = starts.back();
  auto read = [pieces = std::move(pieces), starts = std::move(starts)](size_t offset, size_t length,
                                                                       void* into) {
    size_t i = std::ranges::upper_bound(starts, offset) - starts.begin() - 1;
    for (size_t done = 0; done < length; ++i) {
      const size_t skipped = offset + done - starts[i];
      const size_t count = std::min(length - done, pieces[i].bytes - skipped);
      pieces[i].whole->read(pieces[i].offset + skipped, count, static_cast<char*>(into) + done);
      done += count;
    }
  };
  return std::make_shared<const Constant>(bytes, std::move(read), origin);
}

// The only element of an input; `otherwise` if the input is omitted.
std::optional<int64_t> number_at(const Graph& graph, const Node& node, size_t input,
                                 int64_t otherwise = 0) {
  if (node.input(input) == kOmitted) return otherwise;
  const std::optional<Dims>& elements = graph.in(node, input).elements;
  if (!elements || elements->size() != 1 || !elements->front().is_static()) return {};
  return elements->front().value();
}

// Where the node cuts or joins its first input: the axis, and the index at which its result starts.
std::optional<std::pair<int64_t, int64_t>> seam_of(const Graph& graph, const Node& node) {
  if (node.op != "Slice") return std::pair(node.integer("axis"), 0);
  const auto start = number_at(graph, node, 1), given = number_at(graph, node, 3);
  if (!start || !given || number_at(graph, node, 4, 1) != 1) return {};
  const int64_t axis = *given < 0 ? *given + graph.in(node, 0).rank() : *given;
  const int64_t size = graph.in(node, 0).dims()[axis].value();
  return std::pair(axis, std::clamp<int64_t>(*start < 0 ? *start + size : *start, 0, size));
}

}  // namespace

Views::Constants Views::of(const Graph& graph, const Node& node) {
  const bool joins = node.op == "Concat";
  if (node.blocker || (!joins && node.op != "Slice" && node.op != "Split")) return {};
  std::vector<Piece> inputs;
  size_t unread_bytes = 0;
  int depth = 0;
  for (size_t i = 0; i < (joins ? node.inputs.size() : 1); ++i) {
    const auto& constant = graph.in(node, i).constant;
    if (!constant) return {};
    inputs.push_back({constant, 0, constant->bytes()});
    if (constant->held() == nullptr) unread_bytes += constant->bytes();
    if (depths_.contains(constant->id())) depth = std::max(depth, depths_[constant->id()]);
  }
  const auto is_fixed = [&](ValueId id) {
    return id != kOmitted && static_values(graph.values[id].dims());
  };
  if (unread_bytes < kWorthAView || depth == kMaxDepth ||
      !std::ranges::all_of(node.outputs, is_fixed)) {
    return {};
  }
  const Dims& shape = graph.in(node, 0).dims();
  const auto seam = seam_of(graph, node);
  if (!seam || std::count(shape.begin(), shape.begin() + seam->first, 1) < seam->first) return {};

  Constants views;
  if (joins) {
    views.push_back(joined(std::move(inputs)));
  } else {
    const size_t stride = inputs[0].bytes / shape[seam->first].value();
    for (size_t offset = seam->second * stride; const ValueId id : node.outputs) {
      const size_t bytes = graph.values[id].dims()[seam->first].value() * stride;
      views.push_back(joined({{inputs[0].whole, offset, bytes}}));
      offset += bytes;
    }
  }
  for (const auto& view : views) depths_[view->id()] = depth + 1;
  return views;
}

}  // namespace yoke
