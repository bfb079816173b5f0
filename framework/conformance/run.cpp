// The host's side of a run: fenced tensors, and callbacks that note every broken rule.
#include "conformance/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <numeric>
#include <thread>
#include <utility>

#include "conformance/loan.hpp"

namespace yoke::conformance {
namespace {

constexpr size_t kAlignment = 256;

// With another size on that axis. What is added was never written.
Tensor resized(const Tensor& tensor, const Room& room) {
  Sizes shape = tensor.shape();
  const int64_t slabs =
      std::reduce(shape.begin(), shape.begin() + room.axis, int64_t{1}, std::multiplies());
  shape[room.axis] = room.size;
  Tensor result = Tensor::uninitialized(tensor.type(), std::move(shape));
  auto* const target = static_cast<std::byte*>(result.data());
  std::fill_n(target, result.bytes(), kUnwritten);
  for (int64_t i = 0; i < slabs; ++i) {
    const size_t from = tensor.bytes() / slabs, to = result.bytes() / slabs;
    std::copy_n(static_cast<const std::byte*>(tensor.data()) + i * from, std::min(from, to),
                target + i * to);
  }
  return result;
}

// The place of one tensor, between margins that must stay as they are. In the host's memory it is
// aligned no more than it must be, and ends at a fence.
class Block {
 public:
  Block(const Target* device, size_t bytes, size_t alignment, const char* what)
      : device_(device), bytes_(bytes), what_(what) {
    if (device_ != nullptr) {
      mirror_.resize(bytes + 2 * kAlignment);
      buffer_ = device_->alloc(mirror_.size());
      image_ = mirror_;
    } else {
      const size_t length = kAlignment + (bytes + alignment - 1) / alignment * alignment;
      image_ = loan_.emplace(length, what, "the run was done").bytes().last(length);
    }
  }

  yoke_tensor tensor() const { return {device_ ? buffer_.get() : image_.data(), kAlignment}; }

  void fill(const void* data, size_t bytes) {
    std::ranges::fill(image_, kUnwritten);
    std::copy_n(static_cast<const std::byte*>(data), bytes, image_.begin() + kAlignment);
    if (device_ != nullptr) device_->copy(YOKE_TO_DEVICE, {buffer_.get(), 0}, image_);
  }

  std::byte* read() {
    if (device_ != nullptr) {
      std::ranges::fill(image_, std::byte{});
      device_->copy(YOKE_TO_HOST, {buffer_.get(), 0}, image_);
    }
    const auto expect_intact = [&](std::span<std::byte> margin, std::string_view where) {
      if (std::ranges::count(margin, kUnwritten) != std::ssize(margin))
        throw Fault(fmt::format("it wrote {} of {}", where, what_));
    };
    expect_intact(image_.first(kAlignment), "before the start");
    expect_intact(image_.subspan(kAlignment + bytes_), "past the end");
    return image_.data() + kAlignment;
  }

 private:
  const Target* device_;  // null for the host's memory
  size_t bytes_;
  const char* what_;
  std::optional<Loan> loan_;
  Target::Handle buffer_;
  std::vector<std::byte> mirror_;
  std::span<std::byte> image_;
};

class Run {
 public:
  Run(const Target& target, const Target::Instance& instance, const Trial& trial,
      const Manner& manner)
      : target_(target), instance_(instance), trial_(trial), manner_(manner), feeds_(trial.inputs) {
    size_t capacity = 0;  // that any output finds in an input
    for (size_t i = 0; i < trial.outputs.size(); ++i) {
      const Tensor& expected = trial.outputs[i];
      const bool is_late = !trial.of.graph.values[trial.of.part.outputs[i]].has_known_shape();
      const bool is_wanted = !manner.wants_last_only || i + 1 == trial.outputs.size();
      outputs_.push_back(
          {&place(expected.bytes(), size_of(expected.type()), "an output", {}, is_late), is_wanted,
           is_late});
      if (manner.gives_up_inputs)
        capacity = std::max(capacity, expected.bytes() * (1 + manner.spare.value_or(0)));
    }
    for (const auto& [input, room] : manner.rooms) feeds_[input] = resized(feeds_[input], room);
    for (const Tensor& input : feeds_) {
      const size_t alignment = manner.gives_up_inputs ? sizeof(String) : size_of(input.type());
      inputs_.push_back(&place(std::max(capacity, input.bytes()), alignment, "an input", input));
    }
    scratch_ = &place(instance.scratch_bytes, kAlignment, "the scratch", {});
  }

