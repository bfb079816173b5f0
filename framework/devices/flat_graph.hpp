// A subgraph as the flat arrays of the plugin ABI.
#pragma once

#include <yoke_plugin.h>

#include <memory_resource>
#include <unordered_map>

#include "graph/subgraph.hpp"

namespace yoke {

class Cache;

// The sizes that a plugin is shown.
struct Sizing {
  std::vector<int64_t> likely;  // by the graph's symbol; 1 past its end
  bool is_fixed = false;        // whether they stand in the symbols' place
};

// Symbols past the end are 1.
Evaluator evaluator_of(std::vector<int64_t> symbols);
// Never throws: sizes that are only assumed may break the model's rules.
int64_t likely_size(Evaluator& likely, const Dim& dim);

// Points into `graph`, which must outlive it.
class FlatGraph {
 public:
  FlatGraph(const Graph& graph, const Subgraph& part, const Sizing& sizing = {}, int opset = 0,
            const Cache* cache = nullptr);
  FlatGraph(const FlatGraph&) = delete;
  FlatGraph& operator=(const FlatGraph&) = delete;

  const yoke_graph* get() const { return &flat_; }
  // What each of the plugin's symbols stands for.
  const Dims& symbols() const { return symbols_; }

 private:
  template <class List, class Make>
  auto* keep(const List& list, Make make);
  const char* keep(std::string_view text);
  yoke_node flatten(const Node& node);
  yoke_dim flatten(const Dim& dim);
  int32_t flatten(ValueId id);
  const yoke_dim* flatten(const Dims& dims);
  const int32_t* flatten(const std::vector<ValueId>& values);
  yoke_attribute flatten(const std::string& name, const Attribute& attribute);
  yoke_value flatten(const Value& value);
  static yoke_status as_onnx(const void* source, void (*write)(void*, const void*, size_t),
                             void* user, yoke_error* error);

  const Graph& graph_;
  bool is_fixed_;
  Evaluator likely_;
  int opset_;
  const Cache* cache_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<ValueId, int32_t> indices_;
  std::map<Dim, int64_t> symbol_ids_;
  Dims symbols_;
  std::vector<yoke_value> values_;
  // What the flat nodes and values were made from.
  std::vector<const Node*> original_nodes_;
  std::vector<const Value*> original_values_;
  yoke_graph flat_{};
};

}  // namespace yoke
