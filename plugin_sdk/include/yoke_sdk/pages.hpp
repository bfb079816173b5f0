// Chooses the size of the pages of host memory that is allocated at start-up and then kept.
#pragma once

#include <cstddef>
#include <fstream>

namespace yoke::sdk {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Whether this is a virtual machine that hands its free huge pages back to its host.
inline bool gives_back_huge_pages() {
  static const bool gives_back = [] {
    constexpr int kHugePageOrder = 9;
    int order = -1;  // of the smallest blocks that go back; out of range if none do
    std::ifstream("/sys/module/page_reporting/parameters/page_reporting_order") >> order;
    return order >= 0 && order <= kHugePageOrder;
  }();
  return gives_back;
}

// A huge page is mapped ten times faster than as many small ones, but may be ten times slower if it
// has to come back from a host. Only for a very large block is one such wait a small loss.
inline bool suits_huge_pages(size_t bytes) {
  constexpr size_t kWorthTheRisk = 128 * kHugePage;
  return bytes >= kWorthTheRisk || (bytes >= kHugePage / 2 && !gives_back_huge_pages());
}

}  // namespace yoke::sdk
