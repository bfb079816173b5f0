// Checks a run's arguments, sees it through the failure of a device, and hands over its results.
#include "runtime/engine.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <new>
#include <numeric>
#include <utility>

#include "formats/options.hpp"
#include "model/document.hpp"
#include "runtime/routine.hpp"
#include "runtime/weight_copy.hpp"
#include "storage/file.hpp"
#include "tensor/containers.hpp"
#include "tensor/spelling.hpp"

namespace yoke {
namespace {

template <class List>
std::vector<std::string> names_in(const List& list) {
  std::vector<std::string> names;
  names.reserve(list.size());
  for (const auto& item : list) names.push_back(item.name);
  return names;
}

[[noreturn]] void no_such(std::string_view what, const std::string& name,
                          const std::vector<std::string>& names) {
  throw InputError(fmt::format("{} \"{}\"; it has: {}.{}", what, name, fmt::join(names, ", "),
                               did_you_mean(name, names)));
}

size_t index_of(const std::vector<ValueInfo>& outputs, const std::string& name) {
  const auto found = std::ranges::find(outputs, name, &ValueInfo::name);
  if (found == outputs.end()) no_such("the model has no output", name, names_in(outputs));
  return found - outputs.begin();
}

// For each item of the list, whether one of the names or globs means it.
template <class List>
std::vector<bool> matches(const std::vector<std::string>& patterns, const List& list,
                          std::string_view missing) {
  const std::vector<std::string> names = names_in(list);
  std::vector<bool> matched(names.size());
  for (const std::string& pattern : patterns) {
    const bool is_name = std::ranges::count(names, pattern) > 0;
    bool found = false;
    for (size_t i = 0; i < names.size(); ++i) {
      if (is_name ? names[i] == pattern : fnmatch(pattern.c_str(), names[i].c_str(), 0) == 0)
        found = matched[i] = true;
    }
    if (!found) no_such(missing, pattern, names);
  }
  return matched;
}

// Nothing is given up until all are borrowed, so that a mistake costs the caller nothing.
Tensors borrowed(const Tensors& inputs, const std::vector<std::string>& give_up) {
  const std::vector<bool> given_up = matches(give_up, inputs, "give_up: the run has no input");
  std::vector<NamedTensor> items(inputs.begin(), inputs.end());
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto* tensor = std::get_if<DeviceTensor>(&items[i].value))
      items[i].value = borrow(*tensor, given_up[i]);
  }
  Tensors own;
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto* tensor = std::get_if<DeviceTensor>(&inputs.at(i).value); tensor && given_up[i])
      release(*tensor);
    own.add(std::move(items[i].name), std::move(items[i].value));
  }
  return own;
}

// The result as the caller gets it: on memory that nothing else can change.
void hand_over(Datum& result, bool keep) {
  if (!keep) bring_to_host(result);
  if (const auto* resident = std::get_if<DeviceTensor>(&result)) {
    result = borrow(*resident);
  } else if (keep) {
    result = upload(std::get<Tensor>(result), nullptr);
  }
  for_each_tensor(result, [](Tensor& tensor) {
    if (!tensor.is_sole_owner()) tensor = tensor.clone();
  });
}

Gears gears_of(const Signature& signature, const Options& options) {
  Gears gears{at_line(line_of(options, "shapes"), [&] { return signature.check(options.shapes); })};
  std::vector<std::string> inputs;
  for (const auto& [name, list] : options.shapes) {
    std::vector<std::string> shapes;
    for (const Sizes& shape : list) shapes.push_back(fmt::format("[{}]", fmt::join(shape, ",")));
    inputs.push_back(fmt::format("{} {}", name, fmt::join(shapes, " or ")));
  }
  gears.text = fmt::format("{}", fmt::join(inputs, ", "));
  return gears;
}

// Fewer weights, and whatever is made of them, are read into memory.
bool is_mapped(const ModelFiles& files) {
  const auto is_large = [](const auto& file) { return file.second->size() >= kWorthMapping; };
  return files.compiled && !files.model->path().empty() &&
         std::ranges::any_of(files.external, is_large);
}

}  // namespace

// An initializer that is also an input is compiled as a constant, since it is almost never fed. A
// run that does feed some gets a routine of its own, made from a copy of the weights in memory:
// by then the files may have changed.
class Engine::Overrides {
 public:
  Overrides(Graph graph, std::vector<Default> defaults)
      : graph_(std::move(graph)), defaults_(std::move(defaults)) {
    hold_constants(graph_);
    for (Default& input : defaults_) input.value.constant = Constant::holding(input.value.read());
  }

  const Routine& routine(const std::vector<size_t>& overridden, Compiler& compiler,
                         const Gears& gears) {
    if (const Routine* found = known(overridden)) return *found;
    const std::lock_guard compiling(compiler.fleet().mutex);
    if (const Routine* found = known(overridden)) return *found;
    auto made = compiler.compile(with_defaults(graph_, defaults_, overridden), gears, false);
    const std::lock_guard lock(mutex_);
    return *(routines_[overridden] = std::move(made));
  }

 private:
  const Routine* known(const std::vector<size_t>& overridden) {
    const std::lock_guard lock(mutex_);
    const auto found = routines_.find(overridden);
    return found != routines_.end() ? found->second.get() : nullptr;
  }

  Graph graph_;
  std::vector<Default> defaults_;
  BriefMutex mutex_;
  std::map<std::vector<size_t>, std::shared_ptr<const Routine>> routines_;
};

Engine::Engine(const Model& model, const Options& options, Policy::Style style,
               Corrections corrections)
    : Engine(preprocessed(model, options.preprocess).state(), options, style,
             std::move(corrections)) {}

