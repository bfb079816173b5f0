// Each loan is a mapping between two pages that cannot be touched. Its addresses stay reserved long
// after it has ended, so that the handler of a fault can tell whose they were.
#include "conformance/loan.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "devices/child.hpp"

namespace yoke::conformance {
namespace {

struct Slot {
  std::span<std::byte> mapping;  // with both fences
  const char* what = nullptr;
  const char* until = nullptr;
  bool is_lent = false;
};

const size_t kPage = sysconf(_SC_PAGESIZE);
constexpr size_t kNoSlot = SIZE_MAX;

std::mutex mutex;
std::array<Slot, 2048> slots;
size_t last_slot = 0;

// Calls a function of the constant that a lent one's `source` is a copy of.
template <auto kFunction, class... Arguments>
yoke_status pass_on(const void* source, Arguments... arguments) {
  const auto& real = *static_cast<const yoke_constant*>(source);
  return (real.*kFunction)(real.source, arguments...);
}

void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  const auto* address = static_cast<const std::byte*>(info->si_addr);
  for (const Slot& slot : slots) {
    if (address < slot.mapping.data() || address >= slot.mapping.data() + slot.mapping.size())
      continue;
    char message[400] = "cause";
    char* end = message + sizeof "cause";
    end = stpcpy(stpcpy(end, slot.is_lent ? "it reached past the end of " : "it used "), slot.what);
    if (!slot.is_lent) end = stpcpy(stpcpy(end, " after "), slot.until);
    tell_parent(message, end + 1 - message);
  }
  raise(signal);  // its default action is back
}

}  // namespace

void watch_loans() {
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  sigaction(SIGSEGV, &action, nullptr);
}

Loan::Loan(size_t bytes, const char* what, const char* until) {
  const size_t inside = (bytes + kPage - 1) / kPage * kPage, whole = inside + 2 * kPage;
  void* const mapped = mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const std::span mapping(static_cast<std::byte*>(mapped), whole);
  bytes_ = mapping.subspan(kPage, inside);
  mprotect(bytes_.data(), inside, PROT_READ | PROT_WRITE);

  const std::lock_guard lock(mutex);
  do {
    slot_ = last_slot = (last_slot + 1) % slots.size();
  } while (slots[slot_].is_lent);
  const Slot old = std::exchange(slots[slot_], {mapping, what, until, true});
  if (!old.mapping.empty()) munmap(old.mapping.data(), old.mapping.size());
}

void Loan::revoke() {
  const std::lock_guard lock(mutex);
  if (slot_ == kNoSlot) return;
  slots[std::exchange(slot_, kNoSlot)].is_lent = false;
  mprotect(bytes_.data(), bytes_.size(), PROT_NONE);
  madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED);
}

std::byte* Loan::take(size_t bytes) {
  const size_t start = std::exchange(used_, (used_ + bytes + 15) / 16 * 16);
  if (used_ > bytes_.size()) throw std::bad_alloc();
  return bytes_.data() + start;
}

// The callbacks' sources lie in the loan too, so that a call that comes too late faults.
yoke_value Loan::copied(yoke_value value) {
  value.name = copy(value.name);
  if (value.elements != nullptr) {
    size_t count = 1;
    for (const yoke_dim& dim : std::span(value.dims, value.rank)) count *= dim.value;
    value.elements = copy(value.elements, count);
  }
  value.dims = copy(value.dims, value.rank);
  if (value.constant == nullptr) return value;
  yoke_constant* constant = copy(value.constant, 1);
  constant->source = copy(value.constant, 1);
  constant->read = pass_on<&yoke_constant::read>;
  constant->digest = pass_on<&yoke_constant::digest>;
  constant->fingerprint = pass_on<&yoke_constant::fingerprint>;
  constant->map = pass_on<&yoke_constant::map>;
  value.constant = constant;
  return value;
}

yoke_node Loan::copied(yoke_node node) {
  for (const char** text : {&node.name, &node.domain, &node.op}) *text = copy(*text);
  node.inputs = copy(node.inputs, node.input_count);
  node.outputs = copy(node.outputs, node.output_count);
  std::vector<yoke_attribute> attributes(node.attributes, node.attributes + node.attribute_count);
  for (yoke_attribute& attribute : attributes) {
    attribute.name = copy(attribute.name);
    const size_t width = attribute.kind == YOKE_ATTRIBUTE_FLOATS ? sizeof(float) : sizeof(int64_t);
    void* data = copy(static_cast<const std::byte*>(attribute.data), attribute.count * width);
    if (attribute.kind == YOKE_ATTRIBUTE_STRINGS) {
      for (const char*& text : std::span(static_cast<const char**>(data), attribute.count))
        text = copy(text);
    }
    attribute.data = data;
  }
  node.attribute_stride += kStridePadding;
  node.attributes = copy(attributes.data(), attributes.size(), node.attribute_stride);
  return node;
}

const yoke_graph* Loan::copy(const yoke_graph& graph) {
  std::vector<yoke_value> values(graph.values, graph.values + graph.value_count);
  for (yoke_value& value : values) value = copied(value);
  std::vector<yoke_node> nodes(graph.nodes, graph.nodes + graph.node_count);
  for (yoke_node& node : nodes) node = copied(node);

  yoke_graph& lent = *copy(&graph, 1);
  lent.values = copy(values.data(), values.size(), lent.value_stride += kStridePadding);
  lent.nodes = copy(nodes.data(), nodes.size(), lent.node_stride += kStridePadding);
  lent.inputs = copy(graph.inputs, graph.input_count);
  lent.outputs = copy(graph.outputs, graph.output_count);
  lent.likely_symbols = copy(graph.likely_symbols, graph.symbol_count);
  lent.source = copy(&graph, 1);
  lent.as_onnx = [](const void* source, void (*write)(void*, const void*, size_t), void* user,
                    yoke_error* error) {
    const auto& real = *static_cast<const yoke_graph*>(source);
    return real.as_onnx(real.source, write, user, error);
  };
  return &lent;
}

}  // namespace yoke::conformance
