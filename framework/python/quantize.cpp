// The classes Samples and Calibration of the extension, and the functions that quantize.
#include "quantize.hpp"

#include <yoke/quantize.hpp>

#include "calls.hpp"
#include "conversions.hpp"

namespace yoke::python {
namespace {

using namespace nb::literals;

// The arrays that a feed views may be gone, or be filled anew, once it has been read.
Tensors copy_of(const Feeds& feeds) {
  Tensors copy;
  for (NamedTensor item : feeds.tensors()) {
    if (auto* tensor = std::get_if<Tensor>(&item.value)) {
      *tensor = tensor->clone();
    } else if (auto* sequence = std::get_if<Sequence>(&item.value)) {
      for (Tensor& part : *sequence) part = part.clone();
    } else if (auto* maps = std::get_if<Maps>(&item.value)) {
      *maps = {maps->keys.clone(), maps->values.clone()};
    }
    copy.add(std::move(item.name), std::move(item.value));
  }
  return copy;
}

// The Python object outlives every copy, so `read` ends where the interpreter's lock is held.
Samples samples_from(const Model& model, const Deployment& deployment, size_t count,
                     nb::object read) {
  auto reader = [read = std::move(read), inputs = model.inputs()](size_t index) {
    const nb::gil_scoped_acquire locked;
    return copy_of(Feeds(read(index), inputs));
  };
  return {model, count, std::move(reader), deployment.options.preprocess};
}

nb::dict describe(const Calibration& calibration) {
  nb::dict values;
  for (const auto& [name, seen] : calibration.values)
    values[to_str(name)] = nb::make_tuple(seen.min, seen.max, seen.low, seen.high, seen.finite);
  return values;
}

void define_calibration(nb::module_& module) {
  nb::class_<Calibration>(module, "Calibration")
      .def_static("load",
                  [](const nb::bytes& path) {
                    return call([file = view(path)] { return Calibration::load(file); });
                  })
      .def_static("of",
                  [](const Model& model) { return call([&] { return Calibration::of(model); }); })
      .def("save", [](const Calibration& self, const nb::bytes& path) { self.save(view(path)); })
      .def("method", [](const Calibration& self) { return to_str(to_string(self.method)); })
      .def_ro("samples", &Calibration::samples)
      .def("values", [](const Calibration& self) { return describe(self); });
  module.def(
      "calibrate",
      [](const Model& model, const Deployment& deployment, const Samples& samples,
         nb::handle method, nb::handle percentile, bool every_value, uint64_t value_bytes,
         nb::handle progress) {
        CalibrationOptions options{
            .every_value = every_value, .value_bytes = value_bytes, .session = deployment.options};
        if (!method.is_none()) options.method = range_method(to_text(method));
        if (!percentile.is_none()) options.percentile = nb::cast<double>(percentile);
        const Progress report = to_progress(progress);
        return call([&] { return calibrate(model, samples, options, report); });
      },
      "model"_a, "deployment"_a, "samples"_a, "method"_a.none(), "percentile"_a.none(),
      "every_value"_a, "value_bytes"_a, "progress"_a.none());
}

nb::list list_errors(const Model& original, const Model& changed, const Deployment& deployment,
                     const Samples& samples, nb::handle progress) {
  const Progress report = to_progress(progress);
  nb::list errors;
  for (const OutputError& error : call(
           [&] { return measure_error(original, changed, samples, deployment.options, report); })) {
    errors.append(nb::make_tuple(to_str(error.name), error.mean, error.worst));
  }
  return errors;
}

}  // namespace

Progress to_progress(nb::handle callback) {
  return [callback](std::string_view step, size_t done, size_t total) {
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!callback.is_none()) callback(to_str(step), done, total);
  };
}

void define_quantize(nb::module_& module) {
  nb::class_<Samples>(module, "Samples")
      .def_static("from_path",
                  [](const Model& model, const Deployment& deployment, const nb::bytes& path) {
                    return call([&, file = std::filesystem::path(view(path))] {
                      return Samples(model, file, deployment.options.preprocess);
                    });
                  })
      .def_static("from_reader", samples_from);
  define_calibration(module);
  module.def("quantizable_nodes", [](const Model& model, const Deployment& deployment) {
    nb::list names;
    for (const NodeInfo& node :
         call([&] { return quantizable_nodes(model, {deployment.options.exact}); })) {
      names.append(to_str(node.name));
    }
    return names;
  });
  module.def("quantize", [](const Model& model, const Deployment& deployment,
                            const Calibration& calibration, bool is_signed, bool all_results,
                            bool smooth) {
    const QuantizeOptions options{deployment.options.exact, is_signed, all_results, smooth};
    return call([&] { return quantize(model, calibration, options); });
  });
  module.def("quantize_weights", [](const Model& model, const Deployment& deployment,
                                    nb::handle bits, nb::handle block) {
    const WeightOptions options{deployment.options.exact, to_number<int>(bits),
                                to_number<int>(block)};
    return call([&] { return quantize_weights(model, options); });
  });
  module.def("measure_error", list_errors, "original"_a, "changed"_a, "deployment"_a, "samples"_a,
             "progress"_a.none());
}

}  // namespace yoke::python
