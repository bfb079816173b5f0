// Custom operators whose functions are Python's.
#include "operators.hpp"

#include <yoke/error.hpp>
#include <yoke/operators.hpp>

#include "calls.hpp"
#include "conversions.hpp"

namespace yoke::python {
namespace {

// Calls `function` with the interpreter's lock. Its reference is never given back, since libyoke
// keeps a registered operator until the process ends.
template <class Input, class Convert>
auto wrap(nb::handle function, Convert convert) {
  return [function = function.inc_ref(), convert](const std::vector<Input>& inputs,
                                                  const AttributeValues& attributes) {
    const nb::gil_scoped_acquire locked;
    try {
      nb::list given;
      for (const Input& input : inputs) {
        if constexpr (std::is_same_v<Input, Tensor>) {
          given.append(to_python(input.clone()));  // Python may keep or change it
        } else if constexpr (std::is_same_v<Input, Shape>) {
          given.append(to_python(input.value()));
        } else {
          given.append(to_str(to_string(input)));
        }
      }
      return convert(function(given, to_dict(attributes)));
    } catch (const nb::python_error& error) {
      throw Error(nb::repr(error.value()).c_str());
    }
  };
}

void register_python_operator(nb::handle name, const nb::dict& attributes, const nb::list& types,
                              nb::handle infer, nb::handle kernel, nb::handle decompose) {
  CustomOperator definition{to_text(name)};
  for (const auto [key, value] : attributes)
    definition.attributes[to_text(key)] = to_attribute(to_text(key), value);
  definition.output_types = to_vector(types, [](nb::handle type) {
    return type.is_none() ? DataType::undefined : to_type(to_text(type));
  });
  if (!infer.is_none()) {
    definition.infer =
        wrap<Shape>(infer, [](nb::handle shapes) { return to_vector(shapes, to_shape); });
  }
  if (!kernel.is_none()) {
    definition.kernel = wrap<Tensor>(kernel, [](nb::handle arrays) {
      return to_vector(arrays, [](nb::handle array) { return to_tensor("result", array); });
    });
  }
  if (!decompose.is_none()) {
    definition.decompose =
        wrap<DataType>(decompose, [](nb::handle model) { return nb::cast<Model>(model); });
  }
  register_operator(std::move(definition));
}

}  // namespace

void define_operators(nb::module_& module) {
  using namespace nb::literals;
  module.def("register_operator", register_python_operator, "name"_a, "attributes"_a, "types"_a,
             "infer"_a.none(), "kernel"_a.none(), "decompose"_a.none());
  module.def("load_operators", [](const Deployment& deployment) {
    call([&] { load_operators(deployment.options); });
  });
  module.def("operators", [] {
    nb::dict all;
    for (const OperatorInfo& info : operators()) all[to_str(info.name)] = to_str(info.runs_as);
    return all;
  });
}

}  // namespace yoke::python
