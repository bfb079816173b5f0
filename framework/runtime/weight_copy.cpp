// Lays a graph's weights end to end in one table, which is read once their files fail.
#include "runtime/weight_copy.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <yoke/error.hpp>

#include "devices/probing.hpp"
#include "devices/threads.hpp"
#include "storage/digest.hpp"

namespace yoke {
namespace {

using Weight = std::shared_ptr<const Constant>;

class Weights {
 public:
  void add(const Graph& graph) {
    for (const Value& value : graph.values) {
      const Weight& weight = value.constant;
      if (!weight || weight->held() != nullptr || weight->bytes() == 0) continue;
      if (!indices_.try_emplace(weight->id(), weights_.size()).second) continue;
      weights_.push_back(weight);
      starts_.push_back(bytes() + weight->bytes());
    }
    for (const Node& node : graph.nodes) {
      for (const auto& entry : node.bodies) add(*entry.second);
    }
  }

  size_t bytes() const { return starts_.back(); }

  void back_up(const Cache* cache) {
    std::vector<Digest> prints(weights_.size());
    std::ranges::transform(weights_, prints.begin(), &Constant::fingerprint);
    const Constant all(bytes(), std::bind_front(&Weights::read, this),
                       digest_of(bytes_of<Digest>(prints)));
    const Blob copy = Cache::map(all, cache);
    for (size_t i = 0; i < weights_.size(); ++i)
      weights_[i] = backed(weights_[i], copy, starts_[i]);
  }

  void put_into(Graph& graph) const {
    for (Value& value : graph.values) {
      const auto found = value.constant ? indices_.find(value.constant->id()) : indices_.end();
      if (found != indices_.end()) value.constant = weights_[found->second];
    }
    for (Node& node : graph.nodes) change_bodies(node, [this](Graph& body) { put_into(body); });
  }

 private:
  // The file comes first, since what is read through the copy's mapping stays resident.
  static Weight backed(const Weight& weight, const Blob& copy, size_t start) {
    const auto read = [weight, copy, start](size_t offset, size_t length, void* into) {
      try {
        weight->read(offset, length, into);
      } catch (const ModelError&) {
        std::memcpy(into, copy.text().data() + start + offset, length);
      }
    };
    return std::make_shared<const Constant>(weight->bytes(), read, weight->origin());
  }

  void read(size_t offset, size_t length, void* into) const {
    size_t i = std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
    for (size_t done = 0; done < length; ++i) {
      const size_t count = std::min(length - done, starts_[i + 1] - offset - done);
      weights_[i]->read(offset + done - starts_[i], count, static_cast<char*>(into) + done);
      done += count;
    }
  }

  std::vector<Weight> weights_;
  std::vector<size_t> starts_{0};                 // of each in the copy, and their end
  std::unordered_map<uint64_t, size_t> indices_;  // by the original's id
};

}  // namespace

void back_up_weights(Graph& graph, const Services& services) {
  Weights weights;
  weights.add(graph);
  if (weights.bytes() == 0 || !Probing::is_worth_caching(weights.bytes())) return;
  with_threads(services.threads, [&] { weights.back_up(services.cache.get()); });
  weights.put_into(graph);
}

}  // namespace yoke
