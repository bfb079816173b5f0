// Makes some of a graph's nodes a graph of their own, which has only the values that they touch.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "graph/graph.hpp"

namespace yoke {

class Extractor {
 public:
  explicit Extractor(const Graph& whole) : whole_(whole) { part.symbol_count = whole.symbol_count; }

  Graph part;

  // The part's copy of one of the whole's values.
  ValueId operator()(ValueId id);
  Port port(ValueId id) { return {whole_.values[id].name, (*this)(id)}; }
  // Appends one of the whole's nodes.
  Node& add(Node node);

 private:
  const Graph& whole_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<ValueId, ValueId> copies_{&memory_};
};

}  // namespace yoke
