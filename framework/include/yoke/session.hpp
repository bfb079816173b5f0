// A model compiled for a set of devices.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>
#include <yoke/datum.hpp>
#include <yoke/explanation.hpp>
#include <yoke/model.hpp>
#include <yoke/options.hpp>
#include <yoke/trace.hpp>

namespace yoke {

struct RunOptions {
  std::vector<std::string> outputs;  // default: all of them, in the model's order
  // Outputs, by name or glob, to return as DeviceTensors, in the memory where they were made.
  std::vector<std::string> keep;
  // DeviceTensor inputs, by name or glob, whose memory a kept output may take over. Once the run
  // has started they cannot be used again, even if it fails.
  std::vector<std::string> give_up;
  // Either ends the run with Cancelled, between kernels or inside a long one on the CPU. For
  // run_async, the time includes the wait in the queue.
  std::stop_token stop;
  std::optional<std::chrono::duration<double>> timeout;
  Trace* trace = nullptr;  // gets an event for each partition, kernel and transfer
};

// Safe to run from many threads. Once it exists, it no longer depends on an ONNX model's files.
class Session {
 public:
  explicit Session(const Model& model, const Options& options = {});
  explicit Session(const Deployment& deployment);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // The outputs belong to the caller. Inputs are only read, unless they are given up.
  Tensors run(const Tensors& inputs, const RunOptions& options = {}) const;

  // Queues a run, and waits only while Options::queue requests are waiting already. The inputs must
  // not change until it has ended. Destroying the session cancels what has not ended.
  std::future<Tensors> run_async(Tensors inputs, RunOptions options = {}) const;
  // Calls `done` on one of the session's threads, with the outputs or else the exception. Without
  // `wait`, it returns false if the queue is full, and `done` is not called.
  using Done = std::function<void(Tensors outputs, std::exception_ptr error)>;
  bool submit(Tensors inputs, RunOptions options, Done done, bool wait = true) const;

  // A copy in the memory of one of the session's devices, to give to any number of runs.
  DeviceTensor to_device(const Tensor& tensor, const std::string& device) const;

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  // The plan of the latest run or, before any, that of the first entry of `shapes` or of assumed
  // sizes. Nodes that wait for a rank, or for the contents of a tensor, appear after the first run.
  // It measures the devices in use, if the cache has no profile of them.
  Explanation explain() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace yoke
