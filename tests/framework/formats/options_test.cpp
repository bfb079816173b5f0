// Options, deployment files and manifests, as people write them and as they get them wrong.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <yoke/error.hpp>
#include <yoke/options.hpp>

#include "formats/manifest.hpp"
#include "scratch_folder.hpp"

namespace yoke {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

std::vector<std::string> names(const Options& options) {
  std::vector<std::string> result;
  result.reserve(options.devices.size());
  for (const DeviceChoice& device : options.devices) result.push_back(device.name);
  return result;
}

auto refused(const std::string& message) { return ThrowsMessage<ConfigError>(HasSubstr(message)); }

class DeploymentFile : public ScratchFolder {
 protected:
  Deployment load(const std::string& text) { return Deployment::load(write("deploy.yaml", text)); }
  std::string contents(const std::string& name) {
    std::ifstream file(folder / name);
    return {std::istreambuf_iterator<char>(file), {}};
  }
};

TEST_F(DeploymentFile, ReadsEveryKey) {
  const auto [model, options] = load(R"(
model: models/net.onnx
devices:
  - {name: opencl, match: "*Intel*", optional: true, options: {queue: 2}}
  - cpu
goal: throughput
precision: bf16
strategy: first-accepts
queue: 8
memory: {OpenCL: 2 GiB}
cache: kept
threads: 4
placement:
  "/layer4/*": opencl
  op:Softmax: cpu
shapes:
  image: [[1, 3], [8, 3]]
plugins: [vendor, /opt/npu.yaml]
)");
  EXPECT_EQ(model, folder / "models/net.onnx");
  EXPECT_THAT(options.devices,
              ElementsAre(FieldsAre("opencl", "*Intel*", true, ElementsAre(Pair("queue", "2"))),
                          FieldsAre("cpu", "", false, ElementsAre())));
  EXPECT_EQ(options.goal, Goal::throughput);
  EXPECT_EQ(options.precision, Precision::bf16);
  EXPECT_EQ(options.strategy, Strategy::first_accepts);
  EXPECT_EQ(options.queue, 8);
  EXPECT_THAT(options.memory, ElementsAre(Pair("opencl", 2147483648)));
  EXPECT_EQ(options.cache.folder, folder / "kept");
  EXPECT_EQ(options.threads, 4);
  EXPECT_THAT(options.placement,
              ElementsAre(FieldsAre("/layer4/*", "opencl"), FieldsAre("op:Softmax", "cpu")));
  EXPECT_THAT(options.shapes, ElementsAre(Pair("image", ElementsAre(Sizes{1, 3}, Sizes{8, 3}))));
  EXPECT_EQ(options.plugins, (std::vector<fs::path>{folder / "vendor", "/opt/npu.yaml"}));
}

TEST_F(DeploymentFile, WhatIsLeftOutHasItsDefault) {
  for (const char* text : {"", "# nothing\n", "---\n", "model:\ndevices: ~\nthreads: null\n"}) {
    const auto [model, options] = load(text);
    EXPECT_FALSE(model) << text;
    EXPECT_TRUE(options.devices.empty()) << text;
    EXPECT_EQ(options.threads, 0) << text;
  }
}

TEST_F(DeploymentFile, SpellingsOfOneFileAgree) {
  const std::string plain = "devices: [opencl, cpu]\nthreads: 2\n";
  std::string utf16 = "\xff\xfe";
  for (const char c : plain) utf16 += {c, '\0'};
  const std::vector<std::string> texts{
      plain,
      utf16,
      "\xef\xbb\xbf" + plain,
      "---\n" + plain + "...\n",
      plain + "---\n",
      plain + "goal: Latency\nprecision: EXACT",
      "devices:\r\n- opencl\r\n- cpu\r\nthreads: 2\r\n",
      "# saved long ago\rdevices: [opencl, cpu]\rthreads: 2\r",
      "devices: opencl, cpu\nthreads: '2'\n",
      R"({"devices": ["opencl", {"name": "cpu"}], "threads": 2})",
      "<<: {devices: [opencl, cpu], threads: 8}\nthreads: 2\n",
  };
  for (const std::string& text : texts) {
    const Options options = load(text).options;
    EXPECT_THAT(names(options), ElementsAre("opencl", "cpu")) << text;
    EXPECT_EQ(options.threads, 2) << text;
  }
}

TEST_F(DeploymentFile, OneValueStandsForAListOfOne) {
  const Options options = load("devices: cpu\nplugins: here\nshapes: {x: [1, 3], s: []}").options;
  EXPECT_THAT(names(options), ElementsAre("cpu"));
  EXPECT_EQ(options.plugins, std::vector{folder / "here"});
  EXPECT_THAT(options.shapes,
              ElementsAre(Pair("s", ElementsAre(Sizes{})), Pair("x", ElementsAre(Sizes{1, 3}))));
}

TEST_F(DeploymentFile, ExpandsAliasesAndMergeKeys) {
  const auto deployment = load(R"(
devices:
  - &gpu {name: opencl, optional: yes}
  - {<<: *gpu, name: "opencl:1"}
shapes: {ids: &gears [[1, 8]], mask: *gears}
)");
  EXPECT_THAT(names(deployment.options), ElementsAre("opencl", "opencl:1"));
  EXPECT_TRUE(deployment.options.devices[1].optional);
  EXPECT_THAT(deployment.options.shapes.at("mask"), ElementsAre(Sizes{1, 8}));
}

TEST_F(DeploymentFile, ReadsSizesAsPeopleWriteThem) {
  const std::vector<std::pair<std::string, uint64_t>> cases{
      {"4096", 4096},          {"4096 B", 4096},        {"2e9", 2'000'000'000},
      {"2GB", 2'000'000'000},  {"2 gb", 2'000'000'000}, {"2 GiB", 2'147'483'648},
      {"2Gi", 2'147'483'648},  {"512M", 536'870'912},   {"1.5 kB", 1500},
      {"0.1 GB", 100'000'000}, {"1 TiB", 1ULL << 40}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(load("memory:\n  gpu: " + text).options.memory.at("gpu"), bytes) << text;
  }
}

TEST_F(DeploymentFile, TheCacheCanBeSwitchedOff) {
  for (const std::string word : {"false", "Off", "no"}) {
    EXPECT_FALSE(load("cache: " + word).options.cache.enabled) << word;
  }
  EXPECT_TRUE(load("cache: true").options.cache.enabled);
  EXPECT_EQ(load("cache: true").options.cache.folder, "");
}

TEST_F(DeploymentFile, SavesEveryKeyAsItWasRead) {
  const std::string text = R"(model: models/net.onnx
devices:
  - name: opencl
    match: "*Intel*"
    optional: true
    options:
      queue: "2"
  - cpu
goal: throughput
precision: half
strategy: first_accepts
threads: 4
queue: 2
memory:
  cpu: 1025
  npu: 500 MB
  opencl: 2 GiB
cache: "./off"
plugins: [vendor, "/opt/npu.yaml", "./~"]
shapes:
  image: [[1, 3], [8, 3]]
  scalar: [[]]
preprocess:
  image:
    type: uint8
    layout: NHWC
    model_layout: NCHW
    resize: cubic
    size: [8, 9]
    antialias: true
    reverse_channels: true
    mean: [123.675, 1e-07]
    scale: [255]
  other: {}
placement:
  "/layer4/*": opencl
  "op:Softmax": cpu
)";
  load(text).save(folder / "saved.yaml");
  EXPECT_EQ(contents("saved.yaml"), text);
  Deployment().save(folder / "saved.yaml");
  EXPECT_EQ(contents("saved.yaml"), "{}\n");
}

TEST_F(DeploymentFile, AnyNameIsSavedAsText) {
  Deployment deployment;
  for (const char* name : {"<<",     "null",       "~",     "No",       "12",     "*a",
                           "&a",     "a: b",       "a #b",  " a ",      "[0]",    "a\nthreads: 3",
                           "\"'\\",  "\t\x1b\r",   "größe", "a\u00a0b", "\u0085", "\u2028",
                           "\ufeff", "\U0001F600", "---"}) {
    deployment.options.placement.push_back({name, "cpu"});
  }
  deployment.options.placement.push_back({std::string(2000, 'a'), "cpu"});
  deployment.options.placement.push_back({std::string(300, '\x01'), "cpu"});
  deployment.save(folder / "saved.yaml");
  const std::vector<Pin> pins = Deployment::load(folder / "saved.yaml").options.placement;
  ASSERT_EQ(pins.size(), deployment.options.placement.size());
  for (size_t i = 0; i < pins.size(); ++i) {
    EXPECT_EQ(pins[i].nodes, deployment.options.placement[i].nodes);
  }
}

TEST_F(DeploymentFile, SavedPathsHoldThroughSymlinks) {
  fs::create_directories(folder / "deep/down");
  fs::create_directory_symlink("deep/down", folder / "link");
  fs::create_symlink(write("blob", ""), folder / "net.onnx");
  Deployment{.model = folder / "net.onnx"}.save(folder / "link/saved.yaml");
  EXPECT_EQ(contents("link/saved.yaml"), "model: \"../../net.onnx\"\n");
}

TEST_F(DeploymentFile, WhatCannotBeReadBackIsNotSaved) {
  const fs::path path = write("saved.yaml", "old");
  const auto save = [&](const Options& options) { Deployment{.options = options}.save(path); };
  EXPECT_THAT([&] { save({.threads = -1}); }, refused("threads: expected"));
  EXPECT_THAT([&] { save({.placement = {{"a\xff", "cpu"}}}); }, refused("expected text in UTF-8"));
  EXPECT_EQ(contents("saved.yaml"), "old");
  EXPECT_THROW(Deployment().save(folder / "absent/saved.yaml"), InputError);
}

TEST_F(DeploymentFile, TildeIsTheHomeFolder) {
  const char* home = std::getenv("HOME");
  if (!home) GTEST_SKIP() << "HOME is not set";
  EXPECT_EQ(load("model: ~/net.onnx").model, fs::path(home) / "net.onnx");
  EXPECT_EQ(load("model: ~net.onnx").model, folder / "~net.onnx");
}

TEST_F(DeploymentFile, MistakesAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"threads: 2\ndevcies: [cpu]", R"(:2: unknown key "devcies". Did you mean "devices"?)"},
      {"accelerator: gpu", R"(:1: unknown key "accelerator". The keys are model, devices)"},
      {"memory: 2 GiB", ":1: memory: expected a map from a device to a size"},
      {"memory:\n  gpu: 1,500 MB", ":2: gpu: expected a size without a comma"},
      {"memory: {gpu: 1.5}", "expected a unit after a fraction"},
      {"memory: {gpu: 50%}", "expected a size, such as 2 GiB"},
      {"memory: {gpu: 2 Gbit}", "expected a size, such as 2 GiB"},
      {"memory: {gpu: GB}", "expected a size, such as 2 GiB"},
      {"memory: {gpu: 0}", "expected a size from 1 byte"},
      {"memory: {gpu: -1G}", "expected a size from 1 byte"},
      {"memory: {gpu: inf}", "expected a size from 1 byte"},
      {"memory: {gpu: 1G, GPU: 2G}", R"(the device "GPU" is given twice)"},
      {"cache: none", ":1: cache: expected true, false or a folder, such as ./none"},
      {"cache: $HOME/cache", ":1: cache: expected a path without variables"},
      {"cache: [a]", ":1: cache: expected a folder, or false"},
      {"```yaml\nthreads: 1\n```", "Remove the Markdown fence"},
      {"devices:\n- {name: npu, match: “*Arc*”}", ":2: “*Arc*” has typographic quotes"},
      {"queue: 0", ":1: queue: expected a whole number from 1"},
      {"devices:\n- name: cpu\n  optinal: true", R"(:3: unknown key "optinal". Did you mean)"},
      {"devices:\n- match: x", R"(:2: the key "name" is missing)"},
      {"devices: [{name: cpu, optional: maybe}]", ":1: optional: expected true or false"},
      {"devices: []", ":1: devices: the list is empty"},
      {"devices: cpu,,opencl", ":1: devices: expected names with one comma between them"},
      {"devices: [{name: 'a,b'}]", ":1: name: expected one device's name"},
      {R"(model: "a.onnx\0.txt")", ":1: model: expected a path without a NUL"},
      {"devices: [[cpu]]", ":1: devices: expected a device's name, got a list"},
      {"threads: 1\nthreads: 2", R"(:2: the key "threads" is given twice)"},
      {"placement:\n  a: cpu\n  a: opencl", R"(:3: the key "a" is given twice)"},
      {"placement:\n- a: cpu\n- a: opencl", R"(:3: placement: "a" is put on cpu and on opencl)"},
      {"placement:\n  a:\n\n  b: cpu", ":2: a: expected a device's name, got nothing"},
      {"placement: cpu", ":1: placement: expected a map"},
      {"threads: -1", R"(:1: threads: expected a whole number from 1, or 0 for the default)"},
      {"threads: 1.5", R"(got "1.5")"},
      {"threads: 99999999999", R"(got "99999999999")"},
      {"goal: fast", R"(:1: goal: expected "latency" or "throughput", got "fast")"},
      {"shapes:\n  x: [1, -3]", ":2: x: expected a size"},
      {"shapes:\n  x: [[1], 2]", ":2: x: expected a shape"},
      {"model: [a, b]", ":1: model: expected a path, got a list"},
      {"- cpu", ":1: expected a map with keys among model"},
      {"threads: 1\n---\nthreads: 2", ":2: expected one YAML document"},
      {R"({"threads": 1},)", ":1: expected one YAML document"},
      {"threads: 1\ndevices: [cpu", "not valid YAML"},
      {"placement:\n  *Conv: cpu", "Put a glob that starts with * in quotes."},
      {"placement:\n\ta: cpu", "Indent with spaces, not tabs."},
      {"devices: \"cpu\nthreads: 2\n", "Is a quote left open?"},
  };
  for (const auto& mistake : cases) {
    const auto attempt = [&] { load(mistake.first); };
    EXPECT_THAT(attempt, refused(mistake.second)) << mistake.first;
    EXPECT_THAT(attempt, refused("deploy.yaml:")) << mistake.first;
  }
}

TEST_F(DeploymentFile, RefusesWhatWouldExhaustMemory) {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 64; ++i) {
    const std::string name = "a" + std::to_string(i), last = "*a" + std::to_string(i - 1);
    for (const auto& part : {name, ": &" + name, " [" + last, ", " + last}) bomb += part;
    bomb += "]\n";
  }
  EXPECT_THAT([&] { load(bomb); }, refused("too large, once its aliases are expanded"));
  EXPECT_THAT([&] { load("devices: &a [*a]"); }, refused("a value that contains it"));
  EXPECT_THAT([&] { load("devices: " + std::string(5000, '[')); }, refused("nested too deeply"));
  EXPECT_THAT([&] { load(std::string(17 << 20, '#')); }, refused("at most 16 MiB"));
}

