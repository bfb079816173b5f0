// Asks of a model's graph whether its rows are independent.
#include <algorithm>
#include <yoke/batching.hpp>

#include "formats/onnx.hpp"
#include "passes/rows.hpp"

namespace yoke {

std::optional<std::string> why_rows_may_mix(const Model& model,
                                            const std::vector<std::string>& outputs) {
  try {
    Graph graph = with_defaults(model.state().graph, model.state().defaults);
    std::erase_if(graph.outputs,
                  [&](const Port& port) { return std::ranges::count(outputs, port.name) == 0; });
    return why_rows_may_mix(std::move(graph));
  } catch (const Error& error) {
    return error.what();  // a composite's parts need more than is known before a run
  }
}

}  // namespace yoke
