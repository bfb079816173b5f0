// The SDK's example, with the one fault that the option `fault` names. With the option `needs`, it
// has no device until that file exists. With `diary`, each listing adds a character to that file.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <yoke_sdk/plugin.hpp>

extern "C" const yoke_plugin* sound_plugin();

namespace {

using namespace yoke::sdk;

const yoke_plugin& sound = *sound_plugin();
std::string fault;
std::atomic<size_t> nodes_queried = 0;

struct Program {
  yoke_handle sound;
  const yoke_graph* graph;
  size_t symbol_count;
  Shape first_symbols;
};

// Stands between the sound plugin and the host for one run.
struct Relay {
  const yoke_run* host;
  float* output = nullptr;
  int64_t count = 0;
};

yoke_status list(const yoke_host* host, void (*report)(void*, const yoke_device_info*), void* user,
                 yoke_error* error) {
  const yoke_status status = guarded(error, [&] {
    if (fault == "ignores_options") return;
    auto options = read_options(*host, {{"fault", ""}, {"needs", "/"}, {"diary", "/dev/null"}});
    fault = options["fault"];
    std::ofstream(options["diary"], std::ios::app) << '.';
    if (!std::filesystem::exists(options["needs"])) throw Error("install the vendor's library");
  });
  if (fault == "list_crashes") (void)std::fputs("bad firmware\n", stderr), (void)raise(SIGSEGV);
  while (fault == "list_hangs") pause();
  if (fault == "list_exits") _exit(3);
  if (fault == "exit_crashes") (void)std::atexit([] { std::abort(); });
  yoke_host plain = *host;
  plain.option_count = 0;
  return status == YOKE_OK ? sound.list(&plain, report, user, error) : status;
}

yoke_status query(const yoke_device* device, const yoke_graph* graph, yoke_answer* answers,
                  size_t stride, yoke_error* error) {
  nodes_queried = graph->node_count;
  return fault == "claims_nothing" ? YOKE_OK : sound.query(device, graph, answers, stride, error);
}

yoke_status compile(const yoke_device* device, const yoke_graph* graph, yoke_handle* handle,
                    yoke_error* error) {
  return guarded(error, [&] {
    if (fault == "takes_one_node" && graph->node_count > 1) throw Error("one node at a time");
    if (fault == "takes_no_part" && graph->node_count < nodes_queried) throw Error("all or none");
    if (fault == "mul_crashes" && Graph(*graph).nodes[0].op == "Mul") (void)raise(SIGSEGV);
    yoke_handle program = nullptr;
    check(sound.compile(device, graph, &program, error), *error);
    *handle = new Program{program, graph, graph->symbol_count};
  });
}

void release(yoke_handle handle) {
  if (fault == "leaks") return;
  const std::unique_ptr<Program> program(static_cast<Program*>(handle));
  sound.release(program->sound);
}

yoke_status output(void* user, size_t index, const int64_t* dims, size_t rank,
                   yoke_tensor* tensor) {
  Relay& relay = *static_cast<Relay*>(user);
  const yoke_run& host = *relay.host;
  if (fault == "takes_over_blindly") take_over(host, index, 0);
  if (fault == "ignores_room" && host.leave_room != nullptr && rank > 0)
    host.leave_room(host.user, index, rank - 1, 0);
  const yoke_status status = host.output(host.user, index, dims, rank, tensor);
  if (status != YOKE_OK) return status;
  relay.output = host_pointer<float>(*tensor);
  relay.count = element_count({dims, rank});
  if (fault == "takes_over_blindly") std::fill_n(relay.output, relay.count, 0);
  return YOKE_OK;
}

void done(void* user, yoke_status status, const char* message) {
  const auto& [host, output, count] = *static_cast<Relay*>(user);
  if (status == YOKE_OK && count > 0) {
    if (fault == "wrong") output[count - 1] += 0.5F;
    if (fault == "overruns") output[count] = 0;
    if (fault == "underruns") output[-1] = 0;
    if (fault == "writes_input") *host_pointer<float>(host->inputs[0]) = 9;
  }
  if (fault == "hates_empty" && status == YOKE_OK && count == 0) {
    return host->done(host->user, YOKE_FAILED, "nothing to launch");
  }
  if (fault == "hides_failure") status = YOKE_OK;
  if (fault != "never_done") host->done(host->user, status, message);
  if (fault == "done_twice") host->done(host->user, status, message);
}

int32_t cancelled(void* user) {
  const yoke_run& host = *static_cast<Relay*>(user)->host;
  return host.cancelled != nullptr && host.cancelled(host.user) != 0 && fault != "ignores_cancel";
}

yoke_status run(yoke_handle handle, const yoke_run* host, yoke_error* error) {
  Program& program = *static_cast<Program*>(handle);
  static Relay shared;
  Relay own{host};
  yoke_run run = *host;
  run.user = fault == "shares_state" ? &(shared = own) : &own;
  run.output = output;
  run.done = done;
  run.cancelled = fault == "never_asks" ? nullptr : cancelled;
  if (fault == "keeps_graph") program.symbol_count = program.graph->symbol_count;
  if (fault == "leaks_files") open("/dev/null", O_RDONLY);
  if (fault == "keeps_shapes") {
    if (program.first_symbols.empty())
      program.first_symbols.assign(host->symbols, host->symbols + program.symbol_count);
    run.symbols = program.first_symbols.data();
  }
  return sound.run(program.sound, &run, error);
}

}  // namespace

const yoke_plugin* yoke_plugin_entry() {
  static const yoke_plugin table{sizeof table, YOKE_ABI_MAJOR, YOKE_ABI_MINOR, sound.opset,
                                 list,         query,          compile,        run,
                                 release};
  return &table;
}
