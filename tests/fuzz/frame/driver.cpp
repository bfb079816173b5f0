// Stands in for libFuzzer in builds without it: runs a target on its seeds, and then on changes of
// them that depend on nothing but their number. It knows nothing of coverage.
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "harness.hpp"

#pragma weak LLVMFuzzerCustomMutator

namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<uint8_t>;

constexpr unsigned kMostSeconds = 60;
constexpr size_t kMostGrowth = 1024;

std::mt19937_64 generator;
std::vector<Bytes> seeds;

size_t below(size_t bound) { return generator() % bound; }

// A few bytes of some seed, or a value at which sizes and counts go wrong.
std::string_view piece() {
  using namespace std::string_view_literals;
  constexpr std::array kEdges{"\0"sv,
                              "\xff\xff\xff\x7f"sv,
                              "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"sv,
                              "\x80\x80\x80\x80\x80\x80\x80\x80\x40"sv,
                              "-1"sv,
                              "0"sv,
                              "2147483648"sv,
                              "9223372036854775807"sv};
  if (below(3) == 0) return kEdges[below(kEdges.size())];
  const Bytes& seed = seeds[below(seeds.size())];
  return yoke::fuzz::text_of(seed.data(), seed.size())
      .substr(below(seed.size() + 1), 1 + below(size_t{2} << below(6)));
}

Bytes mutant() {
  Bytes input = seeds[below(seeds.size())];
  size_t size = input.size();
  input.resize(size + kMostGrowth);
  for (size_t changes = 1 + below(3); changes > 0; --changes) {
    size = &LLVMFuzzerCustomMutator != nullptr
               ? LLVMFuzzerCustomMutator(input.data(), size, input.size(), generator())
               : LLVMFuzzerMutate(input.data(), size, input.size());
  }
  return {input.data(), input.data() + size};  // no spare room, so a sanitizer sees an overrun
}

// The input is on the disk while it runs, however the process then ends.
void run(const Bytes& input, const fs::path& finding) {
  remove(finding);
  std::ofstream(finding, std::ios::binary) << yoke::fuzz::text_of(input.data(), input.size());
  alarm(kMostSeconds);
  LLVMFuzzerTestOneInput(input.data(), input.size());
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size) {
  std::string bytes(yoke::fuzz::text_of(data, size));
  const size_t at = below(size + 1);
  const std::string_view other = piece();
  switch (size == at ? 0 : below(6)) {
    case 0:
      bytes.insert(at, other);
      break;
    case 1:
      bytes.replace(at, other.size(), other);
      break;
    case 2:
      bytes.erase(at, below(8) == 0 ? size : 1 + below(8));
      break;
    case 3:
      bytes[at] ^= 1 << below(8);
      break;
    case 4:
      bytes[at] += below(2) == 0 ? 1 : -1;
      break;
    default:
      bytes[at] = generator();
  }
  return bytes.copy(reinterpret_cast<char*>(data), max_size);
}

int main(int count, char** arguments) {
  if (count != 4) {
    fmt::print(stderr, "usage: {} <folder of seeds> <changes> <file for a finding>\n",
               arguments[0]);
    return 2;
  }
#ifndef __SANITIZE_ADDRESS__  // which reserves terabytes
  constexpr rlimit kMemory{rlim_t{4} << 30, rlim_t{4} << 30};
  setrlimit(RLIMIT_DATA, &kMemory);
#endif
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(arguments[1]), {})) {
    std::ifstream file(path, std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  yoke::fuzz::require(!seeds.empty(), "there are seeds");

  const fs::path finding = arguments[3];
  for (const Bytes& seed : seeds) run(seed, finding);
  for (size_t number = 0, changes = std::stoul(arguments[2]); number < changes; ++number) {
    generator.seed(number);
    run(mutant(), finding);
  }
  remove(finding);
}
