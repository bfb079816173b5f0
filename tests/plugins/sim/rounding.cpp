// Rounds the weights of a simulated device's 16-bit products.
#include "rounding.hpp"

#include <cmath>
#include <cstring>

#include "nodes.hpp"

namespace yoke::sim {

RoundedGraph::RoundedGraph(const Settings& settings, const yoke_graph& given,
                           const sdk::Graph& graph)
    : values_(given.value_count), nodes_(given.node_count), graph_(given) {
  for (size_t i = 0; i < values_.size(); ++i)
    values_[i] = *YOKE_AT(const yoke_value, given.values, given.value_stride, i);
  for (size_t i = 0; i < nodes_.size(); ++i) {
    nodes_[i] = *YOKE_AT(const yoke_node, given.nodes, given.node_stride, i);
    nodes_[i].precision = YOKE_EXACT;
    const yoke_type type = computes_in(settings, graph, graph.nodes[i]);
    if (type != YOKE_FLOAT16 && type != YOKE_BFLOAT16) continue;
    yoke_value& weight = values_[graph.nodes[i].input(1)];
    if (weight.constant != nullptr) weight.constant = rounded(*weight.constant, type);
  }
  graph_.values = values_.data();
  graph_.value_stride = sizeof(yoke_value);
  graph_.nodes = nodes_.data();
  graph_.node_stride = sizeof(yoke_node);
}

const yoke_constant* RoundedGraph::rounded(const yoke_constant& exact, yoke_type type) {
  const auto elements = std::make_shared<std::vector<float>>(exact.bytes / sizeof(float));
  yoke_error error;
  sdk::check(exact.read(exact.source, 0, exact.bytes, elements->data(), &error), error);
  const int digits = type == YOKE_FLOAT16 ? 11 : 8;
  for (float& element : *elements) {
    int exponent = 0;
    const float fraction = std::frexp(element, &exponent);
    element = std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
  }

  using Elements = std::shared_ptr<std::vector<float>>;
  const auto read = [](const void* source, size_t offset, size_t length, void* into,
                       yoke_error*) -> yoke_status {
    const auto bytes = std::as_bytes(std::span(*static_cast<const Weight*>(source)->elements));
    std::memcpy(into, bytes.data() + offset, length);
    return YOKE_OK;
  };
  const auto map = [](const void* source, yoke_blob* blob, yoke_error*) -> yoke_status {
    auto* const held = new Elements(static_cast<const Weight*>(source)->elements);
    *blob = {(*held)->data(), (*held)->size() * sizeof(float), held,
             [](void* owner) { delete static_cast<Elements*>(owner); }};
    return YOKE_OK;
  };
  // The CPU plugin has no cache here, so a digest need hold only within this process.
  const auto digest = [](const void* source, uint64_t* words, yoke_error*) -> yoke_status {
    words[0] = words[1] = static_cast<const Weight*>(source)->constant.id;
    return YOKE_OK;
  };
  Weight& weight = weights_.emplace_back(Weight{elements});
  weight.constant = {.size = sizeof(yoke_constant),
                     .id = exact.id ^ (static_cast<uint64_t>(type) << 56),
                     .bytes = exact.bytes,
                     .source = &weight,
                     .read = read,
                     .digest = digest,
                     .fingerprint = digest,
                     .map = map};
  return &weight.constant;
}

}  // namespace yoke::sim