TEST_F(DeploymentFile, SaysWhyItCannotBeRead) {
  EXPECT_THAT([&] { Deployment::load(folder / "absent.yaml"); }, refused("No such file"));
  EXPECT_THAT([&] { Deployment::load(folder); }, refused("Is a directory"));
}

TEST(SetOption, ReplacesTheWholeValue) {
  Options options{.devices = {"opencl", "cpu"}, .threads = 4};
  set_option(options, "devices", R"(["cpu"])");
  set_option(options, "threads", "null");
  set_option(options, "plugins", "here");
  EXPECT_THAT(names(options), ElementsAre("cpu"));
  EXPECT_EQ(options.threads, 0);
  EXPECT_EQ(options.plugins, std::vector{fs::current_path() / "here"});
}

TEST(SetOption, AMistakeChangesNothing) {
  Options options{.devices = {"opencl"}};
  EXPECT_THAT([&] { set_option(options, "devices", "[cpu, []]"); }, refused("devices: expected"));
  EXPECT_THAT([&] { set_option(options, "devices", "[cpu"); }, refused("devices: not valid YAML"));
  EXPECT_THAT([&] { set_option(options, "device", "cpu"); }, refused("Did you mean \"devices\"?"));
  EXPECT_THAT(names(options), ElementsAre("opencl"));
}

