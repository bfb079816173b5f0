// `yoke verify`: compares the real plan with a plain run.
#include <fmt/core.h>

#include <yoke/error.hpp>
#include <yoke/verify.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace yoke::cli {

void verify_command(const Request& request) {
  Deployment deployment = deploy(request);
  const Model model = load_model(deployment, request);
  Report report;
  const Tensors inputs = gather_inputs(request, model, deployment.options, report);
  const Verification result =
      verify(model, deployment.options, inputs, request.tolerance, show_progress);

  report.json.update({{"passed", result.passed},
                      {"tolerance", result.tolerance},
                      {"outputs", Json::array()},
                      {"culprit", nullptr},
                      {"advice", result.advice}});
  for (const auto& [name, error] : result.outputs) {
    report.json["outputs"].push_back({{"name", name}, {"error", error}});
    report.table.push_back({"output", name, fmt::format("relative error {:.2g}", error)});
  }
  std::string verdict =
      fmt::format("the plan {} a plain run {} {:g}", result.passed ? "matches" : "differs from",
                  result.passed ? "within" : "by more than", result.tolerance);
  if (const auto& culprit = result.culprit) {
    report.json["culprit"] = {{"node", culprit->node},
                              {"op", culprit->op},
                              {"device", culprit->device},
                              {"value", culprit->value},
                              {"error", culprit->error}};
    verdict +=
        fmt::format(", first at node \"{}\" ({} on {}), where \"{}\" is off by {:.2g}",
                    culprit->node, culprit->op, culprit->device, culprit->value, culprit->error);
  }
  report.table.push_back({result.passed ? "passed" : "failed", verdict});
  report.print(request);
  if (!result.passed) throw Error(result.advice.empty() ? verdict : verdict + ". " + result.advice);
}

}  // namespace yoke::cli
