// Reads and writes each option as a YAML value.
#include "formats/option_keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <limits>
#include <set>

namespace yoke {
namespace {

using Path = std::filesystem::path;
using yaml::Value;
using Kind = Value::Kind;
using Words = std::vector<std::string>;

// In the order of the enumerators.
Words words_for(Goal) { return {"latency", "throughput"}; }
Words words_for(Precision) { return {"exact", "fp16", "bf16", "half"}; }
Words words_for(Strategy) { return {"fastest", "first_accepts"}; }
Words words_for(Preprocessing::Resize) { return {"none", "linear", "nearest", "cubic"}; }

constexpr auto number = [](auto value) { return yaml::word(fmt::to_string(value)); };

// Null if there are no items.
template <class Items, class Write>
Value list_of(const Items& items, Write write) {
  Value list{.kind = items.empty() ? Kind::null : Kind::list};
  std::transform(items.begin(), items.end(), std::back_inserter(list.children), write);
  return list;
}

std::vector<std::string> read_device_names(const Value& value) {
  std::vector<std::string> names;
  boost::split(names, value.as_text("a device's name"), [](char c) { return c == ','; });
  for (std::string& name : names) {
    boost::trim(name);
    if (name.empty()) value.reject("names with one comma between them");
  }
  return names;
}

DeviceChoice read_device(const Value& entry) {
  entry.check_keys({"name", "match", "optional", "options"});
  const std::vector<std::string> names = read_device_names(entry.at("name"));
  if (names.size() > 1) entry.at("name").reject("one device's name");
  DeviceChoice device(names[0]);
  if (const Value* match = entry.find("match")) device.match = match->as_text("a glob");
  if (const Value* optional = entry.find("optional")) device.optional = optional->as_bool();
  if (const Value* options = entry.find("options")) device.options = options->as_text_map();
  return device;
}

void read_devices(Options& options, const Value& value, const Path&) {
  // An empty list would stand for the default, and so allow the very devices that it leaves out.
  if (value.kind == Kind::list && value.children.empty()) {
    value.fail("devices: the list is empty. Name a device, or leave the key out for the default.");
  }
  std::vector<DeviceChoice> devices;
  for (const Value& entry : value.as_list()) {
    if (entry.kind == Kind::map) {
      devices.push_back(read_device(entry));
    } else {
      for (std::string& name : read_device_names(entry)) devices.emplace_back(std::move(name));
    }
  }
  options.devices = std::move(devices);
}

Value write_devices(const Options& options, const Path&) {
  return list_of(options.devices, [](const DeviceChoice& device) {
    Value entry, settings;
    for (const auto& [key, setting] : device.options) settings.add(key, yaml::text(setting));
    entry.add("name", yaml::text(device.name));
    if (!device.match.empty()) entry.add("match", yaml::text(device.match));
    if (device.optional) entry.add("optional", yaml::word("true"));
    entry.add("options", settings);
    return entry.keys.size() == 1 ? entry.children[0] : entry;
  });
}

template <auto field>
void read_word(Options& options, const Value& value, const Path&) {
  const auto standard = Options().*field;
  options.*field = value.kind == Kind::null
                       ? standard
                       : decltype(standard)(value.as_one_of(words_for(standard)));
}

template <auto field>
Value write_word(const Options& options, const Path&) {
  const auto choice = options.*field;
  return choice == Options().*field ? Value() : yaml::word(words_for(choice).at(size_t(choice)));
}

void read_threads(Options& options, const Value& value, const Path&) {
  options.threads = value.kind == Kind::null
                        ? Options().threads
                        : value.as_count("a whole number from 1, or 0 for the default",
                                         std::numeric_limits<int>::max());
}

void read_queue(Options& options, const Value& value, const Path&) {
  constexpr std::string_view expected = "a whole number from 1";
  const int queue = value.kind == Kind::null
                        ? Options().queue
                        : value.as_count(expected, std::numeric_limits<int>::max());
  if (queue == 0) value.reject(expected);
  options.queue = queue;
}

template <int Options::*field>
Value write_count(const Options& options, const Path&) {
  return options.*field == Options().*field ? Value() : number(options.*field);
}

void read_placement(Options& options, const Value& value, const Path&) {
  std::vector<Pin> pins;
  std::map<std::string, std::string> devices;
  // A list of maps is taken as one map.
  for (const Value& group : value.as_list()) {
    for (const Value& pin : group.as_map("a map from a node, a glob or op:Type to a device")) {
      const std::string& device = pin.as_text("a device's name");
      if (const std::string& first = devices.emplace(pin.name, device).first->second;
          first != device)
        pin.fail(fmt::format(R"(placement: "{}" is put on {} and on {})", pin.name, first, device));
      pins.push_back({pin.name, device});
    }
  }
  options.placement = std::move(pins);
}

Value write_placement(const Options& options, const Path&) {
  Value pins;
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const Pin& pin : options.placement) {
    if (seen.emplace(pin.nodes, pin.device).second) pins.add(pin.nodes, yaml::text(pin.device));
  }
  return pins;
}

void read_exact(Options& options, const Value& value, const Path&) {
  std::vector<std::string> patterns;
  for (const Value& entry : value.as_list())
    patterns.push_back(entry.as_text("a node's name, a glob or op:Type"));
  options.exact = std::move(patterns);
}

Value write_exact(const Options& options, const Path&) {
  return list_of(options.exact, yaml::text);
}

Sizes read_shape(const Value& value) {
  if (value.kind != Kind::list) value.reject("a shape, such as [1, 3, 224, 224]");
  Sizes shape;
  for (const Value& size : value.children) {
    shape.push_back(
        size.as_count("a size: a whole number from 0", std::numeric_limits<int64_t>::max()));
  }
  return shape;
}

void read_shapes(Options& options, const Value& value, const Path&) {
  std::map<std::string, std::vector<Sizes>> shapes;
  for (const Value& input : value.as_map("a map from an input's name to its shapes")) {
    std::vector<Sizes>& gears = shapes[input.name];
    if (!input.children.empty() && input.kind == Kind::list &&
        input.children.front().kind == Kind::list) {
      for (const Value& shape : input.children) gears.push_back(read_shape(shape));
    } else {
      gears.push_back(read_shape(input));
    }
  }
  options.shapes = std::move(shapes);
}

Value write_shapes(const Options& options, const Path&) {
  const auto write_shape = [](const Sizes& shape) {
    return shape.empty() ? Value{.kind = Kind::list} : list_of(shape, number);
  };
  Value shapes;
  for (const auto& [input, gears] : options.shapes) shapes.add(input, list_of(gears, write_shape));
  return shapes;
}

void read_memory(Options& options, const Value& value, const Path&) {
  std::map<std::string, uint64_t> memory;
  for (const Value& limit : value.as_map("a map from a device to a size, as in {opencl: 2 GiB}")) {
    if (!memory.emplace(boost::to_lower_copy(limit.name), limit.as_bytes()).second) {
      limit.fail(fmt::format("memory: the device \"{}\" is given twice", limit.name));
    }
  }
  options.memory = std::move(memory);
}

Value write_memory(const Options& options, const Path&) {
  Value memory;
  for (const auto& [device, bytes] : options.memory) memory.add(device, yaml::bytes(bytes));
  return memory;
}

// Words that look like a switch, and would otherwise name a folder in silence.
bool is_a_doubtful_switch(const Value& value) {
  const std::string word = boost::to_lower_copy(value.scalar);
  return word == "0" || word == "1" || word == "none" || word == "disabled" || word == "default";
}

void read_cache(Options& options, const Value& value, const Path& base) {
  if (value.kind == Kind::null || value.is_bool()) {
    options.cache = value.kind == Kind::null || value.as_bool();
    return;
  }
  value.as_text("a folder, or false for no cache");
  if (is_a_doubtful_switch(value)) {
    value.reject(fmt::format("true, false or a folder, such as ./{}", value.scalar));
  }
  options.cache = value.as_path(base);
}

Value write_cache(const Options& options, const Path& base) {
  if (!options.cache.enabled) return yaml::word("false");
  if (options.cache.folder.empty()) return {};
  const Value folder = yaml::path(options.cache.folder, base);
  const bool misleads = folder.is_bool() || is_a_doubtful_switch(folder);
  return misleads ? yaml::text("./" + folder.scalar) : folder;
}

void read_plugins(Options& options, const Value& value, const Path& base) {
  std::vector<Path> plugins;
  for (const Value& entry : value.as_list()) plugins.push_back(entry.as_path(base));
  options.plugins = std::move(plugins);
}

Value write_plugins(const Options& options, const Path& base) {
  return list_of(options.plugins, [&](const Path& path) { return yaml::path(path, base); });
}

DataType read_type(const Value& value) {
  using enum DataType;
  constexpr std::array types{uint8, int8,  uint16,  int16,   uint32,
                             int32, int64, float16, float32, float64};
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const DataType type : types) names.emplace_back(to_string(type));
  return types[value.as_one_of(names)];
}