class ManifestFile : public ScratchFolder {
 protected:
  Manifest load(const std::string& text) { return Manifest::load(write("npu.yaml", text)); }
};

TEST_F(ManifestFile, ReadsEveryKey) {
  const Manifest manifest = load(
      "name: NPU\nlibrary: libnpu.so\nhost: true\noptions: {cores: 4}\n"
      "operators: {acme.Top: [same, int64]}");
  EXPECT_EQ(manifest.name, "npu");
  EXPECT_EQ(manifest.library, folder / "libnpu.so");
  EXPECT_TRUE(manifest.host);
  EXPECT_THAT(manifest.options, ElementsAre(Pair("cores", "4")));
  EXPECT_THAT(manifest.operators,
              ElementsAre(Pair("acme.Top", ElementsAre(DataType::undefined, DataType::int64))));
}

TEST_F(ManifestFile, MistakesAreNamed) {
  EXPECT_THAT([&] { load("name: npu"); }, refused("the key \"library\" is missing"));
  EXPECT_THAT([&] { load("name: npu:1\nlibrary: a"); }, refused("a name without ':'"));
  EXPECT_THAT([&] { load("name: npu\nlibary: a"); }, refused("npu.yaml:2: unknown key"));
}

}  // namespace
}  // namespace yoke
