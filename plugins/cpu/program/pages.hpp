// Memory for weights, whose pages are mapped just before they are written.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

namespace yoke::cpu {

// Zeros, aligned for any vector, and in huge pages where those are quick to get.
class Pages {
 public:
  explicit Pages(size_t bytes);

  const std::shared_ptr<std::byte>& data() const { return data_; }
  // Maps the pages of a part, which is far quicker than a fault for each, and leaves them in the
  // processor's cache. Threads that ask for the same part share the work.
  void prepare(size_t offset, size_t bytes);
  // Lets the kernel merge small pages, in the background.
  void finish() const;

 private:
  void advise(int advice) const;

  bool is_huge_;
  size_t stretch_;                          // the bytes that are mapped in one go
  std::vector<std::atomic<bool>> claimed_;  // for each stretch
  std::shared_ptr<std::byte> data_;
  std::atomic<bool> is_slow_ = false;
};

}  // namespace yoke::cpu
