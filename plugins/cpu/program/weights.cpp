// Finds or makes the blocks of memory that hold a program's weights.
#include "weights.hpp"

#include <pthread.h>
#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <yoke_sdk/arena.hpp>

#include "pages.hpp"

namespace yoke::cpu {
namespace {

constexpr size_t kWorthThreads = 512 << 10;
// Less is packed as quickly as it is found.
constexpr size_t kWorthKeeping = 1 << 20;
constexpr size_t kWorthLending = 16 << 10;
constexpr size_t kUsualStaging = 128 << 10;  // floats

// Weights that lie end to end, as in one entry of the cache.
struct Block {
  std::string key;
  sdk::Blob blob;
  bool is_cached;

  // Whether a new program may use it, which also sees to it that this host's cache has it. A mapped
  // file may have been damaged since it was last checked.
  bool is_fit_for(const yoke_host& host) const {
    const sdk::Blob cached = sdk::cache_get(host, key);
    if (!cached.data && !is_cached) sdk::cache_put(host, key, blob);
    return !is_cached || cached.data == blob.data;
  }
};

struct Loan {
  std::weak_ptr<const Block> block;
  size_t offset;
};
using Loans = std::unordered_map<std::string, Loan>;  // by the weight's key

std::mutex loans_mutex;
// As the library loads, since a fork that is under way ignores handlers that come later.
[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { loans_mutex.lock(); }, [] { loans_mutex.unlock(); }, [] { loans_mutex.unlock(); });

// The weights of all the process's programs.
std::pair<std::unique_lock<std::mutex>, Loans&> lock_loans() {
  static auto* const loans = new Loans;
  return {std::unique_lock(loans_mutex), *loans};
}

std::string key_of(const Weights::Recipe& recipe) {
  const auto fingerprint = recipe.constant->fingerprint();
  std::vector<int64_t> words(fingerprint.begin(), fingerprint.end());
  words.push_back(std::ssize(recipe.form));
  words.insert(words.end(), recipe.form.begin(), recipe.form.end());
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

template <class Batch>
size_t bytes_of(const Batch& batch) {
  size_t bytes = 0;
  for (const auto* weight : batch) bytes += sdk::aligned(weight->bytes);
  return bytes;
}

}  // namespace

size_t Weights::add(size_t bytes, int64_t pieces, Fill fill, Recipe recipe) {
  pending_.push_back({places_.size(), bytes, pieces, std::move(fill), std::move(recipe)});
  places_.emplace_back();
  bytes_.push_back(bytes);
  return pending_.back().number;
}

size_t Weights::add_table(const sdk::Value& constant) {
  tables_.emplace_back(places_.size(), &constant);
  places_.emplace_back();
  bytes_.push_back(0);
  return tables_.back().first;
}

void Weights::load(const yoke_host* host, std::string_view isa) {
  tbb::task_group tables;
  for (const auto& table : tables_) {
    tables.run([this, table] {
      places_[table.first] = std::static_pointer_cast<const std::byte>(table.second->map().data);
    });
  }
  // This is no task of the group, whose failure would end its loops early and in silence. A block
  // that was only partly filled would then be cached.
  Batch own, shared;
  for (Pending& weight : pending_) (weight.recipe.constant ? shared : own).push_back(&weight);
  if (host != nullptr && bytes_of(shared) >= kWorthKeeping) {
    load_shared(shared, *host, isa);
  } else {
    own.insert(own.end(), shared.begin(), shared.end());
  }
  place(own, fill(own));
  tables.wait();
  pending_.clear();
  pending_.shrink_to_fit();
}

void Weights::load_shared(Batch batch, const yoke_host& host, std::string_view isa) {
  for (Pending* weight : batch) weight->key = key_of(weight->recipe).append(isa);
  batch = borrow(batch, host);
  const size_t bytes = bytes_of(batch);
  if (bytes < kWorthKeeping) return place(batch, fill(batch));

  const auto block = std::make_shared<Block>();
  for (const Pending* weight : batch) block->key += weight->key;
  block->blob = sdk::cache_get(host, block->key);
  block->is_cached = block->blob.bytes == bytes;
  if (!block->is_cached) {
    block->blob = {fill(batch), bytes};
    sdk::cache_put(host, block->key, block->blob);
  }
  const auto* data = static_cast<const std::byte*>(block->blob.data.get());
  place(batch, {block, data});

  const auto [lock, loans] = lock_loans();
  std::erase_if(loans, [](const auto& entry) { return entry.second.block.expired(); });
  for (const Pending* weight : batch) {
    if (weight->bytes < kWorthLending) continue;
    loans[weight->key] = {block, static_cast<size_t>(places_[weight->number].get() - data)};
  }
}

// Returns the weights that no other program can lend.
Weights::Batch Weights::borrow(const Batch& batch, const yoke_host& host) {
  std::map<std::shared_ptr<const Block>, std::pair<Batch, std::vector<size_t>>> offers;
  {
    const auto [lock, loans] = lock_loans();
    for (Pending* weight : batch) {
      const auto loan = loans.find(weight->key);
      const auto block = loan != loans.end() ? loan->second.block.lock() : nullptr;
      if (!block) continue;
      offers[block].first.push_back(weight);
      offers[block].second.push_back(loan->second.offset);
    }
  }
  for (const auto& [block, offer] : offers) {
    const auto& [weights, offsets] = offer;
    // A loan keeps the whole block, so a chance likeness to another model is not worth it.
    if (bytes_of(weights) < kWorthKeeping / 2 || !block->is_fit_for(host)) continue;
    const auto* data = static_cast<const std::byte*>(block->blob.data.get());
    for (size_t i = 0; i < weights.size(); ++i)
      places_[weights[i]->number] = {block, data + offsets[i]};
  }
  Batch rest = batch;
  std::erase_if(rest, [&](const Pending* weight) { return places_[weight->number] != nullptr; });
  return rest;
}

void Weights::place(const Batch& batch, const Place& block) {
  const std::byte* next = block.get();
  for (const Pending* weight : batch) {
    places_[weight->number] = {block, next};
    next += sdk::aligned(weight->bytes);
  }
}

Weights::Place Weights::fill(const Batch& batch) {
  const size_t bytes = bytes_of(batch);
  Pages pages(bytes);
  std::vector<int64_t> first_pieces{0};
  std::vector<size_t> offsets{0};
  for (const Pending* weight : batch) {
    first_pieces.push_back(first_pieces.back() + weight->pieces);
    offsets.push_back(offsets.back() + sdk::aligned(weight->bytes));
  }
  const auto fill_pieces = [&](int64_t begin, int64_t end, std::vector<float>& staging) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const size_t i = std::ranges::upper_bound(first_pieces, piece) - first_pieces.begin() - 1;
      pages.prepare(offsets[i], batch[i]->bytes);
      batch[i]->fill(piece - first_pieces[i], pages.data().get() + offsets[i], staging);
    }
  };
  if (bytes < kWorthThreads) {
    std::vector<float> staging;
    fill_pieces(0, first_pieces.back(), staging);
  } else {
    // Room that is never used costs nothing, and each move to more would touch new pages.
    tbb::enumerable_thread_specific<std::vector<float>> staging([] {
      std::vector<float> room;
      room.reserve(kUsualStaging);
      return room;
    });
    tbb::parallel_for(tbb::blocked_range<int64_t>(0, first_pieces.back()), [&](const auto& part) {
      fill_pieces(part.begin(), part.end(), staging.local());
    });
  }
  pages.finish();
  return pages.data();
}

}  // namespace yoke::cpu