std::vector<float> read_numbers(const Value& value) {
  std::vector<float> numbers;
  for (const Value& item : value.as_list()) {
    const std::string& text = item.as_text("a number");
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, numbers.emplace_back());
    if (error != std::errc() || end != last) item.reject("a number");
  }
  return numbers;
}

Preprocessing read_steps(const Value& entry) {
  entry.check_keys({"type", "layout", "model_layout", "resize", "size", "antialias",
                    "reverse_channels", "mean", "scale"});
  const auto layout = [](const Value& value) {
    return boost::to_upper_copy(value.as_text("a layout, such as NHWC"));
  };
  Preprocessing steps;
  if (const Value* value = entry.find("type")) steps.type = read_type(*value);
  if (const Value* value = entry.find("layout")) steps.layout = layout(*value);
  if (const Value* value = entry.find("model_layout")) steps.model_layout = layout(*value);
  if (const Value* value = entry.find("resize"))
    steps.resize = Preprocessing::Resize(value->as_one_of(words_for(steps.resize)));
  if (const Value* value = entry.find("size")) steps.size = read_shape(*value);
  if (const Value* value = entry.find("antialias")) steps.antialias = value->as_bool();
  if (const Value* value = entry.find("reverse_channels"))
    steps.reverse_channels = value->as_bool();
  if (const Value* value = entry.find("mean")) steps.mean = read_numbers(*value);
  if (const Value* value = entry.find("scale")) steps.scale = read_numbers(*value);
  return steps;
}

