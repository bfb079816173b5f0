// `yoke devices`: lists the devices, and their answers on a model's nodes.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <yoke/devices.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace yoke::cli {
namespace {

std::vector<std::string> type_names(const DeviceInfo& device) {
  std::vector<std::string> names(device.types.size());
  std::ranges::transform(device.types, names.begin(), [](DataType t) { return to_string(t); });
  return names;
}

Json describe(const DeviceInfo& device) {
  Json properties = Json::object(), nodes = Json::array();
  for (const auto& [key, value] : device.properties) properties[key] = value;
  for (const NodeSupport& node : device.nodes) {
    nodes.push_back({{"name", node.name},
                     {"op", node.op},
                     {"accepted", node.accepted},
                     {"reason", node.reason}});
  }
  return {{"name", device.name},
          {"kind", device.kind},
          {"description", device.description},
          {"available", device.available},
          {"reason", device.reason},
          {"memory_bytes", device.memory_bytes},
          {"manifest", device.manifest.string()},
          {"version", device.version},
          {"emulated", device.emulated},
          {"static_shapes", device.static_shapes},
          {"own_memory", device.own_memory},
          {"types", type_names(device)},
          {"properties", properties},
          {"nodes", nodes}};
}

void print_properties(const DeviceInfo& device) {
  Table table;
  const auto add = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) table.push_back({"", key, value});
  };
  add("manifest", device.manifest);
  add("version", device.version);
  add("types", fmt::to_string(fmt::join(type_names(device), " ")));
  add("shapes", device.static_shapes ? "static: one program for each entry of `shapes`" : "any");
  add("memory", device.own_memory ? "its own" : "the host's");
  for (const auto& [key, value] : device.properties) add(key, value);
  print(fmt::format("\n{}\n", device.name));
  print_table(table);
}

void print_nodes(const DeviceInfo& device, bool every_node) {
  print(fmt::format("\n{} accepts {} of {} nodes\n", device.name,
                    std::ranges::count(device.nodes, true, &NodeSupport::accepted),
                    device.nodes.size()));
  Table table;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> refused;
  for (const NodeSupport& node : device.nodes) {
    if (every_node) {
      table.push_back({"", node.accepted ? "yes" : "no", node.op, node.name, node.reason});
    } else if (!node.accepted) {
      refused[{node.op, node.reason}].push_back(node.name);
    }
  }
  for (const auto& [cause, names] : refused) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    table.push_back({"", cause.first, names.front() + more, cause.second});
  }
  print_table(table);
}

}  // namespace

void devices_command(const Request& request) {
  Deployment deployment = deploy(request);
  show_progress("Looking for devices");
  const bool has_model = deployment.model && !deployment.model->empty();
  const std::vector<DeviceInfo> all =
      has_model ? devices(load_model(deployment, request), deployment.options)
                : devices(deployment.options);
  if (request.json) {
    Json json = Json::array();
    for (const DeviceInfo& device : all) json.push_back(describe(device));
    return print_json(json);
  }
  Table table{{"device", "kind", "available", "memory", "description"}};
  for (const DeviceInfo& device : all) {
    const bool both = !device.description.empty() && !device.reason.empty();
    table.push_back({device.name, device.kind, device.available ? "yes" : "no",
                     device.memory_bytes ? format_bytes(device.memory_bytes) : "",
                     device.description + (both ? "; " : "") + device.reason});
  }
  print_table(table);
  for (const DeviceInfo& device : all) {
    if (!device.nodes.empty()) print_nodes(device, request.every_node);
    if (!has_model && device.available) print_properties(device);
  }
}

}  // namespace yoke::cli
