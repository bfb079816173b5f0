// Reads a compiled file. Changed bytes would only ever fail a checksum, so an input is a recipe,
// and the file is laid out and sealed here, as docs/cache.md says. Its parts, between "\n==\n":
//
//   1. A mask for the directory, applied before its digest is taken.
//   2. Damage to the sealed file: two bytes of offset and one of mask, any number of times.
//   3. The sections, each a name, a line break and the contents. After a leading '+', the contents
//      repeat until they are worth mapping. The contents "=" stand for a known model's graph.
//
// A session is opened only on that model, since another may rightly take any time and memory.
#include <algorithm>
#include <yoke/session.hpp>

#include "formats/compiled_file.hpp"
#include "frame/harness.hpp"
#include "scheduler/profile.hpp"

namespace {

using namespace yoke;

constexpr size_t kPage = 4096, kMostSections = 8;

std::string_view take(std::string_view& text, std::string_view end = "\n==\n") {
  const std::string_view part = text.substr(0, text.find(end));
  text.remove_prefix(std::min(part.size() + end.size(), text.size()));
  return part;
}

std::string flattened(const Encoded& message) {
  std::string bytes;
  message.write([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string make_graph() {
  Model model("known");
  model.add_input({.name = "x", .type = DataType::float32, .shape = Shape(Sizes{2, 3})});
  model.add_node({.op = "Relu", .inputs = {"x"}, .outputs = {"y"}, .name = "relu"});
  model.add_output("y");
  const std::vector<std::byte> bytes = model.to_bytes();
  return std::string(bytes_of<std::byte>(bytes));
}

const std::string& known_graph() {
  static const std::string graph = make_graph();
  return graph;
}

std::string lay_out(std::string_view recipe) {
  const std::string_view mask = take(recipe);
  std::string_view damage = take(recipe);

  std::string file(kPage, '\0');
  Encoded sections;
  for (size_t count = 0; count < kMostSections && !recipe.empty(); ++count) {
    std::string_view part = take(recipe);
    std::string_view name = take(part, "\n");
    std::string contents(part == "=" ? known_graph() : part);
    if (name.starts_with('+')) {
      name.remove_prefix(1);
      while (!contents.empty() && contents.size() <= kWorthMapping) contents += contents;
    }
    sections.message(1, Encoded()
                            .text(1, name)
                            .integer(2, std::ssize(file))
                            .integer(3, std::ssize(contents))
                            .text(4, bytes_of<Digest>(block_digests(contents, Threads::one))));
    file += contents;
    file.resize((file.size() + kPage - 1) / kPage * kPage);
  }

  std::string directory = flattened(sections);
  for (size_t i = 0; i < std::min(mask.size(), directory.size()); ++i) directory[i] ^= mask[i];
  const Digest digest = digest_of(directory);
  const std::array<uint64_t, 6> header{0x1a0a0d656b6f798f, 1,         file.size(),
                                       directory.size(),   digest[0], digest[1]};
  file.replace(0, sizeof header, bytes_of<uint64_t>(header));
  file += directory;

  for (; damage.size() >= 3; damage.remove_prefix(3))
    file[(uint8_t(damage[0]) | uint8_t(damage[1]) << 8) % file.size()] ^= damage[2];
  return file;
}

// Null if it is damaged. It is read in two pieces, so that one ends inside a block.
std::optional<std::string> contents_of(const Source& section) {
  std::string bytes(section.size(), '\0');
  const size_t half = bytes.size() / 2;
  const bool is_read = fuzz::accepts([&] {
    section.read(half, bytes.size() - half, bytes.data() + half);
    section.read(0, half, bytes.data());
  });
  return is_read ? std::optional(std::move(bytes)) : std::nullopt;
}

void check_profile(std::string_view text) {
  const std::optional<Profile> profile = Profile::from_json(text);
  if (!profile) return;
  for (const Curve& curve : profile->curves) {
    for (const double amount : {0.0, 1e3, 1e9, 1e18})
      fuzz::require(curve(amount) >= 0 && curve(amount) < 1e100, "a profile gives times");
  }
}

// Returns whether the graph is the known one.
bool read_sections(const std::shared_ptr<const Source>& source) {
  constexpr std::string_view kEntries = "entries/";
  const CompiledFile file(source);
  bool is_known = false;
  for (const auto& [name, section] : read_archive(source)) {
    const std::optional<std::string> contents = contents_of(*section);
    is_known |= name == "graph" && contents == known_graph();
    if (!name.starts_with(kEntries)) continue;
    const Blob entry = file.entry(name.substr(kEntries.size()), nullptr);
    fuzz::require(!contents || entry.text() == *contents, "an entry is its section's bytes");
    check_profile(entry.text());
  }
  fuzz::accepts([&] {
    const Options options = file.complete({});
    fuzz::require(
        options.plugins.empty() && options.cache.folder.empty() &&
            std::ranges::all_of(options.devices,
                                [](const auto& device) { return device.options.empty(); }),
        "a file that is not named *.yoke names no library and no folder");
  });
  return is_known;
}

// Returns whether the model was run.
bool try_file(std::string_view recipe) {
  const auto path = fuzz::as_file("model.onnx", lay_out(recipe));
  bool is_known = false;
  const bool is_accepted = fuzz::accepts([&] {
    is_known = read_sections(std::make_shared<const Source>(path, /*keep_open=*/true));
    const Model model = Model::load(path);
    if (!is_known) return;
    const Session session(model, {.devices = {"cpu"}, .cache = false});
    const Tensor x({2, 3}, std::vector<float>{0, 1, 2, 3, 4, 5});
    fuzz::require(session.run({{"x", x}})[0] == x, "no option changes what Relu gives");
  });
  return is_known && is_accepted;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const bool runs = try_file("\n==\n\n==\ngraph\n=\n==\nweights\n\n==\noptions\n{}");
  fuzz::require(runs, "a sound file runs on the CPU");
  try_file(fuzz::text_of(data, size));
  return 0;
}
