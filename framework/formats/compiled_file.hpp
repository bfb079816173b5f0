// What `yoke compile` writes: a model, its options, and the cache entries of its programs.
#pragma once

#include <mutex>
#include <yoke/options.hpp>

#include "formats/archive.hpp"
#include "formats/onnx.hpp"

namespace yoke {

// Thread-safe.
class CompiledFile {
 public:
  using Entries = std::map<std::string, Blob>;

  // Throws ModelError.
  explicit CompiledFile(const std::shared_ptr<const Source>& file);
  // One that has only its options, which are trusted.
  static std::shared_ptr<CompiledFile> of_options(std::shared_ptr<const Source> options);

  // The graph and the weights, as if they were an ONNX file and its data.
  ModelFiles model_files() const;
  // `given`, with the file's options in the place of those that are defaults.
  Options complete(const Options& given) const;
  // A model must never load code, so a file that is named like one may not either.
  bool may_hold_code() const { return may_hold_code_; }

  // Null if the file lacks it, or it is damaged.
  Blob entry(const std::string& name, const Memo* memo) const;

  // While a file is being written, it collects the entries that a session uses.
  void start_recording() { recorded_.emplace(); }
  // Returns whether it is recording.
  bool record(const std::string& name, const Blob& blob);
  Entries recorded() const;

 private:
  CompiledFile() = default;
  const std::shared_ptr<const Source>& section(std::string_view name) const;

  Sections sections_;
  bool may_hold_code_ = true;
  mutable std::mutex mutex_;
  std::optional<Entries> recorded_;
};

// Those of an ONNX file or of a compiled one.
ModelFiles open_model_files(std::shared_ptr<const Source> file);

// The options with which a model is to be compiled, given the caller's.
Options options_for(const Model::State& model, const Options& given);

void write_model(ArchiveWriter& file, Model::State model, const Options& options);
void write_entries(ArchiveWriter& file, const CompiledFile::Entries& entries);

}  // namespace yoke
