// A program's constants. Each is borrowed from another program, mapped from the host's cache, or
// else filled in parallel.
#pragma once

#include <functional>
#include <string_view>
#include <yoke_sdk/plugin.hpp>

namespace yoke::cpu {

class Weights {
 public:
  // Writes one piece of a weight that starts at `to`. `staging` is the thread's to use.
  using Fill = std::function<void(int64_t piece, std::byte* to, std::vector<float>& staging)>;

  // All that a weight's bytes follow from, given the instruction set. One without a constant is
  // neither shared nor cached.
  struct Recipe {
    const sdk::Value* constant;
    std::vector<int64_t> form;  // empty for the constant as it is
  };

  // Each returns the weight's number.
  size_t add(size_t bytes, int64_t pieces, Fill fill, Recipe recipe);
  // A constant of which a run reads little.
  size_t add_table(const sdk::Value& constant);

  // Without a host, nothing is shared or cached.
  void load(const yoke_host* host, std::string_view isa);

  // Never written, though it is among a run's buffers.
  void* at(size_t number) const { return const_cast<std::byte*>(places_[number].get()); }
  // What a run may read whole: nothing of a table.
  size_t bytes(size_t number) const { return bytes_[number]; }

 private:
  using Place = std::shared_ptr<const std::byte>;
  struct Pending {
    size_t number, bytes;
    int64_t pieces;
    Fill fill;
    Recipe recipe;
    std::string key;
  };
  using Batch = std::vector<Pending*>;

  void load_shared(Batch batch, const yoke_host& host, std::string_view isa);
  Batch borrow(const Batch& batch, const yoke_host& host);
  void place(const Batch& batch, const Place& block);
  static Place fill(const Batch& batch);

  std::vector<Pending> pending_;
  std::vector<std::pair<size_t, const sdk::Value*>> tables_;
  std::vector<Place> places_;
  std::vector<size_t> bytes_;
};

}  // namespace yoke::cpu
