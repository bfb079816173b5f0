// Reads and writes deployment files, and sets one option from text.
#include "formats/options.hpp"

#include <algorithm>
#include <yoke/text_file.hpp>

#include "formats/option_keys.hpp"

namespace yoke {
namespace {

using Path = std::filesystem::path;
using yaml::Value;
using Kind = Value::Kind;

std::vector<std::string> key_names() {
  std::vector<std::string> names;
  names.reserve(option_keys().size());
  for (const OptionKey& key : option_keys()) names.emplace_back(key.name);
  return names;
}

// By the name of each entry, and under "" for the whole.
std::map<std::string, std::string> lines_in(const Value& value) {
  std::map<std::string, std::string> lines{{"", value.where}};
  for (const Value& key : value.keys) lines.emplace(key.scalar, key.where);
  for (size_t i = 0; value.kind == Kind::list && i < value.children.size(); ++i) {
    const Value& item = value.children[i];
    const Value* name = item.kind == Kind::map ? item.find("name") : &item;
    if (name != nullptr) lines.emplace(name->scalar, name->where);
  }
  return lines;
}

Deployment read(const Value& file, const Path& folder) {
  std::vector<std::string> known = key_names();
  known.insert(known.begin(), "model");
  file.check_keys(known);

  Deployment deployment;
  if (const Value* model = file.find("model")) deployment.model = model->as_path(folder);
  for (const OptionKey& key : option_keys()) {
    const Value* value = file.find(key.name);
    if (value == nullptr) continue;
    key.read(deployment.options, *value, folder);
    deployment.options.lines[key.name] = lines_in(*value);
  }
  return deployment;
}

void check_same(const Value& written, const Value& reread) {
  if (written.scalar != reread.scalar) reread.reject("text in UTF-8, which YAML requires");
  for (size_t i = 0; i < written.keys.size(); ++i) check_same(written.keys[i], reread.keys.at(i));
  for (size_t i = 0; i < written.children.size(); ++i) {
    check_same(written.children[i], reread.children.at(i));
  }
}

// Throws ConfigError, which names `origin`, unless the text reads back the same. A program can set
// what no file may say, and a name can hold bytes that are not Unicode.
std::string write(const Deployment& deployment, const Path& folder, const std::string& origin) {
  Value file;
  if (deployment.model) file.add("model", yaml::path(*deployment.model, folder));
  for (const OptionKey& key : option_keys())
    file.add(key.name, key.write(deployment.options, folder));
  std::string text = yaml::emit(file);
  const Value reread = yaml::parse(text, origin);
  read(reread, folder);
  check_same(file, reread);
  return text;
}

}  // namespace

void set_option(Options& options, std::string_view key, std::string_view yaml) {
  const std::span keys = option_keys();
  const auto found = std::ranges::find(keys, key, &OptionKey::name);
  if (found == keys.end()) throw ConfigError(yaml::unknown_key(key, key_names()));
  found->read(options, yaml::parse(yaml, found->name), {});
  options.lines.erase(found->name);
}

std::string line_of(const Options& options, std::string_view key, const std::string& entry) {
  const auto lines = options.lines.find(key);
  if (lines == options.lines.end()) return "";
  const auto found = lines->second.find(lines->second.contains(entry) ? entry : "");
  return found == lines->second.end() || found->second.empty() ? "" : found->second + ": ";
}

std::string to_yaml(const Options& options) { return write({.options = options}, "/", "options"); }

Options options_from_yaml(std::string_view text, const std::string& origin) {
  Options options = read(yaml::parse(text, origin), {}).options;
  options.lines.clear();
  return options;
}

Options with_defaults_of(const Options& defaults, Options options) {
  for (const OptionKey& key : option_keys()) {
    if (key.write(options, {}).kind == Kind::null) key.copy(defaults, options);
  }
  return options;
}

Deployment Deployment::load(const Path& path) { return read(yaml::load(path), path.parent_path()); }

void Deployment::save(const Path& path) const {
  save_text(path, write(*this, path.parent_path(), path));
}

}  // namespace yoke