Engine::Engine(const Model::State& model, const Options& options, Policy::Style style,
               Corrections corrections)
    : Engine(model, model.graph, options, style, std::move(corrections)) {}

Engine::Engine(const Model::State& model, Graph graph, const Options& options, Policy::Style style,
               Corrections corrections)
    : inputs_(model.inputs),
      outputs_(model.outputs),
      signature_(model),
      gears_(gears_of(signature_, options)),
      goal_(options.goal),
      compiler_(options, model, graph, style, std::move(corrections)),
      latest_symbols_(gears_.symbols.empty() ? assumed_symbols(graph) : gears_.symbols.front()),
      sizes_are_assumed_(gears_.symbols.empty()) {
  expect_outputs(model);
  model.files.check_unchanged();
  if (!model.defaults.empty()) overrides_ = std::make_unique<Overrides>(graph, model.defaults);
  graph = with_defaults(std::move(graph), model.defaults);
  Fleet& fleet = compiler_.fleet();
  if (is_mapped(model.files)) {
    mapped_ = model.files.model;
  } else if (style == Policy::Style::tuned && fleet.has_other_devices() &&
             !model.files.model->path().empty()) {
    back_up_weights(graph, fleet.machine.services());
  }
  try {
    routine_ = compiler_.compile(std::move(graph), gears_);
    if (style == Policy::Style::asked) return;
    for (const auto& symbols : gears_.symbols) fleet.surviving([&] { routine_->prepare(symbols); });
    compiler_.settle();
  } catch (const DeviceError&) {
    model.files.check_unchanged();  // a file that has changed is not the device's fault
    throw;
  }
  model.files.check_unchanged();
}

// Plans that a fork caught while they changed are left as they are.
Engine::~Engine() {
  if (!compiler_.fleet().mutex.is_abandoned()) return;
  std::ignore = new (std::nothrow) std::pair(std::move(routine_), std::move(overrides_));
}

RunControl Engine::control_for(const RunOptions& options) const {
  RunControl control{.stop = options.stop,
                     .trace = options.trace,
                     .nodes = &compiler_.nodes(),
                     .shares_threads = goal_ == Goal::throughput};
  if (!options.timeout) return control;
  if (!(options.timeout->count() >= 0))
    throw InputError(
        fmt::format("timeout: expected 0 seconds or more, got {}", options.timeout->count()));
  using Clock = std::chrono::steady_clock;
  if (*options.timeout < std::chrono::years(100))
    control.deadline = Clock::now() + duration_cast<Clock::duration>(*options.timeout);
  return control;
}

Tensors Engine::run(const Tensors& inputs, const RunOptions& options, const RunControl& control) {
  boost::container::small_vector<size_t, 8> asked(options.outputs.empty() ? outputs_.size() : 0);
  std::iota(asked.begin(), asked.end(), 0);
  for (const std::string& name : options.outputs) asked.push_back(index_of(outputs_, name));
  Wants wants;
  if (!options.outputs.empty() || !options.keep.empty()) {
    const auto kept = matches(options.keep, outputs_, "keep: the model has no output");
    wants.resize(outputs_.size());
    for (const size_t i : asked) {
      wants[i] = kept[i] ? Want::kept : Want::on_host;
      if (kept[i] &&
          (outputs_[i].container != Container::tensor || outputs_[i].type == DataType::string))
        throw InputError(fmt::format("keep: \"{}\" is not a tensor of numbers", outputs_[i].name));
    }
  }

  std::optional<Arguments> arguments = signature_.check(inputs);
  control.check();
  const auto is_resident = [](const NamedTensor& input) {
    return std::holds_alternative<DeviceTensor>(input.value);
  };
  Tensors own;
  if (!options.give_up.empty() || std::ranges::any_of(inputs, is_resident)) {
    arguments.reset();
    own = borrowed(inputs, options.give_up);
  }
  const auto attempt = [&] {
    Arguments given =
        arguments ? *std::exchange(arguments, {}) : signature_.check(own.empty() ? inputs : own);
    if (!given.symbols.empty()) {
      const std::lock_guard lock(mutex_);
      latest_symbols_ = given.symbols;
      sizes_are_assumed_ = false;
    }
    const Routine& routine = given.overridden.empty()
                                 ? *routine_
                                 : overrides_->routine(given.overridden, compiler_, gears_);
    Data all = routine.run(std::move(given.data), std::move(given.symbols), wants, control);
    Tensors results;
    for (const size_t i : asked) {
      const bool is_repeated = !options.outputs.empty() && std::ranges::count(asked, i) > 1;
      Datum result = is_repeated ? all[i] : std::move(all[i]);
      hand_over(result, !wants.empty() && wants[i] == Want::kept);
      results.add(outputs_[i].name, std::move(result));
    }
    return results;
  };
  // Writing into a mapped file would change the results, and cutting it would end the process.
  if (mapped_) mapped_->check_unchanged();
  // What was given up may have been overwritten, and so cannot be run on again.
  Tensors results = compiler_.fleet().surviving(attempt, !options.give_up.empty());
  if (mapped_) mapped_->check_unchanged();
  if (const auto& cache = compiler_.fleet().machine.services().cache) cache->start_writing();
  return results;
}

Explanation Engine::explain() {
  Explanation explanation = compiler_.explanation();
  const std::lock_guard lock(mutex_);
  explanation.shapes = signature_.shapes(latest_symbols_);
  if (sizes_are_assumed_ && !latest_symbols_.empty())
    explanation.notes.emplace_back(
        "sizes that vary are assumed until a run, or `shapes`, gives them");
  return explanation;
}

}  // namespace yoke
