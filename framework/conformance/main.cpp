// yoke-check: the process in which the conformance suite tries a plugin, one check after another.
#include <fmt/format.h>

#include <algorithm>
#include <yoke/log.hpp>

#include "conformance/examiner.hpp"
#include "devices/child.hpp"

namespace yoke::conformance {
namespace {

const Manner kWithAllOffers{.offers_all = true, .gives_up_inputs = true, .spare = 3};

void open(Examiner& e) {
  const ListedDevice& listed =
      e.target.emplace(e.found, e.order.options.device, e.services).listed();
  tell_parent({"device", listed.name, listed.description});
}

Verdict check_listing(Examiner& e) {
  open(e);
  announce("in list");
  const std::vector<ListedDevice> again = e.target->plugin().list();
  for (const ListedDevice& device : again) {
    if (device.id.empty() || device.description.empty() || device.kind.empty())
      throw Fault("every yoke_device_info needs its size, an id, a description and a kind");
    if (std::ranges::count(again, device.id, &ListedDevice::id) > 1)
      throw Fault(fmt::format("two devices have the id \"{}\"", device.id));
  }
  const ListedDevice& first = e.target->listed();
  if (first.index >= std::ssize(again) || again[first.index].id != first.id)
    throw Fault("a second list gave the device another id");
  if (const int opset = e.target->plugin().table().opset; opset < 1)
    throw Fault(
        fmt::format("its table's opset is {}: give the ONNX opset it was written for", opset));
  return {fmt::format("ABI {}.{}, opset {}", e.target->plugin().table().abi_major,
                      e.target->plugin().table().abi_minor, e.target->plugin().table().opset)};
}

Verdict check_options(Examiner& e) {
  try {
    const Target target(e.found, e.order.options.device, e.services, {{"no_such_option", "1"}});
  } catch (const Error&) {
    return {"an unknown one is refused"};
  }
  throw Fault("neither list nor open refused the unknown option \"no_such_option\"");
}

// A device with gears compiles for each variation, so it gets fewer.
void try_case(const Examiner& e, const Case& given, bool is_first) {
  using enum Variation;
  e.examine(!e.target->has_gears() ? e.trials(given, {usual, larger, ones, empty})
            : is_first             ? e.trials(given, {usual, empty})
                                   : e.trials(given, {usual}),
            kWithAllOffers);
}

Verdict check_operator(const Examiner& e, const Recipe& recipe) {
  std::vector<std::string_view> claimed;
  std::string why;
  int count = 0;
  for (const Kind& kind : e.kinds) {
    const std::vector<Case> cases = e.accepted(recipe, kind, why);
    for (const Case& given : cases) try_case(e, given, count++ == 0);
    if (!cases.empty()) claimed.push_back(kind.name);
  }
  if (count == 0) return skipped(why.empty() ? "it has no case in these types" : why);
  return {fmt::format("{} case{}: {}", count, count == 1 ? "" : "s", fmt::join(claimed, ", "))};
}

Verdict check_claims(const Examiner& e) {
  std::string example;
  const auto claimed = std::ranges::count_if(e.order.done, [&](const Check& check) {
    if (std::ranges::count(e.recipes, check.name, &Recipe::op) == 0) return false;
    if (example.empty() || check.name == "Conv") example = check.name + ": " + check.detail;
    return check.result != Check::Result::skipped;
  });
  tell_parent({"model", ""});
  if (claimed > 0) return {fmt::format("{} of {} operators", claimed, e.recipes.size())};
  throw Fault(fmt::format("it claims nothing: it accepted no case of {} operators ({})",
                          e.recipes.size(), example));
}

Verdict check_graphs(const Examiner& e) {
  int count = 0;
  for (int draw = 1; draw <= e.order.options.graphs; ++draw) {
    const std::optional<Case> graph = e.random_graph(draw, 3 + draw % 6);
    if (graph) try_case(e, *graph, ++count == 1);
  }
  if (count == 0)
    return skipped("none was asked for, or could be made of the operators that passed");
  return {fmt::format("{} graph{}", count, count == 1 ? "" : "s")};
}

// Unless an earlier process has. Returns whether it did not fail.
bool perform(Examiner& e, const std::string& name, const CheckFunction& check) {
  auto done = std::ranges::find(e.order.done, name, &Check::name);
  if (done == e.order.done.end()) {
    tell_parent({"begin", e.current = name});
    Verdict verdict;
    try {
      verdict = check(e);
      e.forget_saved();
    } catch (const std::exception& error) {
      verdict = {error.what(), Check::Result::failed};
    }
    tell_parent({"end", std::to_string(static_cast<int>(verdict.result)), verdict.detail});
    done = e.order.done.insert(done, {name, verdict.result, verdict.detail});
  }
  return done->result != Check::Result::failed;
}

void perform_all(Examiner& e) {
  if (!perform(e, "listing", check_listing)) return;
  if (!e.target) open(e);
  perform(e, "options", check_options);
  for (const Recipe& recipe : e.recipes)
    perform(e, std::string(recipe.op), [&](Examiner&) { return check_operator(e, recipe); });
  if (!perform(e, "claims", check_claims)) return;
  perform(e, kGraphsCheck, check_graphs);
  for (const auto& [name, check] : contract_checks()) perform(e, name, check);
}

}  // namespace
}  // namespace yoke::conformance

int main(int argc, char** argv) {
  using namespace yoke;
  attach_to_parent();
  try {
    conformance::Examiner examiner(CheckOrder::from_arguments({argv + 1, argv + argc}));
    conformance::perform_all(examiner);
    tell_parent({"begin", std::string(kExitCheck)});
  } catch (const ConfigError& error) {
    tell_parent({"refusal", error.what()});
  } catch (const std::exception& error) {
    tell_parent({"cause", error.what()});
    return 1;
  }
  conformance::announce("as the process exited");
}
