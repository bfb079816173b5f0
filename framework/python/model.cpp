// The class Model of the extension. An edit holds the interpreter's lock, and whatever releases it
// works on a copy, so threads may share a model.
#include "model.hpp"

#include <yoke/batching.hpp>
#include <yoke/error.hpp>
#include <yoke/metadata.hpp>
#include <yoke/options.hpp>
#include <yoke/snapshot.hpp>

#include "arrays.hpp"
#include "calls.hpp"
#include "conversions.hpp"

namespace yoke::python {
namespace {

using namespace nb::literals;

NodeDefinition to_node(const nb::tuple& fields) {
  NodeDefinition node{to_text(fields[0]), to_names(fields[1]), to_names(fields[2])};
  for (const auto [key, value] : nb::dict(fields[3]))
    node.attributes[to_text(key)] = to_attribute(to_text(key), value);
  node.name = to_text(fields[4]);
  return node;
}

nb::tuple describe_node(const NodeDefinition& node) {
  return nb::make_tuple(to_str(node.op), to_python(node.inputs), to_python(node.outputs),
                        to_dict(node.attributes), to_str(node.name));
}

nb::tuple describe_value(const ValueInfo& value) {
  return nb::make_tuple(to_str(value.name), value.shape ? to_python(*value.shape) : nb::list(),
                        to_str(onnx_type_name(value)));
}

nb::tuple describe_metadata(const Model& model) {
  const Metadata metadata = metadata_of(model);
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(metadata.producer), to_str(metadata.graph_name),
                        to_str(metadata.domain), to_str(metadata.description),
                        to_str(metadata.graph_description), metadata.version, properties);
}

// Written in place, since a model may take much of the memory that there is.
nb::object take_snapshot(const Model& model) {
  nb::object bytes;
  const auto allocate = [&](size_t size) {
    const nb::gil_scoped_acquire locked;
    bytes = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    if (!bytes.is_valid()) throw nb::python_error();
    return reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr()));
  };
  call([&, copy = model] { write_snapshot(copy, allocate); });
  return bytes;
}

template <Model (*read)(std::span<const std::byte>)>
Model from_bytes(const nb::bytes& bytes) {
  return call([content = std::as_bytes(std::span(view(bytes)))] { return read(content); });
}

void define_reading(nb::class_<Model>& model) {
  model.def("name", [](const Model& self) { return to_str(self.name()); })
      .def("opset", &Model::opset)
      .def("precision", [](const Model& self) { return to_str(self.precision()); })
      .def("inputs", [](const Model& self) { return describe(self.inputs()); })
      .def("outputs", [](const Model& self) { return describe(self.outputs()); })
      .def("metadata", describe_metadata)
      .def("operators",
           [](const Model& self) {
             nb::list names;
             for (const std::string& name : operators_in(self)) names.append(to_str(name));
             return names;
           })
      .def("why_rows_may_mix",
           [](const Model& self, nb::handle outputs) -> nb::object {
             const auto why = why_rows_may_mix(self, to_names(outputs));
             return why ? to_python(*why) : nb::none();
           })
      .def("node_count", [](const Model& self) { return self.nodes().size(); })
      .def("node_names",
           [](const Model& self) {
             nb::list names;
             for (const NodeInfo& node : self.nodes()) names.append(to_str(node.name));
             return names;
           })
      .def("node", [](const Model& self,
                      nb::handle name) { return describe_node(self.node(to_text(name))); })
      .def("value", [](const Model& self,
                       nb::handle name) { return describe_value(self.value(to_text(name))); })
      .def("initializer",
           [](const Model& self, nb::handle name) {
             return to_python(self.initializer(to_text(name)));
           })
      .def("batch_size", [](const Model& self) {
        const std::optional<Dimension> size = self.batch_size();
        return size ? to_python(*size) : nb::none();
      });
}

void define_edits(nb::class_<Model>& model) {
  model
      .def(
          "add_input",
          [](Model& self, nb::handle name, nb::handle type, nb::handle shape) {
            self.add_input({to_text(name), to_type(to_text(type)), to_shape(shape)});
          },
          "name"_a, "type"_a, "shape"_a.none())
      .def("add_initializer",
           [](Model& self, nb::handle name, nb::handle array) {
             self.add_initializer(to_text(name), to_tensor(to_text(name), array));
           })
      .def("add_node",
           [](Model& self, const nb::tuple& node) { return to_str(self.add_node(to_node(node))); })
      .def("add_output", [](Model& self, nb::handle name) { self.add_output(to_text(name)); })
      .def("add_opset", [](Model& self, nb::handle domain,
                           int version) { self.add_opset(to_text(domain), version); })
      .def("remove_output", [](Model& self, nb::handle name) { self.remove_output(to_text(name)); })
      .def("replace_node",
           [](Model& self, nb::handle name, const nb::tuple& node) {
             self.replace_node(to_text(name), to_node(node));
           })
      .def("remove_node", [](Model& self, nb::handle name) { self.remove_node(to_text(name)); })
      .def("reshape",
           [](Model& self, const nb::dict& given) {
             std::map<std::string, Shape> shapes;
             for (const auto [name, shape] : given) shapes[to_text(name)] = to_shape(shape);
             self.reshape(shapes);
           })
      .def(
          "set_batch_size",
          [](Model& self, nb::handle size) { self.set_batch_size(to_dimension(size)); },
          "size"_a.none())
      .def("preprocess",
           [](Model& self, const Deployment& given) { self.preprocess(given.options.preprocess); });
}

}  // namespace

nb::list describe(std::span<const ValueInfo> values) {
  nb::list described;
  for (const ValueInfo& value : values) described.append(describe_value(value));
  return described;
}

void define_model(nb::module_& module) {
  nb::class_<Model> model(module, "Model");
  model.def_static("empty", [](nb::handle name, int opset) { return Model(to_text(name), opset); })
      .def_static("load",
                  [](const nb::bytes& path) {
                    return call([file = view(path)] { return Model::load(file); });
                  })
      .def_static("from_bytes", from_bytes<Model::from_bytes>)
      .def_static("from_snapshot", from_bytes<read_snapshot>)
      .def("snapshot", take_snapshot)
      .def("copy", [](const Model& self) { return self; })
      .def("save",
           [](const Model& self, const nb::bytes& path, int weights) {
             call([copy = self, file = view(path), weights] { copy.save(file, Weights(weights)); });
           })
      .def("to_bytes", [](const Model& self) {
        const std::vector<std::byte> bytes = call([copy = self] { return copy.to_bytes(); });
        return nb::bytes(bytes.data(), bytes.size());
      });
  define_reading(model);
  define_edits(model);
}

}  // namespace yoke::python
