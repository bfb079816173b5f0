// Reads an input as a deployment file, as a manifest and as the value of each option. Reading only
// names paths: no library is loaded, and no file that the input names is looked at.
#include <algorithm>
#include <boost/locale/utf.hpp>

#include "formats/manifest.hpp"
#include "formats/option_keys.hpp"
#include "formats/options.hpp"
#include "frame/harness.hpp"

namespace {

using namespace yoke;
namespace utf = boost::locale::utf;

// Whether all of its text is UTF-8, without Unicode's noncharacters, which yaml-cpp replaces.
bool is_text(const yaml::Value& value) {
  for (auto at = value.scalar.begin(); at != value.scalar.end();) {
    const utf::code_point c = utf::utf_traits<char>::decode(at, value.scalar.end());
    if (!utf::is_valid_codepoint(c) || (c & 0xfffe) == 0xfffe || (c >= 0xfdd0 && c <= 0xfdef))
      return false;
  }
  return std::ranges::all_of(value.keys, is_text) && std::ranges::all_of(value.children, is_text);
}

void check_round_trip(Options options) {
  // Writing a path looks at its folders.
  options.plugins.clear();
  options.cache.folder.clear();
  std::string text, again;
  if (!fuzz::accepts([&] { text = to_yaml(options); })) {
    const auto holds_text = [&](const OptionKey& key) { return is_text(key.write(options, {})); };
    return fuzz::require(!std::ranges::all_of(option_keys(), holds_text),
                         "options that were read can be written");
  }
  fuzz::accepts([&] { again = to_yaml(options_from_yaml(text, "again")); });
  fuzz::require(again == text, "written options are read back the same");
}

void try_text(std::string_view text) {
  const std::filesystem::path file = fuzz::as_file("input.yaml", text);
  Options options;
  bool is_read = fuzz::accepts([&] { options = Deployment::load(file).options; }) ||
                 fuzz::accepts([&] { Manifest::load(file); });
  if (!is_read && fuzz::accepts([&] { yaml::parse(text, "input"); })) {
    for (const OptionKey& key : option_keys())
      is_read |= fuzz::accepts([&] { set_option(options, key.name, text); });
  }
  if (is_read) check_round_trip(std::move(options));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const bool reads = fuzz::accepts([] {
    Deployment::load(fuzz::as_file("sound.yaml", "model: m.onnx\ndevices: [cpu]"));
    Manifest::load(fuzz::as_file("sound.yaml", "name: npu\nlibrary: libnpu.so"));
  });
  fuzz::require(reads, "a sound deployment file and manifest are read");
  try_text(fuzz::text_of(data, size));
  return 0;
}
