// Rewrites a quantized graph so that its activations can stay codes from one product to the next.
#include "expose_codes.hpp"

#include <cmath>
#include <yoke_sdk/geometry.hpp>

namespace yoke::cpu {
namespace {

// Whether each element of its results is one of its data's, and their order is not disturbed by an
// increasing function.
bool only_selects(const Node& node) {
  constexpr std::string_view kNames[] = {"Concat", "Expand", "Slice", "Split", "Transpose"};
  return sdk::is_reshape(node) || (node.op == "MaxPool" && node.output(1) < 0) ||
         std::ranges::count(kNames, node.op) > 0;
}

std::span<int> data_of(Node& node) {
  return std::span(node.inputs).first(node.op == "Concat" ? node.inputs.size() : 1);
}

class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph), codings_(graph.nodes.size()) {}

  void run() {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) codings_[i] = fixed_coding(graph_.nodes[i]);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (codings_[i] && node.op == "QuantizeLinear") make_unsigned(node.output());
    }
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (const std::optional<Coding>& coding = codings_[i]) rename(graph_.nodes[i], *coding);
    }
    for (Node& node : graph_.nodes) {
      if (only_selects(node)) select_codes(node);
    }
  }

 private:
  static int codes_of(const Node& node) {
    return node.op == "QuantizeLinear" ? node.output() : node.input(0);
  }
  int index(const Node& node) const { return static_cast<int>(&node - graph_.nodes.data()); }

  // As it would be for unsigned codes.
  std::optional<Coding> fixed_coding(const Node& node) const {
    const bool encodes = node.op == "QuantizeLinear";
    if (!encodes && node.op != "DequantizeLinear") return {};
    const Value &codes = graph_.values[codes_of(node)], &scale = graph_.in(node, 1);
    const Value& reals = encodes ? graph_.in(node, 0) : graph_.out(node);
    const auto is_number = [](const Value& v) {
      return v.constant && sdk::element_count(v.shape()) == 1;
    };
    if ((codes.type != YOKE_UINT8 && codes.type != YOKE_INT8) || codes.constant ||
        reals.type != YOKE_FLOAT32 || scale.type != YOKE_FLOAT32 || !is_number(scale) ||
        (node.input(2) >= 0 && !is_number(graph_.in(node, 2))) ||
        (encodes && node.integer("precision") > YOKE_FLOAT32)) {
      return {};
    }
    uint8_t zero = node.input(2) < 0 ? 0 : graph_.in(node, 2).read_all<uint8_t>()[0];
    if (codes.type == YOKE_INT8) zero ^= 0x80;
    const float step = scale.read_all<float>()[0];
    if (step <= 0 || !std::isnormal(step) || !std::isnormal(1 / step)) return {};
    return Coding{Format::u8, step, static_cast<float>(zero)};
  }

  // With what is selected from them, unless any is read for something but decoding.
  void make_unsigned(int codes) {
    if (graph_.values[codes].type != YOKE_INT8) return;
    std::vector<int> family{codes};
    for (size_t i = 0; i < family.size(); ++i) {
      const Value& value = graph_.values[family[i]];
      if (value.output >= 0) return;
      for (const int reader : value.readers) {
        const Node& node = graph_.nodes[reader];
        if (codings_[reader] && node.op == "DequantizeLinear") continue;
        if (!only_selects(node) || node.op == "Concat") return;
        std::ranges::copy_if(node.outputs, std::back_inserter(family),
                             [](int v) { return v >= 0; });
      }
    }
    for (const int value : family) graph_.values[value].type = YOKE_UINT8;
  }

  void rename(Node& node, const Coding& coding) const {
    if (graph_.values[codes_of(node)].type != YOKE_UINT8) return;
    node.op = node.op == "QuantizeLinear" ? kEncode : kDecode;
    node.inputs.resize(1);
    node.attributes = {{"scale", {.floats = {coding.scale}}}, {"zero", {.floats = {coding.zero}}}};
  }

  void select_codes(Node& node) {
    const Node* first = decoder_of(graph_, node.input(0));
    if (first == nullptr) return;
    const auto is_alike = [coding = coding_of(*first)](const Node* other, std::string_view op) {
      return other != nullptr && other->op == op && coding_of(*other) == coding;
    };
    for (const int input : data_of(node)) {
      if (!is_alike(decoder_of(graph_, input), kDecode)) return;
    }
    for (const int output : node.outputs) {
      if (output >= 0 && !is_alike(graph_.sole_reader(output), kEncode)) return;
    }

    for (int& input : data_of(node)) {
      Value& reals = graph_.values[input];
      Node& decoder = graph_.nodes[reals.producer];
      input = decoder.input(0);
      std::vector<int>& readers = graph_.values[input].readers;
      readers.push_back(index(node));
      reals.readers.erase(std::ranges::find(reals.readers, index(node)));
      if (!reals.readers.empty() || reals.output >= 0) continue;
      std::erase(readers, index(decoder));
      decoder = {};
    }
    for (int& output : node.outputs) {
      if (output < 0) continue;
      Node& encoder = graph_.nodes[graph_.values[output].readers[0]];
      output = encoder.output();
      graph_.values[output].producer = index(node);
      encoder = {};
    }
  }

  Graph& graph_;
  std::vector<std::optional<Coding>> codings_;  // by node
};

}  // namespace

void expose_codes(Graph& graph) { Rewriter(graph).run(); }

Coding coding_of(const Node& node) { return {Format::u8, node.real("scale"), node.real("zero")}; }

const Node* decoder_of(const Graph& graph, int value) {
  const int producer = graph.values[value].producer;
  return producer >= 0 && graph.nodes[producer].op == kDecode ? &graph.nodes[producer] : nullptr;
}

const Node* sole_decoder(const Graph& graph, const Node& encoder) {
  const Node* next = graph.sole_reader(encoder.output());
  const bool undoes =
      next != nullptr && next->op == kDecode && coding_of(*next) == coding_of(encoder);
  return undoes ? next : nullptr;
}

}  // namespace yoke::cpu
