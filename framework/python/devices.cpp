// Gives each device as a tuple, in the order of the fields of yoke.Device.
#include "devices.hpp"

#include <yoke/devices.hpp>

#include "arrays.hpp"
#include "calls.hpp"

namespace yoke::python {
namespace {

nb::tuple describe(const DeviceInfo& device) {
  nb::list types, nodes;
  nb::dict properties;
  for (const DataType type : device.types) types.append(to_str(to_string(type)));
  for (const auto& [key, value] : device.properties) properties[to_str(key)] = to_str(value);
  for (const NodeSupport& node : device.nodes) {
    nodes.append(
        nb::make_tuple(to_str(node.name), to_str(node.op), node.accepted, to_str(node.reason)));
  }
  return nb::make_tuple(to_str(device.name), to_str(device.kind), to_str(device.description),
                        device.available, to_str(device.reason), device.memory_bytes,
                        to_str(device.manifest.native()), to_str(device.version), device.emulated,
                        device.static_shapes, device.own_memory, types, properties, nodes);
}

nb::list list_devices(const Model* model, const Deployment& deployment) {
  const Options& options = deployment.options;
  nb::list listed;
  for (const DeviceInfo& device :
       call([&] { return model != nullptr ? devices(*model, options) : devices(options); }))
    listed.append(describe(device));
  return listed;
}

}  // namespace

void define_devices(nb::module_& module) {
  module.def("devices", list_devices, nb::arg("model").none(), nb::arg("deployment"));
  module.def("add_plugin_path", [](const nb::bytes& path) { add_plugin_path(view(path)); });
}

}  // namespace yoke::python
