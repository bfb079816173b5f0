// Reads an input as a deployment file, as a manifest and as the value of one option. Reading only
// names paths: no library is loaded, and no file that the input names is looked at.
#include "formats/manifest.hpp"
#include "formats/option_keys.hpp"
#include "formats/options.hpp"
#include "frame/harness.hpp"

namespace {

using namespace yoke;

void check_round_trip(Options options) {
  // Writing a path looks at its folders.
  options.plugins.clear();
  options.cache.folder.clear();
  std::string text, again;
  if (!fuzz::accepts([&] { text = to_yaml(options); })) return;
  fuzz::accepts([&] { again = to_yaml(options_from_yaml(text, "again")); });
  fuzz::require(again == text, "written options are read back the same");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text = fuzz::text_of(data, size);
  const std::filesystem::path file = fuzz::as_file("input.yaml", text);
  Options options;
  const bool is_read = fuzz::accepts([&] { options = Deployment::load(file).options; }) ||
                       (!fuzz::accepts([&] { Manifest::load(file); }) && fuzz::accepts([&] {
                         set_option(options, option_keys()[size % option_keys().size()].name, text);
                       }));
  if (is_read) check_round_trip(std::move(options));
  return 0;
}