  Conduct perform() {
    yoke_error error{};
    began_ = Clock::now();
    const yoke_status started = target_.start(instance_, lend(), &error);
    std::unique_lock lock(mutex_);
    if (started == YOKE_OK) {
      announce("after run returned YOKE_OK, before calling done");
      changed_.wait(lock, [&] { return status_.has_value(); });
    } else {
      if (status_) note("it called done, and run returned a failure too");
      loan_.revoke();
      status_ = started;
      message_ = fmt::format("{:.1000}", error.message);
    }
    lock.unlock();
    if (!fault_.empty()) throw Fault(fault_);
    judge(status_.value());
    return conduct_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Output {
    Block* block;
    bool is_wanted, is_late;
    bool was_asked = false;
    std::optional<Room> room;
  };

  Block& place(size_t bytes, size_t alignment, const char* what, const Tensor& contents,
               bool in_host = false) {
    const bool on_device = target_.listed().has_own_memory && !in_host;
    Block& block = blocks_.emplace_back(on_device ? &target_ : nullptr, bytes, alignment, what);
    block.fill(contents.data(), contents.bytes());
    return block;
  }

  // `user` lies in the loan, so a callback that comes after `done` faults.
  template <auto method, class... Arguments>
  static auto serve(void* user, Arguments... arguments) noexcept {
    Run& self = **static_cast<Run**>(user);
    const std::lock_guard lock(self.mutex_);
    return (self.*method)(arguments...);
  }

  const yoke_run* lend() {
    std::vector<yoke_tensor> inputs(inputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), &Block::tensor);
    std::vector<uint8_t> wanted(outputs_.size());
    std::ranges::transform(outputs_, wanted.begin(), &Output::is_wanted);
    Run* const self = this;
    yoke_run run{.size = sizeof run,
                 .symbols = loan_.copy(instance_.symbols.data(), instance_.symbols.size()),
                 .inputs = loan_.copy(inputs.data(), inputs.size()),
                 .scratch = scratch_->tensor(),
                 .user = loan_.copy(reinterpret_cast<const std::byte*>(&self), sizeof(void*)),
                 .output = serve<&Run::output>,
                 .done = serve<&Run::done>,
                 .keep_text = serve<&Run::keep_text>};
    if (manner_.offers_all || manner_.wants_last_only)
      run.wanted = loan_.copy(wanted.data(), wanted.size());
    if (manner_.offers_all || manner_.cancels_at > 0) run.cancelled = serve<&Run::cancelled>;
    if (manner_.offers_all) run.trace = serve<&Run::trace>;
    if (manner_.gives_up_inputs) run.take_over = serve<&Run::take_over>;
    if (manner_.spare && !target_.listed().has_own_memory) run.leave_room = serve<&Run::leave_room>;
    std::vector<int64_t> rooms(inputs_.size());
    for (const auto& [input, room] : manner_.rooms) rooms[input] = room.size;
    if (!manner_.rooms.empty()) run.rooms = loan_.copy(rooms.data(), rooms.size());
    return loan_.copy(&run, 1);
  }

  yoke_status note(const std::string& fault) {
    if (fault_.empty()) fault_ = fault;
    return YOKE_FAILED;
  }

  yoke_status output(size_t index, const int64_t* dims, size_t rank, yoke_tensor* tensor) {
    if (index >= outputs_.size())
      return note(fmt::format("it asked for output {}, of {}", index, outputs_.size()));
    if (std::exchange(outputs_[index].was_asked, true))
      return note(fmt::format("it asked for output {} twice", index));
    const Sizes shape(dims, dims + rank);
    if (const Sizes& expected = trial_.outputs[index].shape(); shape != expected) {
      return note(fmt::format("it gave output {} the shape [{}], not [{}]", index,
                              fmt::join(shape, ","), fmt::join(expected, ",")));
    }
    if (manner_.dawdles) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (manner_.refuses_outputs) return YOKE_OUT_OF_MEMORY;
    *tensor = outputs_[index].block->tensor();
    return YOKE_OK;
  }

  void done(yoke_status status, const char* message) {
    status_ = status;
    message_ = message != nullptr ? message : "";
    loan_.revoke();
    changed_.notify_one();
  }

  yoke_status keep_text(const char* text, size_t length, yoke_string* kept) {
    *kept = {texts_.emplace_back(text, length).data(), length};
    return YOKE_OK;
  }

  int32_t cancelled() {
    if (++questions_ == manner_.cancels_at) conduct_.was_cancelled = true;
    return conduct_.was_cancelled ? 1 : 0;
  }

