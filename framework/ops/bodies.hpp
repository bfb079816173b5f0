// The bodies of control flow, fitted to what their node gives them.
#pragma once

#include "graph/graph.hpp"

namespace yoke {

// A body is a graph of its own: each distinct size that it is given becomes one of its symbols.
struct Fitted {
  Graph graph;
  Dims meanings;  // for each of those symbols, the size in the enclosing graph; it may be unknown
};

// Whether the operator has a graph among its attributes by that name.
bool takes_body(std::string_view op, std::string_view name);

// The named body of an If, Loop, Scan or SequenceMap, with inputs that hold for every call.
Fitted fit_body(const Graph& graph, const Node& node, const std::string& name);

// An error that says already in which body, and at which node, it arose.
template <class Base>
struct InBody : Base {
  using Base::Base;
};

// Calls `work`, and says in any error which body it came from.
template <class Work>
auto inside_body(const std::string& name, const Node& node, Work work) {
  const auto placed = [&](const Error& error) {
    return "in " + name + " of node \"" + node.name + "\" (" + node.op + "): " + error.what();
  };
  try {
    return work();
  } catch (const ModelError& error) {
    throw ModelError(placed(error));
  } catch (const InputError& error) {
    throw InBody<InputError>(placed(error));
  } catch (DeviceError& error) {
    error = DeviceError(placed(error));  // in place, so that it stays of its own kind
    throw;
  }
}

}  // namespace yoke
