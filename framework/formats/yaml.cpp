// The checked readers of a YAML value.
#include "formats/yaml.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <yoke/error.hpp>
#include <yoke/printable.hpp>

#include "tensor/spelling.hpp"

namespace yoke::yaml {
namespace {

std::string describe(const Value& value) {
  constexpr size_t longest = 60;
  switch (value.kind) {
    case Value::Kind::null:
      return "nothing";
    case Value::Kind::list:
      return "a list";
    case Value::Kind::map:
      return "a map";
    default:
      return fmt::format("\"{}\"", printable(value.scalar, longest));
  }
}

std::string lower(const std::string& text) { return boost::to_lower_copy(text); }

std::optional<bool> truth(const std::string& text) {
  const std::string word = lower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return {};
}

std::optional<double> bytes_in(const std::string& unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(1);
  if (power == 0) return {};
  if (rest == "b") return std::pow(1000, power);
  if (rest.empty() || rest == "i" || rest == "ib") return std::pow(1024, power);
  return {};
}

}  // namespace

void Value::fail(std::string_view message) const {
  throw ConfigError(fmt::format("{}{}{}", where, where.empty() ? "" : ": ", message));
}

void Value::reject(std::string_view expected) const {
  fail(fmt::format("{}{}expected {}, got {}", name, name.empty() ? "" : ": ", expected,
                   describe(*this)));
}

const std::string& Value::as_text(std::string_view expected) const {
  if (kind != Kind::scalar || scalar.empty()) reject(expected);
  return scalar;
}

bool Value::is_bool() const { return truth(scalar).has_value(); }

bool Value::as_bool() const {
  if (const auto value = truth(scalar)) return *value;
  reject("true or false");
}

int64_t Value::as_count(std::string_view expected, int64_t most) const {
  const char* end = scalar.data() + scalar.size();
  int64_t count = 0;
  const auto [stop, error] = std::from_chars(scalar.data(), end, count);
  if (error != std::errc() || stop != end || count < 0 || count > most) reject(expected);
  return count;
}

uint64_t Value::as_bytes() const {
  const char* last = scalar.data() + scalar.size();
  double number = 0;
  const auto [end, error] = std::from_chars(scalar.data(), last, number);
  if (end != last && *end == ',') reject("a size without a comma, such as 1.5 GB or 1500 MB");
  const auto unit = bytes_in(lower(boost::trim_copy(std::string(end, last))));
  if (error != std::errc() || !unit) reject("a size, such as 2 GiB, 500 MB or a number of bytes");
  if (*unit == 1 && number != std::floor(number)) reject("a unit after a fraction, as in 1.5 GB");
  const double count = std::round(number * *unit);
  if (!(count >= 1 && count < 0x1p63)) reject("a size from 1 byte to 8 million TiB");
  return static_cast<uint64_t>(count);
}

size_t Value::as_one_of(const std::vector<std::string>& words) const {
  std::string given = lower(scalar);
  std::replace(given.begin(), given.end(), '-', '_');
  const auto found = std::find(words.begin(), words.end(), given);
  if (found == words.end()) reject(fmt::format("\"{}\"", fmt::join(words, "\" or \"")));
  return found - words.begin();
}

std::filesystem::path Value::as_path(const std::filesystem::path& base) const {
  std::string text = as_text("a path");
  if (text.starts_with('$')) reject("a path without variables (~ is the home folder)");
  if (text.find('\0') != std::string::npos) reject("a path without a NUL, where it would end");
  if (text == "~" || text.starts_with("~/")) {
    const char* home = std::getenv("HOME");
    if (!home) fail(fmt::format("{}: cannot expand \"{}\", because HOME is not set", name, text));
    text.replace(0, 1, home);
  }
  return std::filesystem::absolute(base / text);
}

std::vector<Value> Value::as_list() const {
  if (kind == Kind::null || kind == Kind::list) return children;
  return {*this};
}

const std::vector<Value>& Value::as_map(std::string_view expected) const {
  if (kind != Kind::null && kind != Kind::map) reject(expected);
  return children;
}

std::map<std::string, std::string> Value::as_text_map() const {
  std::map<std::string, std::string> texts;
  for (const Value& entry : as_map("a map from names to values")) {
    if (entry.kind != Kind::scalar) entry.reject("a single value");
    texts[entry.name] = entry.scalar;
  }
  return texts;
}

void Value::check_keys(const std::vector<std::string>& known) const {
  as_map(fmt::format("a map with keys among {}", fmt::join(known, ", ")));
  for (const Value& key : keys) {
    if (std::find(known.begin(), known.end(), key.scalar) == known.end()) {
      key.fail(unknown_key(key.scalar, known));
    }
  }
}

const Value* Value::find(std::string_view key) const {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].scalar == key && children[i].kind != Kind::null) return &children[i];
  }
  return nullptr;
}

const Value& Value::at(std::string_view key) const {
  const Value* value = find(key);
  if (!value) fail(fmt::format("the key \"{}\" is missing", key));
  return *value;
}

std::string unknown_key(std::string_view key, const std::vector<std::string>& known) {
  std::string advice = did_you_mean(key, known);
  if (advice.empty()) advice = fmt::format(" The keys are {}.", fmt::join(known, ", "));
  return fmt::format("unknown key \"{}\".{}", key, advice);
}

}  // namespace yoke::yaml