  void trace(size_t node, double begin, double end) {
    conduct_.traced = true;
    if (node >= trial_.of.part.nodes.size() || !(begin <= end)) {
      note(fmt::format("it traced node {}, of {}, from {} us to {} us", node,
                       trial_.of.part.nodes.size(), begin, end));
    }
    constexpr double kSlack = 1e6;  // a device's clock is only roughly the host's
    const double age = std::chrono::duration<double, std::micro>(Clock::now() - began_).count();
    if (begin < -kSlack || end > age + kSlack) {
      note(
          fmt::format("it traced a kernel from {:.0f} to {:.0f} in a run {:.0f} us old: give "
                      "microseconds since run was called",
                      begin, end, age));
    }
  }

  int32_t take_over(size_t output, size_t input) {
    if (output >= outputs_.size() || input >= inputs_.size()) {
      note(fmt::format("it asked that output {} take over input {}: there is no such", output,
                       input));
      return 0;
    }
    if (outputs_[output].is_late || outputs_[output].was_asked || is_taken(inputs_[input]))
      return 0;
    outputs_[output].block = inputs_[input];
    conduct_.took_over = true;
    return 1;
  }

  int64_t leave_room(size_t index, size_t axis, size_t input) {
    if (index >= outputs_.size() || input >= inputs_.size() ||
        axis >= std::min(trial_.outputs[index].shape().size(), feeds_[input].shape().size())) {
      note(
          fmt::format("it asked for room along axis {} of output {} and input {}: there is no such",
                      axis, index, input));
      return 0;
    }
    Output& output = outputs_[index];
    if (output.was_asked) note(fmt::format("it asked for room after it had output {}", index));
    const Tensor& dense = trial_.outputs[index];
    const Room room{axis, dense.shape()[axis] + manner_.spare.value_or(0)};
    if (manner_.spare == 0 || output.is_late || dense.size() == 0 ||
        dense.type() == DataType::string)
      return 0;
    if (std::ranges::count(inputs_, output.block) == 0) {
      output.block = &place(dense.bytes() / dense.shape()[axis] * room.size, size_of(dense.type()),
                            "an output", {});
    }
    output.room = room;
    if (trial_.inputs[input].shape()[axis] <= room.size) conduct_.rooms[input] = room;
    return room.size;
  }

  bool is_taken(const Block* input) const {
    return std::ranges::count(outputs_, input, &Output::block) > 0;
  }

  void judge(yoke_status status) {
    if (conduct_.was_cancelled && status != YOKE_CANCELLED) {
      throw Fault(fmt::format(
          "it was told that the run is cancelled, and ended it with status {}, not YOKE_CANCELLED",
          status));
    }
    if (manner_.refuses_outputs && status == YOKE_OK)
      throw Fault("it reported success, though the host had refused it an output");
    if (conduct_.was_cancelled || manner_.refuses_outputs) return;
    if (status != YOKE_OK)
      throw Fault("the run failed: " + (message_.empty() ? "it gave no message" : message_));

    scratch_->read();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor& input = feeds_[i];
      const auto* before = static_cast<const std::byte*>(input.data());
      if (!is_taken(inputs_[i]) && !std::equal(before, before + input.bytes(), inputs_[i]->read()))
        throw Fault(fmt::format("it changed input {}, which is read-only", i));
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i].is_wanted) continue;
      if (!outputs_[i].was_asked) throw Fault(fmt::format("it never asked for output {}", i));
      const Tensor& expected = trial_.outputs[i];
      const std::optional<Room>& room = outputs_[i].room;
      Sizes shape = expected.shape();
      if (room) shape[room->axis] = room->size;
      Tensor given = Tensor::view(expected.type(), std::move(shape), outputs_[i].block->read());
      if (room) given = resized(given, {room->axis, expected.shape()[room->axis]});
      trial_.compare(fmt::format("output {}", i), given, expected);
    }
  }

  const Target& target_;
  const Target::Instance& instance_;
  const Trial& trial_;
  const Manner& manner_;
  std::vector<Tensor> feeds_;  // the inputs, as they are laid out
  std::deque<Block> blocks_;
  std::vector<Block*> inputs_;
  std::vector<Output> outputs_;
  Block* scratch_ = nullptr;
  Clock::time_point began_;
  Loan loan_{1 << 14, "the yoke_run", "calling done, or it called done twice"};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<yoke_status> status_;
  std::string message_, fault_;
  std::deque<std::string> texts_;
  int questions_ = 0;
  Conduct conduct_;
};

}  // namespace

Conduct run(const Target& target, const Target::Instance& instance, const Trial& trial,
            const Manner& manner) {
  return Run(target, instance, trial, manner).perform();
}

}  // namespace yoke::conformance
