// Calls a plugin as the header allows the host to, at its least forgiving.
#include "conformance/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/loan.hpp"
#include "devices/child.hpp"
#include "devices/flat_graph.hpp"
#include "devices/objection.hpp"
#include "devices/threads.hpp"

namespace yoke::conformance {
namespace {

constexpr size_t kGraphBytes = 1 << 20;

ListedDevice choose(const Plugin& plugin, int index) {
  announce("in list");
  const std::vector<ListedDevice> devices = plugin.list();
  if (index >= std::ssize(devices))
    throw DeviceError(fmt::format("it lists {} devices, and none at {}", devices.size(), index));
  return devices[index];
}

const FoundPlugin& loading(const FoundPlugin& found) {
  announce("while being loaded");
  return found;
}

}  // namespace

void announce(const char* step) { tell_parent({"step", step}); }

Target::Target(const FoundPlugin& found, int index, const Services& services,
               const std::map<std::string, std::string>& options)
    : plugin_(loading(found), options, services),
      listed_(choose(plugin_, index)),
      device_{sizeof device_, &plugin_.host(), index, nullptr} {
  if (table().open != nullptr) {
    yoke_handle context = nullptr;
    call("in open", [&](yoke_error* error) { return table().open(&device_, &context, error); });
    device_.context = context;
    if (context != nullptr) context_ = own(context);
  }
  watch_loans();
}

void Target::call(const char* step, const std::function<yoke_status(yoke_error*)>& function) const {
  announce(step);
  yoke_error error{};
  yoke_status status = YOKE_OK;
  with_threads(plugin_.host().threads, [&] { status = function(&error); });
  if (status == YOKE_OK) return;
  throw Fault(fmt::format("it failed {}: {:.1000}", step,
                          error.message[0] != '\0' ? error.message : "it wrote no message"));
}

Target::Handle Target::own(yoke_handle handle) const {
  return {handle, [release = table().release](yoke_handle owned) {
            announce("in release");
            release(owned);
          }};
}

std::vector<yoke_answer> Target::query(const Case& given, Variation variation) const {
  const FlatGraph flat(given.graph, given.part, {given.symbols(variation), has_gears()},
                       table().opset);
  Loan loan(kGraphBytes, "the graph", "query returned");
  constexpr size_t kStride = sizeof(yoke_answer) + kStridePadding;
  std::vector<yoke_answer> all(given.part.nodes.size(), {sizeof(yoke_answer)});
  yoke_answer* answers = loan.copy(all.data(), all.size(), kStride);
  call("in query", [&](yoke_error* error) {
    return table().query(&device_, loan.copy(*flat.get()), answers, kStride, error);
  });
  for (size_t i = 0; i < all.size(); ++i) all[i] = *YOKE_AT(yoke_answer, answers, kStride, i);
  return all;
}

std::string Target::refusal(const Case& given, Variation variation) const {
  for (const Node& node : given.graph.nodes) {
    if (std::string why = objection_to(given.graph, node, table(), listed_); !why.empty())
      return why;
  }
  for (const yoke_answer& answer : query(given, variation)) {
    if (answer.supported == 0)
      return answer.reason[0] != '\0' ? fmt::format("{:.159}", answer.reason) : "not supported";
    if (!(answer.microseconds >= 0))
      throw Fault(fmt::format("query gave a node a time of {} us", answer.microseconds));
  }
  return "";
}

Target::Program Target::compile(const Case& given, Variation variation) const {
  const FlatGraph flat(given.graph, given.part, {given.symbols(variation), has_gears()},
                       table().opset);
  Loan loan(kGraphBytes, "the graph, or a constant's read,", "compile returned");
  yoke_handle program = nullptr;
  call("in compile, of nodes that query accepted", [&](yoke_error* error) {
    return table().compile(&device_, loan.copy(*flat.get()), &program, error);
  });
  return {own(program), flat.symbols()};
}

Target::Instance Target::bind(const Program& program, const Case& given,
                              Variation variation) const {
  Instance instance{program.handle, program.handle, 0,
                    Evaluator(given.symbols(variation))(program.symbols)};
  if (table().bind == nullptr) return instance;
  Loan loan(sizeof(int64_t) * (instance.symbols.size() + 2), "the symbols", "bind returned");
  const int64_t* symbols = loan.copy(instance.symbols.data(), instance.symbols.size());
  yoke_handle handle = nullptr;
  call("in bind", [&](yoke_error* error) {
    return table().bind(program.handle.get(), symbols, &handle, &instance.scratch_bytes, error);
  });
  instance.handle = own(handle);
  return instance;
}

yoke_status Target::start(const Instance& instance, const yoke_run* run, yoke_error* error) const {
  announce("in run");
  yoke_status status = YOKE_OK;
  with_threads(plugin_.host().threads,
               [&] { status = table().run(instance.handle.get(), run, error); });
  return status;
}

Target::Handle Target::alloc(size_t bytes) const {
  yoke_handle buffer = nullptr;
  call("in alloc",
       [&](yoke_error* error) { return table().alloc(&device_, bytes, &buffer, error); });
  return own(buffer);
}

void Target::copy(int32_t direction, yoke_tensor tensor, std::span<std::byte> host_memory) const {
  call("in copy", [&](yoke_error* error) {
    return table().copy(&device_, direction, tensor, host_memory.data(), host_memory.size(), error);
  });
}

}  // namespace yoke::conformance
