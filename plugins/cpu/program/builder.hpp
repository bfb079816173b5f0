// What operators use to turn their nodes into steps of a plan.
#pragma once

#include <array>
#include <map>

#include "kernels/packing.hpp"
#include "plan.hpp"

namespace yoke::cpu {

// How a value of shape [N, C, spatial...] is stored: as it is, or as [N, spatial..., C].
enum class Layout { plain, channels_last };

// Stored axis i is the value's axis order[i].
Shape axis_order(int rank, Layout layout);

// Whether both layouts store a value of these dimensions alike.
bool is_layout_free(std::span<const yoke_dim> dims);

inline bool is_one(const yoke_dim& dim) { return sdk::is_static(dim) && dim.value == 1; }

// Which nodes have their work done by an earlier node's steps.
class Groups {
 public:
  explicit Groups(const sdk::Graph& graph) : graph_(graph), leaders_(graph.nodes.size(), -1) {}

  void join(const sdk::Node& leader, const sdk::Node& node) {
    leaders_[index(leader)] = leaders_[index(node)] = index(leader);
  }
  // The index of the first node of its group, or -1 if it is in none.
  int leader(const sdk::Node& node) const { return leaders_[index(node)]; }
  bool is_absorbed(const sdk::Node& node) const {
    return leader(node) >= 0 && leader(node) != index(node);
  }
  // Whether a value is computed before the steps of a node.
  bool precedes(int value, const sdk::Node& node) const {
    const int producer = graph_.values[value].producer;
    return producer < index(node) || (leaders_[producer] >= 0 && leaders_[producer] < index(node));
  }

 private:
  int index(const sdk::Node& node) const { return static_cast<int>(&node - graph_.nodes.data()); }

  const sdk::Graph& graph_;
  std::vector<int> leaders_;
};

// Values are named by their indices in the graph; -1, an omitted one, gives the default Tensor.
class Builder {
 public:
  using Lower = std::function<void(Builder&, const sdk::Node&)>;

  explicit Builder(Plan& plan);

  // Lowers each node that no earlier one has absorbed, places the outputs, and drops the steps
  // whose results nothing reads.
  void build(const Lower& lower);

  const Cpu& cpu() const { return plan_.cpu; }
  const sdk::Graph& graph() const { return plan_.graph; }

  // The layout in which the value was made, and which costs nothing to read.
  Layout layout_of(int value) const { return values_[value].layout; }
  // The value in the given layout, reordered by a new step if need be.
  Tensor read(int value, Layout layout = Layout::plain);
  // Where the value is to be written.
  Tensor write(int value, Layout layout = Layout::plain);
  // Has it stored in another type than its own, which all its readers must expect.
  Tensor write_as(yoke_type type, int value, Layout layout);
  // Where an operator may keep a narrower copy of the value, for others to share.
  Tensor& narrow_copy(int value) { return values_[value].narrow_copy; }
  // Declares that the value, in the given layout, is the bytes of `tensor`.
  void alias(int value, Layout layout, const Tensor& tensor);

  // The value in panels: made while loading if it is a constant, quantized or not, and else by a
  // step of each run.
  Tensor packed(int value, const std::function<Packing(const Shape&)>& packing_for);
  Tensor constant(std::vector<float> data);
  Tensor temporary(yoke_type type, Dims dims);
  Tensor reshaped(const Tensor& tensor, Dims dims);
  // A step that stores the axes of `from` in a new order.
  void permute(const Tensor& from, const Shape& order, const Tensor& to);
  Tensor permuted(const Tensor& from, const Shape& order);

  // A step must list every tensor that it touches: their lifetimes follow from these lists.
  void emit(std::vector<Tensor> reads, std::vector<Tensor> writes,
            std::function<Task(const Binding&)> bind, Stages stages = {});

  void add_cache(const Cache& cache) { plan_.caches.push_back(cache); }

  Groups& groups() { return groups_; }

  // A value that is written straight into its place in its only reader's result has no tensor.
  void embed(int value) { values_[value].embedded = true; }
  bool is_embedded(int value) const { return values_[value].embedded; }
  bool is_stored(int value) const { return static_cast<bool>(stored(value, layout_of(value))); }

 private:
  struct Stored {
    std::array<Tensor, 2> tensors;  // by layout
    Tensor narrow_copy;
    yoke_type type = 0;
    Layout layout = Layout::plain;
    bool embedded = false;
  };
  struct Packed {
    Packing packing;
    Tensor tensor;
  };

  const Tensor& stored(int value, Layout layout) const {
    return values_[value].tensors[static_cast<int>(layout)];
  }
  Tensor keep(int value, Layout layout, int buffer);
  int add_buffer(Buffer buffer);
  int add_scratch(yoke_type type, std::span<const yoke_dim> dims);
  int add_weights(size_t bytes, int64_t pieces, Weights::Fill fill, Weights::Recipe recipe = {});
  int add_constant(int index);
  Tensor packed_constant(int value, const Packing& packing);
  void place_output(size_t index);
  void drop_unread_steps();
  void find_next_weights();

  Plan& plan_;
  const sdk::Node* node_ = nullptr;
  std::vector<Stored> values_;
  Groups groups_;
  std::multimap<int, Packed> packed_;
};

}  // namespace yoke::cpu
