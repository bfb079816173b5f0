// `yoke compile`: writes a model, its options and its programs to one file.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <yoke/cache.hpp>
#include <yoke/error.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace yoke::cli {

void compile_command(const Request& request) {
  Deployment deployment = deploy(request);
  const std::filesystem::path path = request.output.value_or(
      std::filesystem::path(request.target).replace_extension(".yoke").string());
  if (std::error_code absent;
      path.extension() != ".yoke" && equivalent(path, request.target, absent))
    throw InputError(fmt::format("{}: cannot write it: it is what is compiled", path.string()));
  show_progress("loading the model");
  const Model model = load_model(deployment, request);
  show_progress("compiling");
  const Compilation result = compile(model, deployment.options, path);
  if (request.json) {
    return print_json(
        {{"path", path.string()}, {"bytes", result.bytes}, {"entries", result.entries}});
  }
  Table rows{{path.string(), format_bytes(result.bytes)}};
  for (const auto& [kind, bytes] : result.entries)
    rows.push_back({"  " + kind, format_bytes(bytes)});
  print_table(rows);
}

}  // namespace yoke::cli
