// The extension yoke._native: libyoke's API in plain values, which the package then dresses.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <yoke/snapshot.hpp>
#include <yoke/text_file.hpp>
#include <yoke/yoke.hpp>

#include "arrays.hpp"
#include "cache.hpp"
#include "calls.hpp"
#include "devices.hpp"
#include "model.hpp"
#include "operators.hpp"
#include "quantize.hpp"
#include "session.hpp"
#include "tune.hpp"

namespace yoke::python {
namespace {

using namespace nb::literals;

void define_deployment(nb::module_& module) {
  nb::class_<Deployment>(module, "Deployment")
      .def(nb::init<>())
      .def_static("load",
                  [](const nb::bytes& path) {
                    return call([file = view(path)] { return Deployment::load(file); });
                  })
      .def_static("from_snapshot",
                  [](const nb::bytes& text) {
                    return Deployment{{}, read_options_snapshot(view(text))};
                  })
      .def("snapshot",
           [](const Deployment& self) {
             const std::string text = write_snapshot(self.options);
             return nb::bytes(text.data(), text.size());
           })
      .def("copy", [](const Deployment& self) { return self; })
      .def_prop_ro("threads", [](const Deployment& self) { return self.options.threads; })
      .def_prop_rw(
          "model",
          [](const Deployment& self) -> nb::object {
            if (!self.model) return nb::none();
            return nb::bytes(self.model->c_str());
          },
          [](Deployment& self, nb::handle path) {
            self.model.reset();
            if (!path.is_none()) self.model = view(nb::cast<nb::bytes>(path));
          },
          nb::for_setter("path"_a.none()))
      .def("set_option", [](Deployment& self, const nb::bytes& key, const nb::bytes& yaml) {
        set_option(self.options, view(key), view(yaml));
      });
}

nb::tuple verify_model(const Model& model, const Deployment& deployment, nb::handle input_feed,
                       std::optional<double> tolerance) {
  const Feeds feeds(input_feed, model.inputs());
  const Verification result =
      call([&] { return verify(model, deployment.options, feeds.tensors(), tolerance); });
  nb::dict errors;
  for (const auto& output : result.outputs) errors[to_str(output.name)] = output.error;
  nb::object culprit = nb::none();
  if (const auto& found = result.culprit) {
    culprit = nb::make_tuple(to_str(found->node), to_str(found->op), to_str(found->device),
                             to_str(found->value), found->error);
  }
  return nb::make_tuple(result.passed, errors, culprit, to_str(result.advice));
}

}  // namespace

NB_MODULE(_native, module) {
  // A session that a daemon thread still holds at exit is no leak of ours.
  nb::set_leak_warnings(false);
  module.attr("version") = YOKE_VERSION;
  define_errors(module);
  capture_logs();
  define_deployment(module);
  define_model(module);
  define_devices(module);
  define_operators(module);
  define_cache(module);
  define_session(module);
  define_quantize(module);
  define_tune(module);
  module.def("as_array", as_array);
  module.def("save_text", [](const nb::bytes& path, nb::handle text) {
    call([file = view(path), content = to_text(text)] { save_text(file, content); });
  });
  module.def("verify", verify_model, "model"_a, "deployment"_a, "input_feed"_a.none(),
             "tolerance"_a.none());
}

}  // namespace yoke::python
