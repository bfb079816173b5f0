// Draws cases, keeps those that the device accepts, and tries them.
#include "conformance/examiner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <yoke/npy.hpp>

#include "devices/child.hpp"
#include "devices/threads.hpp"
#include "ops/op.hpp"
#include "tensor/spelling.hpp"

namespace yoke::conformance {
namespace {

std::vector<Recipe> all_recipes() {
  std::vector<Recipe> all;
  for (const auto family : {elementwise_recipes, layer_recipes, movement_recipes, special_recipes})
    std::ranges::move(family(), std::back_inserter(all));
  std::ranges::sort(all, {}, &Recipe::op);
  return all;
}

std::vector<Kind> all_kinds() {
  using enum DataType;
  return {{"float32", float32, kFloats},   {"quantized", float32, kQuantized},
          {"float16", float16, kFloats},   {"bfloat16", bfloat16, kFloats},
          {"float64", float64, kFloats},   {"int32", int32, kWideIntegers},
          {"int64", int64, kWideIntegers}, {"int8", int8, kBytes},
          {"uint8", uint8, kBytes},        {"bool", boolean, kBools},
          {"string", string, kStrings}};
}

template <class T>
std::vector<T> only(std::vector<T> all, std::string_view T::*name,
                    const std::vector<std::string>& wanted, std::string_view what) {
  std::vector<std::string> known(all.size());
  std::ranges::transform(all, known.begin(), name);
  for (const std::string& item : wanted) {
    if (std::ranges::count(known, item) == 0) {
      throw ConfigError(fmt::format("the suite has no cases for the {} \"{}\".{}", what, item,
                                    did_you_mean(item, known)));
    }
  }
  if (!wanted.empty())
    std::erase_if(all, [&](const T& item) { return std::ranges::count(wanted, item.*name) == 0; });
  return all;
}

// The draft with one more node, unless that is no valid model or leaves a device nothing to do.
std::optional<Case> extend(Draft& draft, const Recipe& recipe, Precision precision) {
  try {
    draft.add(recipe);
    Case made = draft.finish();
    for (Node& node : made.graph.nodes) node.precision = precision;
    Evaluator evaluate(made.symbols(Variation::usual));
    made.graph.check_guards(evaluate);
    const auto is_computed = [&](const Port& port) {
      return std::ranges::count(made.part.outputs, port.value) > 0;
    };
    if (std::ranges::all_of(made.graph.outputs, is_computed)) return made;
  } catch (const ModelError&) {
  } catch (const InputError&) {
  }
  return {};
}

Case growing_cache(bool attends, Precision precision) {
  Case made{.model = Model("case", kOpset),
            .sizes = {{"past", 5}, {"fresh", 2}},
            .type = DataType::float32,
            .is_simplified = attends};
  const auto rows = [&](const std::string& name, const char* count) {
    made.model.add_input({name, made.type, {2, 3, count, 16}});
    made.ranges[name] = {};
    return name;
  };
  for (const std::string name : {"keys", "values"}) {
    const Strings parts{rows("past_" + name, "past"), rows("fresh_" + name, "fresh")};
    made.model.add_node({"Concat", parts, {name}, {{"axis", 2}}});
    made.model.add_output(name);
  }
  if (attends) {
    made.model.add_node({"Attention", {rows("queries", "fresh"), "keys", "values"}, {"attended"}});
    made.model.add_output("attended");
  }
  made.reference = made.model;
  made.lower();
  for (Node& node : made.graph.nodes) node.precision = precision;
  return made;
}

void tell_model(const Case& given, Variation variation) {
  tell_parent({"model", given.describe(variation)});
}

}  // namespace

Examiner::Examiner(CheckOrder given)
    : order(std::move(given)),
      found{Manifest::load(order.manifest)},
      services{thread_count(0)},
      recipes(only(all_recipes(), &Recipe::op, order.options.operators, "operator")),
      kinds(only(all_kinds(), &Kind::name, order.options.types, "type")),
      reference_{.threads = 1, .cache = false} {
  const std::vector<FoundPlugin> installed = find_plugins({});
  if (installed.empty() || !installed.front().manifest.host)
    throw ConfigError(
        "no plugin's manifest says `host: true`, so there is nothing to compare with");
  reference_.devices = {installed.front().manifest.name};
}

std::vector<Case> Examiner::accepted(const Recipe& recipe, const Kind& kind,
                                     std::string& why) const {
  std::vector<Case> cases;
  if ((recipe.traits & kind.trait) == 0) return cases;
  const int share = kind.trait == kQuantized ? 2 : kind.type == DataType::float32 ? 1 : 4;
  const int wanted = (order.options.cases + share - 1) / share, draws = 4 * wanted;
  for (int draw = 0; draw < draws && std::ssize(cases) < wanted; ++draw) {
    // The first and the last are the plainest form, with and without sizes that vary.
    const bool is_last = draw + 1 == draws;
    Draft draft(kind,
                {order.options.seed, fmt::format("{} {}", recipe.op, kind.name), draw,
                 is_last || (draw == 0 && wanted > 1)},
                !is_last && draw % 3 != 2);
    std::optional<Case> made = extend(draft, recipe, order.options.precision);
    if (!made) continue;
    tell_model(*made, Variation::usual);
    const std::string refusal = target->refusal(*made, Variation::usual);
    if (refusal.empty()) cases.push_back(std::move(*made));
    if (why.empty()) why = refusal;
  }
  return cases;
}

std::vector<const Recipe*> Examiner::passed_recipes() const {
  std::vector<const Recipe*> passed;
  for (const Check& check : order.done) {
    const auto recipe = std::ranges::find(recipes, check.name, &Recipe::op);
    if (recipe != recipes.end() && check.result == Check::Result::passed)
      passed.push_back(&*recipe);
  }
  return passed;
}

std::optional<Case> Examiner::random_graph(int draw, int nodes) const {
  const auto earlier = std::ranges::find(order.done, kGraphsCheck, &Check::name);
  if (earlier != order.done.end() && earlier->result == Check::Result::failed) return {};
  std::vector<Kind> turns = kinds;
  // In other types, rounding or overflow along a graph leaves no one right answer.
  std::erase_if(turns, [](const Kind& kind) { return kind.type != DataType::float32; });
  if (draw % 4 == kQuantizedDraw) std::ranges::reverse(turns);
  for (const Kind& kind : turns) {
    std::vector<const Recipe*> usable = passed_recipes();
    std::erase_if(usable, [&](const Recipe* recipe) {
      return (recipe->traits & kSmooth) == 0 || (recipe->traits & kind.trait) == 0;
    });
    // These are where plugins fuse, so they come up more often.
    for (const std::string_view op : {"Conv", "Conv", "Conv", "MatMul", "MatMul", "Add", "Add",
                                      "Add", "Mul", "Relu", "Relu", "Relu"}) {
      const auto recipe = std::ranges::find(usable, op, &Recipe::op);
      if (recipe != usable.end()) usable.push_back(*recipe);
    }
    Draft draft(kind, {order.options.seed, "graph", draw}, draw % 3 != 2);
    draft.is_alone = false;
    std::optional<Case> graph;
    for (int attempt = 0, size = 0; !usable.empty() && attempt < 8 * nodes && size < nodes;
         ++attempt) {
      Draft longer = draft;
      const Recipe& recipe = *usable[longer.dice.between(0, std::ssize(usable) - 1)];
      std::optional<Case> made = extend(longer, recipe, order.options.precision);
      draft.dice = longer.dice;
      if (!made) continue;
      tell_model(*made, Variation::usual);
      if (!target->refusal(*made, Variation::usual).empty()) continue;
      draft = std::move(longer);
      graph = std::move(made);
      ++size;
    }
    if (graph) return graph;
  }
  return {};
}

std::vector<Case> Examiner::growing_caches() const {
  std::vector<Case> cases;
  for (const std::string_view op : {"Concat", "yoke.Attention"}) {
    if (std::ranges::count(passed_recipes(), op, &Recipe::op) == 0) break;
    Case cache = growing_cache(op != "Concat", order.options.precision);
    tell_model(cache, Variation::usual);
    if (target->refusal(cache, Variation::usual).empty()) cases.push_back(std::move(cache));
  }
  return cases;
}

const Case* Examiner::sample() {
  if (sample_) return &*sample_;
  // These draws have sizes that vary. Weights are the likeliest thing to be shared or leaked.
  for (int draw = 0; draw < 48; draw += 12) {
    std::optional<Case> graph = random_graph(draw, 4);
    if (graph && (!sample_ || graph->model.weight_bytes() > sample_->model.weight_bytes()))
      sample_ = std::move(graph);
  }
  for (const Recipe* recipe : passed_recipes()) {
    for (auto kind = kinds.begin(); !sample_ && kind != kinds.end(); ++kind) {
      std::string why;
      const std::vector<Case> cases = accepted(*recipe, *kind, why);
      if (!cases.empty()) sample_ = cases.front();
    }
  }
  return sample_ ? &*sample_ : nullptr;
}

std::vector<Trial> Examiner::trials(const Case& given,
                                    std::initializer_list<Variation> wanted) const {
  tell_model(given, Variation::usual);
  announce("while the CPU computed the expected results");
  const Session reference(given.reference, reference_);
  std::vector<Trial> all;
  for (int draw = 0; const Variation variation : wanted) {
    const bool is_usual = variation == Variation::usual;
    if (!is_usual && given.symbols(variation) == given.symbols(Variation::usual)) continue;
    try {
      all.emplace_back(given, reference, variation, order.options.precision,
                       Dice(order.options.seed, "inputs", draw++));
    } catch (const Error& error) {
      if (is_usual) throw Error(fmt::format("the CPU gave no expected results: {}", error.what()));
      continue;
    }
    if (!is_usual && target->has_gears() && !target->refusal(given, variation).empty())
      all.pop_back();
  }
  return all;
}

// The suite replaces and removes these, so they are named as no model of the user's own would be.
std::filesystem::path Examiner::saved(const char* extension) const {
  std::string name = current;
  std::ranges::replace(name, ' ', '_');
  return order.options.save / (name + ".failed" + extension);
}

void Examiner::begin(const Trial& trial) const {
  tell_model(trial.of, trial.variation);
  if (order.options.save.empty()) return;
  trial.of.model.save(saved(".onnx"));
  try {
    save_npz(saved(".npz"), trial.feeds);
  } catch (const Error&) {  // numpy lacks some of the types
    std::filesystem::remove(saved(".npz"));
  }
}

void Examiner::forget_saved() const {
  if (order.options.save.empty()) return;
  for (const char* extension : {".onnx", ".npz"}) std::filesystem::remove(saved(extension));
}

Conduct Examiner::examine(const std::vector<Trial>& all, const Manner& manner) const {
  Target::Program program;
  std::vector<Target::Instance> instances;
  for (const Trial& trial : all) {
    begin(trial);
    if (instances.empty() || target->has_gears())
      program = target->compile(trial.of, trial.variation);
    instances.push_back(target->bind(program, trial.of, trial.variation));
    try {
      run(*target, instances.back(), trial);
    } catch (const Fault& fault) {
      if (instances.size() == 1) throw;
      throw Fault(fmt::format(
          "{}, {}",
          trial.variation == Variation::empty ? "with an empty tensor" : "once the shapes changed",
          fault.what()));
    }
  }
  begin(all.front());
  try {
    return run(*target, instances.front(), all.front(), manner);
  } catch (const Fault& fault) {
    throw Fault(fmt::format(
        "in an instance's second run{}, {}",
        manner.gives_up_inputs ? ", with take_over and leave_room on offer" : "", fault.what()));
  }
}

}  // namespace yoke::conformance
