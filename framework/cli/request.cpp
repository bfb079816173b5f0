// Rewrites option flags as YAML, so that they meet the same checks as a deployment file.
#include "request.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <utility>
#include <yoke/error.hpp>
#include <yoke/operators.hpp>

namespace yoke::cli {
namespace {

using Texts = std::vector<std::string>;

std::string quote(const std::string& text) {
  return fmt::format("'{}'", boost::replace_all_copy(text, "'", "''"));
}

// Splits at the last '=', since only the left side is a name that someone else chose.
std::pair<std::string, std::string> split(const std::string& text, std::string_view flag,
                                          std::string_view example) {
  const size_t at = text.rfind('=');
  if (at == std::string::npos) {
    throw ConfigError(fmt::format("{}: expected {}, got \"{}\"", flag, example, text));
  }
  return {text.substr(0, at), text.substr(at + 1)};
}

std::string list_yaml(const Texts& texts) {
  Texts items;
  for (const std::string& text : texts) {
    items.push_back(text.starts_with('{') ? text : quote(text));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

// Never YAML, since a name or a glob may open with a bracket.
std::string patterns_yaml(Texts texts) {
  std::ranges::transform(texts, texts.begin(), quote);
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

std::string map_yaml(const Texts& texts, std::string_view flag, std::string_view example) {
  Texts entries;
  for (const std::string& text : texts) {
    const auto [key, value] = split(text, flag, example);
    entries.push_back(fmt::format("{}: {}", quote(key), quote(value)));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

std::string placement_yaml(const Texts& texts) {
  return map_yaml(texts, "--placement", "NODES=DEVICE, such as op:Conv=cpu");
}

std::string memory_yaml(const Texts& texts) {
  return map_yaml(texts, "--memory", "DEVICE=SIZE, such as opencl=2GiB");
}

std::string shapes_yaml(const Texts& texts) {
  std::map<std::string, Texts> shapes;
  for (const std::string& text : texts) {
    auto [input, sizes] = split(text, "--shapes", "INPUT=SIZES, such as image=1,3,224,224");
    std::replace(sizes.begin(), sizes.end(), 'x', ',');
    shapes[input].push_back(sizes.starts_with('[') ? sizes : fmt::format("[{}]", sizes));
  }
  Texts entries;
  for (const auto& [input, gears] : shapes) {
    entries.push_back(fmt::format("{}: [{}]", quote(input), fmt::join(gears, ", ")));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

std::string preprocess_yaml(const Texts& texts) {
  Texts entries;
  for (const std::string& text : texts) {
    const auto [input, steps] = split(text, "--preprocess", "INPUT=STEPS, such as x={type: uint8}");
    entries.push_back(fmt::format("{}: {}", quote(input), steps));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

void apply(const OptionFlags& flags, Options& options) {
  const auto set_scalar = [&](std::string_view key, const std::optional<std::string>& text) {
    if (text) set_option(options, key, quote(*text));
  };
  // A lone value that opens with `bracket` is YAML already.
  const auto set_many = [&](std::string_view key, const Texts& texts, char bracket, auto to_yaml) {
    if (texts.empty()) return;
    const bool is_yaml = texts.size() == 1 && texts[0].starts_with(bracket);
    set_option(options, key, is_yaml ? texts[0] : to_yaml(texts));
  };
  set_scalar("goal", flags.goal);
  set_scalar("precision", flags.precision);
  set_scalar("strategy", flags.strategy);
  set_scalar("threads", flags.threads);
  set_scalar("queue", flags.queue);
  set_scalar("cache", flags.cache);
  if (!flags.exact.empty()) set_option(options, "exact", patterns_yaml(flags.exact));
  set_many("devices", flags.devices, '[', list_yaml);
  set_many("plugins", flags.plugins, '[', list_yaml);
  set_many("placement", flags.placement, '{', placement_yaml);
  set_many("shapes", flags.shapes, '{', shapes_yaml);
  set_many("memory", flags.memory, '{', memory_yaml);
  set_many("preprocess", flags.preprocess, '{', preprocess_yaml);
}

}  // namespace

Deployment deploy(const Request& request) {
  Deployment deployment;
  if (boost::iends_with(request.target, ".yaml") || boost::iends_with(request.target, ".yml")) {
    deployment = Deployment::load(request.target);
  } else {
    deployment.model = request.target;
  }
  apply(request.flags, deployment.options);
  return deployment;
}

const std::filesystem::path& model_path(const Deployment& deployment, const Request& request) {
  if (!deployment.model) {
    throw ConfigError(fmt::format("{}: the key \"model\" is missing", request.target));
  }
  return *deployment.model;
}

Model load_model(Deployment& deployment, const Request& request) {
  load_operators(deployment.options);
  Model model = Model::load(model_path(deployment, request));
  model.preprocess(std::exchange(deployment.options.preprocess, {}));
  return model;
}

}  // namespace yoke::cli
