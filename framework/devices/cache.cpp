// Looks for an entry in a compiled file, among the writes that wait, and in the folder.
#include "devices/cache.hpp"

#include <fmt/core.h>

#include <yoke/error.hpp>

#include "devices/backlog.hpp"
#include "devices/cache_folder.hpp"
#include "formats/compiled_file.hpp"

namespace yoke {
namespace {

Digest key_of(std::string_view kind, std::string_view key) {
  return combine("yoke " YOKE_VERSION, digest_of(kind), digest_of(key));
}

// Throws ConfigError.
template <class Work>
CacheContents with_folder(const CacheChoice& choice, Work work) {
  const CacheFolder folder(CacheFolder::path_for(choice));
  if (folder.path().empty()) {
    throw ConfigError(choice.enabled ? "there is no cache, since HOME is not set. Name a folder."
                                     : "there is no cache, since the option `cache` is false");
  }
  try {
    CacheContents contents{folder.path(), folder.limit(), folder.entries()};
    for (const CacheEntry& entry : contents.entries) work(entry);
    return contents;
  } catch (const std::system_error& error) {
    throw ConfigError(
        fmt::format("the cache {}: {}", folder.path().string(), error.code().message()));
  }
}

}  // namespace

struct Cache::State {
  std::shared_ptr<CompiledFile> compiled;
  std::optional<CacheFolder> folder;
  std::atomic<int> unwritten = 0;
  Backlog backlog;  // last, since its work uses the others

  // Caches of one folder see each other's writes.
  Digest place_of(const Digest& key) const { return combine(folder->path().native(), key); }

  Blob load(std::string_view kind, const Digest& key, Access access) const {
    if (!folder) return {};
    const Blob waiting = Backlog::find(place_of(key));
    return waiting.data ? waiting : folder->load(kind, key, access);
  }

  // Null if the folder cannot take it.
  Blob map_through_folder(const Digest& key, size_t bytes, const ReadBytes& read) {
    static constexpr const char* kKind = "table";
    if (Blob found = load(kKind, key, Access::sparse); found.bytes == bytes) return found;
    try {
      const auto made = folder->draft(bytes, read);
      store_later(key, made.second,
                  [this, key, draft = made.first] { folder->store(kKind, key, *draft); });
      return made.second;
    } catch (const std::system_error& error) {
      note_failure(error);
      return {};
    }
  }

  void store_later(const Digest& key, const Blob& blob, std::function<void()> store) {
    ++unwritten;
    backlog.add(place_of(key), blob, [this, store = std::move(store)] {
      const bool is_last = --unwritten == 0;
      try {
        store();
      } catch (const std::system_error& error) {
        note_failure(error);
      }
      if (is_last) folder->trim();
    });
  }
};

std::shared_ptr<Cache> Cache::open(const CacheChoice& choice,
                                   std::shared_ptr<CompiledFile> compiled) {
  const std::filesystem::path folder = CacheFolder::path_for(choice);
  if (folder.empty() && !compiled) return nullptr;
  return std::make_shared<Cache>(folder, std::move(compiled));
}

Cache::Cache(const std::filesystem::path& folder, std::shared_ptr<CompiledFile> compiled)
    : state_(std::make_unique<State>()) {
  state_->compiled = std::move(compiled);
  if (!folder.empty()) state_->folder.emplace(folder);
}

Cache::~Cache() = default;

const Memo* Cache::memo() const { return state_->folder ? &state_->folder->index() : nullptr; }

Blob Cache::get(std::string_view kind, std::string_view key, Holds holds) const {
  const Digest digest = key_of(kind, key);
  CompiledFile* const compiled = state_->compiled.get();
  if (compiled != nullptr && (holds == Holds::data || compiled->may_hold_code())) {
    if (Blob stored = compiled->entry(entry_name(kind, digest), memo()); stored.data) return stored;
  }
  Blob found = state_->load(kind, digest, Access::whole);
  if (compiled != nullptr && found.data) compiled->record(entry_name(kind, digest), found);
  // What waits to be written lies wherever its maker put it.
  if (reinterpret_cast<uintptr_t>(found.data.get()) % kBlobAlignment == 0) return found;
  return copy_of(digest_of(found.text()), found.bytes, reader_of(found.text()));
}

void Cache::put(std::string_view kind, std::string_view key, const Blob& blob) const {
  const Digest digest = key_of(kind, key);
  if (state_->compiled && state_->compiled->record(entry_name(kind, digest), blob)) return;
  if (!state_->folder) return;
  state_->store_later(digest, blob,
                      [&folder = *state_->folder, kind = std::string(kind), digest, blob] {
                        folder.store(kind, digest, blob);
                      });
}

void Cache::start_writing() const {
  if (state_->backlog.is_waiting()) state_->backlog.start();
}

Blob Cache::map(const Constant& constant, const Cache* cache) {
  const size_t bytes = constant.bytes();
  const Memo* const memo = cache != nullptr ? cache->memo() : nullptr;
  if (auto in_place = constant.mapped(memo)) return {std::move(in_place), bytes};
  const auto read = [&](size_t offset, size_t length, void* into) {
    constant.read(offset, length, into);
  };
  const Digest key = combine("table", constant.fingerprint());
  if (memo != nullptr && bytes >= kWorthMapping) {
    if (Blob mapped = cache->state_->map_through_folder(key, bytes, read); mapped.data)
      return mapped;
  }
  return sparse_copy_of(key, bytes, read);
}

CacheContents list_cache(const CacheChoice& cache) {
  return with_folder(cache, [](const CacheEntry&) {});
}

CacheContents clear_cache(const CacheChoice& cache) {
  return with_folder(cache, [](const CacheEntry& entry) { remove(entry.path); });
}

}  // namespace yoke