void read_preprocess(Options& options, const Value& value, const Path&) {
  std::map<std::string, Preprocessing> preprocess;
  for (const Value& input : value.as_map("a map from an input's name to its steps"))
    preprocess[input.name] = read_steps(input);
  options.preprocess = std::move(preprocess);
}

Value write_preprocess(const Options& options, const Path&) {
  Value preprocess;
  for (const auto& [input, steps] : options.preprocess) {
    Value entry{.kind = Kind::map};
    const auto add_word = [&](const char* key, bool is_set, std::string_view word) {
      if (is_set) entry.add(key, yaml::word(std::string(word)));
    };
    add_word("type", steps.type != DataType::undefined, to_string(steps.type));
    if (!steps.layout.empty()) entry.add("layout", yaml::text(steps.layout));
    if (!steps.model_layout.empty()) entry.add("model_layout", yaml::text(steps.model_layout));
    add_word("resize", steps.resize != Preprocessing::Resize::none,
             words_for(steps.resize).at(size_t(steps.resize)));
    entry.add("size", list_of(steps.size, number));
    add_word("antialias", steps.antialias, "true");
    add_word("reverse_channels", steps.reverse_channels, "true");
    entry.add("mean", list_of(steps.mean, number));
    entry.add("scale", list_of(steps.scale, number));
    preprocess.add(input, std::move(entry));
  }
  return preprocess;
}

template <auto field>
void copy(const Options& from, Options& to) {
  to.*field = from.*field;
}

// In the order in which they are saved, with the longest last.
constexpr auto keys = std::to_array<OptionKey>({
    {"devices", read_devices, write_devices, copy<&Options::devices>},
    {"goal", read_word<&Options::goal>, write_word<&Options::goal>, copy<&Options::goal>},
    {"precision", read_word<&Options::precision>, write_word<&Options::precision>,
     copy<&Options::precision>},
    {"strategy", read_word<&Options::strategy>, write_word<&Options::strategy>,
     copy<&Options::strategy>},
    {"threads", read_threads, write_count<&Options::threads>, copy<&Options::threads>},
    {"queue", read_queue, write_count<&Options::queue>, copy<&Options::queue>},
    {"memory", read_memory, write_memory, copy<&Options::memory>},
    {"cache", read_cache, write_cache, copy<&Options::cache>},
    {"plugins", read_plugins, write_plugins, copy<&Options::plugins>},
    {"shapes", read_shapes, write_shapes, copy<&Options::shapes>},
    {"preprocess", read_preprocess, write_preprocess, copy<&Options::preprocess>},
    {"exact", read_exact, write_exact, copy<&Options::exact>},
    {"placement", read_placement, write_placement, copy<&Options::placement>},
});

}  // namespace

std::span<const OptionKey> option_keys() { return keys; }

}  // namespace yoke
