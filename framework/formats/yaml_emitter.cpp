// Makes YAML values, and writes them as a person would: maps in blocks, and short lists on a line.
#include <fmt/core.h>
#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "formats/yaml.hpp"

namespace yoke::yaml {
namespace {

namespace fs = std::filesystem;
using Kind = Value::Kind;

bool needs_quotes(const Value& value) {
  const std::string& text = value.scalar;
  const auto ordinary = [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) || c == '_' || c == '.' || c == '/' || c == '-');
  };
  // yaml-cpp itself quotes what would be null. YAML 1.1 takes y and n for truth values.
  return text.size() < 2 || !std::isalpha(static_cast<unsigned char>(text[0])) || value.is_bool() ||
         !std::all_of(text.begin(), text.end(), ordinary);
}

// yaml-cpp leaves these as they are, but YAML forbids the first, and 1.1 breaks lines at the
// others.
bool needs_escapes(const std::string& text) {
  const std::array<std::string_view, 3> characters{"\x7f", "\u2028", "\u2029"};
  return std::ranges::any_of(characters, [&](auto c) { return text.find(c) != text.npos; });
}

bool holds_a_map(const Value& value) {
  return value.kind == Kind::map ||
         std::any_of(value.children.begin(), value.children.end(), holds_a_map);
}

void emit_into(YAML::Emitter& out, const Value& value) {
  // A key of over 1024 characters needs a "?" before it, and a byte's escape takes up to 4.
  constexpr size_t longest_simple_key = 250;
  switch (value.kind) {
    case Kind::scalar:
      if (value.quoted) out << YAML::DoubleQuoted;
      if (needs_escapes(value.scalar)) out << YAML::EscapeNonAscii;
      out << value.scalar;
      break;
    case Kind::list:
      out << (holds_a_map(value) ? YAML::Block : YAML::Flow) << YAML::BeginSeq;
      for (const Value& item : value.children) emit_into(out, item);
      out << YAML::EndSeq;
      break;
    case Kind::null:
    case Kind::map:
      out << (value.keys.empty() ? YAML::Flow : YAML::Block) << YAML::BeginMap;
      for (size_t i = 0; i < value.keys.size(); ++i) {
        if (value.keys[i].scalar.size() > longest_simple_key) out << YAML::LongKey;
        emit_into(out, value.keys[i]);
        emit_into(out, value.children[i]);
      }
      out << YAML::EndMap;
  }
}

}  // namespace

void Value::add(std::string key, Value value) {
  if (value.kind == Kind::null) return;
  kind = Kind::map;
  keys.push_back(text(std::move(key)));
  children.push_back(std::move(value));
}

Value word(std::string text) { return {.kind = Kind::scalar, .scalar = std::move(text)}; }

Value text(std::string text) {
  Value value = word(std::move(text));
  value.quoted = needs_quotes(value);
  return value;
}

Value bytes(uint64_t count) {
  constexpr std::array<std::pair<uint64_t, const char*>, 6> units{{{1 << 30, "GiB"},
                                                                   {1'000'000'000, "GB"},
                                                                   {1 << 20, "MiB"},
                                                                   {1'000'000, "MB"},
                                                                   {1 << 10, "KiB"},
                                                                   {1'000, "kB"}}};
  for (const auto& [size, unit] : units) {
    if (count % size == 0) return word(fmt::format("{} {}", count / size, unit));
  }
  return word(std::to_string(count));
}

Value path(const fs::path& path, const fs::path& base) {
  // ".." follows the real folders. The file itself stays as named, since what lies beside a symlink
  // does not lie beside its target.
  const fs::path whole = absolute(path);
  const fs::path target = weakly_canonical(whole.parent_path()) / whole.filename();
  const fs::path start = weakly_canonical(absolute(base / "."));
  const auto shared = std::mismatch(target.begin(), target.end(), start.begin(), start.end()).first;
  if (std::distance(target.begin(), shared) <= 1) return text(whole);
  const std::string relative = target.lexically_relative(start);
  const bool misleads = relative.starts_with('~') || relative.starts_with('$');
  return text(misleads ? "./" + relative : relative);
}

std::string emit(const Value& value) {
  YAML::Emitter out;
  emit_into(out, value);
  return std::string(out.c_str(), out.size()) + '\n';
}

}  // namespace yoke::yaml
