// A model compiled for a set of devices, and the queue of its asynchronous runs.
#include <fmt/core.h>

#include <yoke/operators.hpp>
#include <yoke/session.hpp>
#include <yoke/snapshot.hpp>

#include "devices/head_start.hpp"
#include "formats/compiled_file.hpp"
#include "runtime/engine.hpp"

namespace yoke {
namespace {

// For latency, requests take turns, so that each has the whole machine. For throughput there is one
// for each of the host's threads, and enough for each other device to have the next one waiting.
size_t requests_at_once(const Options& options, const Machine& machine) {
  constexpr size_t kForEachDevice = 4;
  if (options.goal == Goal::latency) return 1;
  size_t count = 0;
  for (int device = 0; device < machine.size(); ++device) {
    if (machine[device].listed.is_host) count += machine.services().threads;
    if (!machine[device].listed.is_host && !machine[device].is_custom) count += kForEachDevice;
  }
  return count;
}

size_t queue_bound(const Options& options) {
  if (options.queue < 1)
    throw ConfigError(fmt::format("queue: expected 1 or more, got {}", options.queue));
  return options.queue;
}

}  // namespace

struct Session::State {
  State(const Model& model, const Options& options)
      : engine(model, options),
        queue(requests_at_once(options, engine.compiler().fleet().machine), queue_bound(options)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { closing.request_stop(); }

  Engine engine;
  std::stop_source closing;
  WorkQueue queue;
};

Session::Session(const Model& model, const Options& options)
    : state_(std::make_unique<State>(model, options_for(model.state(), options))) {}

Session::Session(const Deployment& deployment) : Session(open_deployment(deployment).second) {}

std::pair<Model, Session> open_deployment(const Deployment& deployment) {
  if (!deployment.model) throw ConfigError("the deployment names no `model`");
  const HeadStart head_start(deployment.options);
  load_operators(deployment.options);
  const Model model = Model::load(*deployment.model);
  head_start.catch_up();
  return {model, Session(model, deployment.options)};
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

Tensors Session::run(const Tensors& inputs, const RunOptions& options) const {
  return state_->engine.run(inputs, options, state_->engine.control_for(options));
}

bool Session::submit(Tensors inputs, RunOptions options, Done done, bool wait) const {
  RunControl control = state_->engine.control_for(options);
  control.closing = state_->closing.get_token();
  Expiry expiry{control.stop, control.deadline};
  auto job = [&engine = state_->engine, inputs = std::move(inputs), options = std::move(options),
              control = std::move(control), done = std::move(done)]() mutable noexcept {
    Tensors outputs;
    std::exception_ptr error;
    try {
      outputs = engine.run(inputs, options, control);
    } catch (...) {
      error = std::current_exception();
    }
    inputs = {};  // so that the caller may give them up as soon as it hears
    done(std::move(outputs), error);
  };
  return state_->queue.post(std::move(job), wait, std::move(expiry));
}

std::future<Tensors> Session::run_async(Tensors inputs, RunOptions options) const {
  const auto promise = std::make_shared<std::promise<Tensors>>();
  std::future<Tensors> future = promise->get_future();
  submit(std::move(inputs), std::move(options),
         [promise](Tensors outputs, const std::exception_ptr& error) {
           error ? promise->set_exception(error) : promise->set_value(std::move(outputs));
         });
  return future;
}

DeviceTensor Session::to_device(const Tensor& tensor, const std::string& device) const {
  Fleet& fleet = state_->engine.compiler().fleet();
  std::unique_lock lock(fleet.mutex);
  const std::optional<int> index = fleet.machine.in_use(device);
  const std::shared_ptr<const Device> opened = index ? fleet.machine.open(*index) : nullptr;
  lock.unlock();
  return upload(tensor, opened);
}

const std::vector<ValueInfo>& Session::inputs() const { return state_->engine.inputs(); }
const std::vector<ValueInfo>& Session::outputs() const { return state_->engine.outputs(); }
Explanation Session::explain() const { return state_->engine.explain(); }

}  // namespace yoke
