// Reads and writes calibrations as JSON. Every release must read all earlier versions, so a field
// is only ever added, and a reader passes over those that it does not know.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <yoke/calibration.hpp>
#include <yoke/error.hpp>
#include <yoke/text_file.hpp>

#include "formats/source.hpp"

namespace yoke {
namespace {

// Its numbers are floats, so each is written in the fewest digits that give it back.
template <template <class, class, class...> class Map>
using JsonWith =
    nlohmann::basic_json<Map, std::vector, std::string, bool, int64_t, uint64_t, float>;
using Json = JsonWith<nlohmann::ordered_map>;
// An ordered map searches all its keys for each new one, and copies its values as it grows.
using Parsed = JsonWith<std::map>;

constexpr std::string_view kFormat = "yoke calibration";
constexpr int kVersion = 1;
constexpr size_t kMostBytes = 256 << 20;
constexpr int kMostBrackets = 4'000'000;
constexpr std::array<std::string_view, 2> kMethods{"minmax", "percentile"};

// JSON's strings are UTF-8, so any other name is a list of bytes.
Json name_to_json(const std::string& name) {
  const Json text = name;
  const auto dumped = [&](Json::error_handler_t handler) {
    return text.dump(-1, ' ', false, handler);
  };
  if (dumped(Json::error_handler_t::ignore) == dumped(Json::error_handler_t::replace)) return name;
  return std::vector<uint8_t>(name.begin(), name.end());
}

std::string name_from_json(const Parsed& name) {
  if (!name.is_array()) return name.get<std::string>();
  const auto bytes = name.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

Json value_to_json(const std::string& name, const Statistics& seen) {
  Json json{
      {"name", name_to_json(name)}, {"min", seen.min},      {"max", seen.max}, {"low", seen.low},
      {"high", seen.high},          {"finite", seen.finite}};
  if (!seen.means.empty())
    json.update({{"axis", seen.axis}, {"means", seen.means}, {"peaks", seen.peaks}});
  return json;
}

Statistics value_from_json(const Parsed& json) {
  const auto number = [&](const char* key) { return json.at(key).get<float>(); };
  return {number("min"),
          number("max"),
          number("low"),
          number("high"),
          json.value("finite", true),
          json.value("axis", 0),
          json.value("means", std::vector<float>()),
          json.value("peaks", std::vector<float>())};
}

Calibration parse(const std::string& text) {
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > kMostBrackets)
    throw InputError(fmt::format("it is over the limit of {} lists and objects", kMostBrackets));
  const Parsed json = Parsed::parse(text);
  if (!json.is_object() || json.value("format", "") != kFormat)
    throw InputError("it is not a calibration file");
  if (const int version = json.at("version").get<int>(); version < 1 || version > kVersion) {
    throw InputError(
        fmt::format("it has version {}, and this yoke reads up to {}", version, kVersion));
  }
  Calibration result{{},
                     json.at("model").get<std::string>(),
                     range_method(json.at("method").get<std::string>()),
                     json.at("samples").get<size_t>()};
  for (const Parsed& value : json.at("values")) {
    const std::string name = name_from_json(value.at("name"));
    const Statistics seen = value_from_json(value);
    const auto refuse = [&](std::string_view why) {
      throw InputError(fmt::format("the value \"{}\" {}", name, why));
    };
    if (seen.low > seen.high) refuse("has its low above its high");
    if (std::ranges::any_of(seen.peaks, [](float peak) { return peak < 0; }))
      refuse("has a negative peak");
    if (!result.values.emplace(name, seen).second) refuse("is given twice");
  }
  return result;
}

}  // namespace

std::string_view to_string(RangeMethod method) { return kMethods.at(static_cast<size_t>(method)); }

RangeMethod range_method(std::string_view name) {
  const auto found = std::ranges::find(kMethods, name);
  if (found != kMethods.end()) return static_cast<RangeMethod>(found - kMethods.begin());
  throw ConfigError(
      fmt::format("method: expected {}, got \"{}\"", fmt::join(kMethods, " or "), name));
}

Calibration Calibration::load(const std::filesystem::path& path) {
  std::string text;
  try {
    const Source file(path, /*keep_open=*/true);
    if (file.size() > kMostBytes) {
      throw InputError(fmt::format("{}: it is over the limit of {} MiB for a calibration file",
                                   path.string(), kMostBytes >> 20));
    }
    text.resize(file.size());
    file.read(0, text.size(), text.data());
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  try {
    return parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // which opens with a code in brackets
    throw InputError(fmt::format("{}: it is not a calibration file, or is damaged: {:.200}",
                                 path.string(), what.substr(what.find(' ') + 1)));
  } catch (const Error& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

// With a line for each value, which people can search and edit.
void Calibration::save(const std::filesystem::path& path) const {
  const Json head{{"format", kFormat},
                  {"version", kVersion},
                  {"model", model},
                  {"method", to_string(method)},
                  {"samples", samples}};
  std::string text = head.dump();
  text.pop_back();
  std::vector<std::string> lines;
  lines.reserve(values.size());
  for (const auto& [name, seen] : values) lines.push_back(value_to_json(name, seen).dump());
  save_text(path, fmt::format("{},\"values\":[\n{}\n]}}\n", text, fmt::join(lines, ",\n")));
}

}  // namespace yoke
