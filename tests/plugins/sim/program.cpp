// Does a run's work at once, on the CPU, and holds back its completion until its time is up.
#include "program.hpp"

#include <future>
#include <numeric>

#include "nodes.hpp"
#include "rounding.hpp"

namespace yoke::sim {
namespace {

// Stands between the CPU plugin and the host's callbacks.
struct Relay {
  const Program& program;
  const yoke_run& run;
  std::promise<void> finished;

  static Relay& of(void* user) { return *static_cast<Relay*>(user); }

  static yoke_status output(void* user, size_t index, const int64_t* dims, size_t rank,
                            yoke_tensor* tensor) {
    const Relay& self = of(user);
    const yoke_status status = self.run.output(self.run.user, index, dims, rank, tensor);
    const sdk::Value& value = self.program.graph.values[self.program.graph.outputs[index]];
    if (status != YOKE_OK || value.is_late()) return status;
    yoke_error ignored;
    return sdk::guarded(&ignored, [&] {
      *tensor = {self.program.device.locate(*tensor, value.bytes(self.run.symbols))};
    });
  }

  static void done(void* user, yoke_status status, const char* message) {
    if (status == YOKE_OK) return of(user).finished.set_value();
    of(user).finished.set_exception(std::make_exception_ptr(sdk::Error(message, status)));
  }

  static yoke_status keep_text(void* user, const char* text, size_t length, yoke_string* kept) {
    return of(user).run.keep_text(of(user).run.user, text, length, kept);
  }

  static int32_t take_over(void* user, size_t output, size_t input) {
    const bool granted = sdk::take_over(of(user).run, output, input);
    if (granted) of(user).program.device.log("take_over");
    return granted ? 1 : 0;
  }
};

}  // namespace

Program::Program(Device& owner, const yoke_graph& given) : device(owner), graph(given) {
  device.check_fault("compile", &graph);
  for (const sdk::Answer& answer : judge(device.settings(), graph)) {
    if (!answer.refusal.empty()) throw sdk::Error(answer.refusal, YOKE_REFUSED);
  }
  for (const sdk::Value& value : graph.values) {
    if (value.constant) weights.push_back(device.claim_weight(*value.constant));
  }
  yoke_error error;
  yoke_handle handle = nullptr;
  const RoundedGraph rounded(device.settings(), given, graph);
  sdk::check(cpu().compile(device.cpu_device(), rounded.get(), &handle, &error), error);
  cpu_program.reset(handle);
  device.log("compile", std::ssize(graph.nodes));
}

Instance::Instance(const Program& program, const int64_t* symbols)
    : program_(program),
      device_(program.device),
      node_us_(microseconds(device_.settings(), program.graph, symbols)),
      launch_us_(device_.settings().slowdown * device_.settings().launch_us),
      total_us_(std::accumulate(node_us_.begin(), node_us_.end(), launch_us_)) {
  yoke_error error;
  yoke_handle handle = nullptr;
  sdk::check(cpu().bind(program.cpu_program.get(), symbols, &handle, &scratch_bytes_, &error),
             error);
  cpu_instance_.reset(handle);
}

void Instance::start(const yoke_run& run) {
  if (is_running_.exchange(true)) throw sdk::Error("an instance was given two runs at once");
  device_.log("run", ++device_.runs_in_flight);
  device_.enqueue([this, run, called = Clock::now()](Clock::time_point free_since) {
    const Clock::time_point begin = std::max(called, free_since);
    Clock::time_point end = later(begin, total_us_);
    yoke_error error;
    const yoke_status status = sdk::guarded(&error, [&] {
      device_.check_fault("run", &program_.graph);
      sdk::stop_if_cancelled(run);
      compute(run);
      if (const Clock::time_point now = Clock::now(); now > end) {
        if (device_.settings().is_timed())
          device_.log("late_us", static_cast<int64_t>(Microseconds(now - end).count()));
        end = now;
      }
      take_time(run, called, begin, end);
    });
    if (status == YOKE_CANCELLED) device_.log("cancelled");
    --device_.runs_in_flight;
    is_running_ = false;
    run.done(run.user, status, status == YOKE_OK ? nullptr : error.message);
    return status == YOKE_OK ? end : Clock::now();
  });
}

void Instance::compute(const yoke_run& run) {
  const sdk::Graph& graph = program_.graph;
  std::vector<yoke_tensor> inputs(graph.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = {device_.locate(run.inputs[i], graph.values[graph.inputs[i]].bytes(run.symbols))};
  }
  std::byte* const scratch = device_.locate(run.scratch, scratch_bytes_);
  // It spoils any value that the host has wrongly put there.
  if (!device_.settings().is_timed()) std::fill_n(scratch, scratch_bytes_, std::byte{0xFF});

  Relay relay{program_, run};
  std::future<void> finished = relay.finished.get_future();
  const yoke_run inner{.size = sizeof inner,
                       .symbols = run.symbols,
                       .inputs = inputs.data(),
                       .scratch = {scratch},
                       .user = &relay,
                       .output = Relay::output,
                       .done = Relay::done,
                       .keep_text = Relay::keep_text,
                       .wanted = run.wanted,
                       .take_over = run.take_over != nullptr ? Relay::take_over : nullptr};
  yoke_error error;
  sdk::check(cpu().run(cpu_instance_.get(), &inner, &error), error);
  finished.get();
}

void Instance::take_time(const yoke_run& run, Clock::time_point called, Clock::time_point begin,
                         Clock::time_point end) const {
  constexpr std::chrono::milliseconds kPoll(1);
  while (run.cancelled != nullptr && Clock::now() + 2 * kPoll < end) {
    std::this_thread::sleep_for(kPoll);
    sdk::stop_if_cancelled(run);
  }
  double clock = Microseconds(begin - called).count() + launch_us_;
  for (size_t node = 0; run.trace != nullptr && node < node_us_.size(); ++node) {
    if (node_us_[node] > 0) run.trace(run.user, node, clock, clock + node_us_[node]);
    clock += node_us_[node];
  }
  wait_until(end);
}

}  // namespace yoke::sim
