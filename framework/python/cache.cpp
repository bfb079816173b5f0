// Compiled files and the cache.
#include "cache.hpp"

#include <yoke/cache.hpp>

#include "arrays.hpp"
#include "calls.hpp"

namespace yoke::python {
namespace {

template <CacheContents (*visit)(const CacheChoice&)>
nb::list entries_of(const Deployment& deployment) {
  nb::list entries;
  for (const CacheEntry& entry : call([&] { return visit(deployment.options.cache); }).entries) {
    const std::chrono::duration<double> used = entry.used.time_since_epoch();
    entries.append(nb::make_tuple(nb::bytes(entry.path.c_str()), to_str(entry.kind), entry.bytes,
                                  used.count()));
  }
  return entries;
}

}  // namespace

void define_cache(nb::module_& module) {
  module.def("list_cache", entries_of<list_cache>);
  module.def("clear_cache", entries_of<clear_cache>);
  module.def("compile",
             [](const Model& model, const Deployment& deployment, const nb::bytes& path) {
               call([&, file = view(path)] { return compile(model, deployment.options, file); });
             });
}

}  // namespace yoke::python
