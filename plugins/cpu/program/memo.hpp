// The tasks of a plan's last binding, which serve again where the sizes that they follow from are
// the same. From one token of a decoder to the next, that is all but attention and its caches.
#pragma once

#include <atomic>

#include "plan.hpp"

namespace yoke::cpu {

class Memo {
 public:
  // A binding takes the memo for as long as it lasts, and one that finds none starts another. So
  // none waits, not even in a forked child.
  class Shelf {
   public:
    ~Shelf() { put(nullptr); }

    std::unique_ptr<Memo> take(const Plan& plan);
    void put(std::unique_ptr<Memo> memo) { memo.reset(memo_.exchange(memo.release())); }

   private:
    std::atomic<Memo*> memo_ = nullptr;
  };

  explicit Memo(const Plan& plan) : plan_(plan), entries_(plan.steps.size()) {}

  // Has the effects of the step's own `bind`. Instances share the task.
  std::shared_ptr<const Task> bind(int step, Binding at);

 private:
  struct Entry {
    Trail trail;
    std::shared_ptr<const Task> task;  // null unless the trail is complete
  };

  const Plan& plan_;
  std::vector<Entry> entries_;  // by step
};

}  // namespace yoke::cpu
