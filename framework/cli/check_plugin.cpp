// `yoke check-plugin`: runs the conformance suite, and prints its report.
#include "check_plugin.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <yoke/error.hpp>

#include "terminal.hpp"

namespace yoke::cli {
namespace {

bool is_operator(const Check& check) { return std::ranges::any_of(check.name, ::isupper); }

void print_report(const Conformance& report, bool verbose) {
  Table table{{report.device, "", report.description}};
  for (const Check& check : report.checks) {
    const bool has_failed = check.result == Check::Result::failed;
    if (check.result == Check::Result::skipped && is_operator(check) && !verbose) continue;
    table.push_back(
        {check.name, has_failed ? "FAILED" : std::string(to_string(check.result)), check.detail});
    if (!check.model.empty()) table.push_back({"", "on", check.model});
  }
  print_table(table);
}

Json describe(const Conformance& report) {
  Json checks = Json::array();
  for (const Check& check : report.checks) {
    checks.push_back({{"name", check.name},
                      {"result", to_string(check.result)},
                      {"detail", check.detail},
                      {"model", check.model}});
  }
  return {{"device", report.device},
          {"description", report.description},
          {"passed", report.passed},
          {"checks", checks}};
}

}  // namespace

void check_plugin_command(CheckRequest request) {
  Options parsed;
  set_option(parsed, "precision", Json(request.precision).dump());
  request.options.precision = parsed.precision;
  const Conformance report = check_plugin(request.plugin, request.options, [](auto name) {
    show_progress(fmt::format("Checking {}", name));
  });
  request.json ? print_json(describe(report)) : print_report(report, request.verbose);
  if (report.passed) return;
  const auto failures = std::ranges::count(report.checks, Check::Result::failed, &Check::result);
  throw DeviceError(
      fmt::format("{} failed {} check{}", report.device, failures, failures == 1 ? "" : "s"));
}

}  // namespace yoke::cli
