// The sections of a compiled file.
#include "formats/compiled_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <yoke/log.hpp>

#include "formats/onnx_encoder.hpp"
#include "formats/options.hpp"

namespace yoke {
namespace {

constexpr const char* kGraph = "graph";
constexpr const char* kWeights = "weights";
constexpr const char* kOptions = "options";
constexpr const char* kEntries = "entries/";

// Leaves out what belongs to one machine, or is in the graph already.
Options portable(Options options) {
  options.plugins.clear();
  options.cache = {};
  options.preprocess.clear();
  return options;
}

}  // namespace

CompiledFile::CompiledFile(const std::shared_ptr<const Source>& file)
    : sections_(read_archive(file)), may_hold_code_(file->path().extension() == ".yoke") {}

std::shared_ptr<CompiledFile> CompiledFile::of_options(std::shared_ptr<const Source> options) {
  std::shared_ptr<CompiledFile> file(new CompiledFile);
  file->sections_[kOptions] = std::move(options);
  return file;
}

const std::shared_ptr<const Source>& CompiledFile::section(std::string_view name) const {
  const auto found = sections_.find(name);
  if (found == sections_.end())
    throw ModelError(fmt::format("the compiled file has no section \"{}\"", name));
  return found->second;
}

ModelFiles CompiledFile::model_files() const {
  return {section(kGraph), {{kWeights, section(kWeights)}}};
}

Options CompiledFile::complete(const Options& given) const {
  const Source& source = *section(kOptions);
  std::string yaml(source.size(), '\0');
  source.read(0, yaml.size(), yaml.data());
  Options stored = portable(options_from_yaml(yaml, source.path()));
  for (DeviceChoice& device : stored.devices) {
    if (!may_hold_code_) device.options.clear();  // they can name a library
  }
  if (!given.devices.empty()) {
    // What names a device that is no longer allowed would be an error.
    const auto is_allowed = [&](const DeviceChoice& device) {
      return std::ranges::count(given.devices, device.name, &DeviceChoice::name) > 0;
    };
    if (stored.devices.empty() || !std::ranges::all_of(stored.devices, is_allowed)) {
      stored.placement.clear();
      stored.memory.clear();
    }
  }
  return with_defaults_of(stored, given);
}

Blob CompiledFile::entry(const std::string& name, const Memo* memo) const {
  if (recorded_) {
    const std::lock_guard lock(mutex_);
    return recorded_->contains(name) ? recorded_->at(name) : Blob();
  }
  const auto found = sections_.find(kEntries + name);
  if (found == sections_.end()) return {};
  const Source& source = *found->second;
  const auto read = std::bind_front(&Source::read, &source);
  try {
    const Blob mapped =
        source.size() < kWorthMapping ? Blob() : source.map(0, source.size(), Access::whole, memo);
    return mapped.data ? mapped : copy_of(*source.origin(), source.size(), read);
  } catch (const ModelError& error) {
    log(LogLevel::warning, fmt::format("{}: {}", source.path().string(), error.what()));
    return {};
  }
}

bool CompiledFile::record(const std::string& name, const Blob& blob) {
  if (!recorded_) return false;
  const std::lock_guard lock(mutex_);
  (*recorded_)[name] = blob;
  return true;
}

CompiledFile::Entries CompiledFile::recorded() const {
  const std::lock_guard lock(mutex_);
  return recorded_.value();
}

ModelFiles open_model_files(std::shared_ptr<const Source> file) {
  if (!is_archive(*file)) return {std::move(file)};
  auto compiled = std::make_shared<CompiledFile>(file);
  ModelFiles files = compiled->model_files();
  files.compiled = std::move(compiled);
  return files;
}

Options options_for(const Model::State& model, const Options& given) {
  return model.files.compiled ? model.files.compiled->complete(given) : given;
}

void write_model(ArchiveWriter& file, Model::State model, const Options& options) {
  // An exporter's notes are often most of a graph, and only slow its reading.
  OnnxGraph& graph = model.proto.graph;
  graph.value_info.clear();
  for (OnnxNode& node : graph.nodes) {
    node.kept.clear();
    node.name = std::string(node.shown_name());  // pins must find it, wherever it is written
  }
  const EncodedModel encoded = encode_onnx(model, kWeights);
  file.add(kGraph, encoded.message, Access::whole);
  file.add(kWeights, encoded.data, Access::sparse);
  file.add(kOptions, Encoded().raw(to_yaml(portable(options))), Access::whole);
}

void write_entries(ArchiveWriter& file, const CompiledFile::Entries& entries) {
  for (const auto& entry : entries) {
    const std::string_view bytes = entry.second.text();
    file.add(kEntries + entry.first,
             Encoded().later(bytes.size(), [bytes](const Sink& sink) { sink(bytes); }),
             Access::whole);
  }
}

}  // namespace yoke
