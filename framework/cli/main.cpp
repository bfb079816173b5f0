// The `yoke` program: its commands and flags, and how it fails.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <yoke/log.hpp>

#include "check_plugin.hpp"
#include "commands.hpp"
#include "terminal.hpp"

namespace yoke::cli {
namespace {

constexpr int failure = 1, misuse = 2;

// CLI11's own range checks let NaN through, and print their bounds in full.
CLI::Validator at_least(int least) {
  const auto check = [least](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    return std::isfinite(number) && number >= least
               ? ""
               : fmt::format("expected a number from {}, got \"{}\"", least, text);
  };
  return {check, ""};
}

// A flag that may be repeated, and takes one value each time so as not to swallow the model.
CLI::Option* add_repeated(CLI::App& command, const std::string& name,
                          std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

void add_option_flags(CLI::App& command, OptionFlags& flags) {
  const auto options = {
      add_repeated(command, "--devices", flags.devices, "Use only these, such as opencl,cpu")
          ->type_name("NAMES"),
      command.add_option("--goal", flags.goal, "latency or throughput")->type_name("GOAL"),
      command.add_option("--precision", flags.precision, "exact, fp16, bf16 or half")
          ->type_name("MODE"),
      add_repeated(command, "--exact", flags.exact, "Keep a node, a glob or op:Type exact")
          ->type_name("NODES"),
      command.add_option("--strategy", flags.strategy, "fastest or first_accepts")
          ->type_name("NAME"),
      command.add_option("--threads", flags.threads, "Use at most this many")->type_name("N"),
      command.add_option("--queue", flags.queue, "How many requests may wait")->type_name("N"),
      add_repeated(command, "--memory", flags.memory, "Limit a device, such as opencl=2GiB")
          ->type_name("DEVICE=SIZE"),
      command.add_option("--cache", flags.cache, "The cache's folder, or false for none")
          ->type_name("FOLDER"),
      add_repeated(command, "--placement", flags.placement, "Pin a node, a glob or op:Type")
          ->type_name("NODES=DEVICE"),
      add_repeated(command, "--shapes", flags.shapes, "Prepare a shape, such as x=1,3,224,224")
          ->type_name("INPUT=SIZES"),
      add_repeated(command, "--preprocess", flags.preprocess, "Such as 'x={type: uint8}'")
          ->type_name("INPUT=STEPS"),
      add_repeated(command, "--plugins", flags.plugins, "Add a manifest, or a folder of them")
          ->type_name("PATH")};
  for (CLI::Option* option : options) option->group("Overrides of a deployment file's keys");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                      void (*action)(const Request&), Request& request) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("model", request.target, "An ONNX model, or a deployment file (.yaml, .yml)")
      ->type_name("FILE")
      ->required();
  command.add_flag("--json", request.json, "Print the result as JSON");
  command.add_flag("-v,--verbose", request.verbose, "Log more than warnings");
  add_option_flags(command, request.flags);
  command.callback([action, &request] {
    set_log_handler([verbose = request.verbose](LogLevel level, std::string_view message) {
      if (verbose || level == LogLevel::warning) print_message(message);
    });
    action(request);
  });
  return command;
}

void add_inputs(CLI::App& command, Request& request) {
  const auto add = [&request](const std::vector<std::string>& files) {
    request.inputs.insert(request.inputs.end(), files.begin(), files.end());
  };
  using Files = std::vector<std::string>;
  command.add_option_function<Files>("inputs", add, "[NAME=]FILE: .npy, .npz, .jpg or .png")
      ->type_name("FILE");
  command.add_option_function<Files>("-i,--input", add, "An input, in any of the same forms")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_seeded_inputs(CLI::App& command, Request& request) {
  add_inputs(command, request);
  command.add_option("--seed", request.seed, "For the inputs that are not given")
      ->capture_default_str();
  command.footer(
      "An input that is not given is made up. A size that neither the model, --shapes nor\n"
      "another input fixes is 1 on the first axis and 32 on the others.");
}

void add_check_plugin(CLI::App& app) {
  const auto request = std::make_shared<CheckRequest>();
  CheckOptions& options = request->options;
  CLI::App& check = *app.add_subcommand("check-plugin", "Run the conformance suite on a plugin");
  check.option_defaults()->always_capture_default();
  check.add_option("manifest", request->plugin, "A manifest, or an installed plugin's name")
      ->required();
  check.add_flag("--json", request->json, "Print the result as JSON");
  check.add_flag("-v,--verbose", request->verbose, "Also list the operators that it refuses");
  add_repeated(check, "--ops", options.operators, "Only these, such as Conv,Relu")
      ->delimiter(',')
      ->default_str("");
  add_repeated(check, "--types", options.types, "Only these, such as float32,quantized")
      ->delimiter(',')
      ->default_str("");
  check.add_option("--cases", options.cases, "For each operator in float32; fewer in other types")
      ->check(at_least(1));
  check.add_option("--graphs", options.graphs, "How many random graphs")->check(at_least(0));
  check.add_option("--seed", options.seed, "For the cases and their inputs");
  check.add_option("--device", options.device, "Which of the plugin's devices")->check(at_least(0));
  check.add_option("--precision", request->precision, "exact, fp16, bf16 or half");
  check.add_option("--timeout", options.timeout, "The seconds after which a call has hung")
      ->check(at_least(1));
  check.add_option("--save", options.save, "A folder for each failure's model and inputs")
      ->default_str("");
  check.callback([request] { check_plugin_command(*request); });
}

void add_trace(CLI::App& command, Request& request) {
  command.add_option("--trace", request.trace, "Save a timeline for Perfetto in this .json file")
      ->type_name("FILE");
}

void add_classify(CLI::App& app, Request& request) {
  CLI::App& command = add_command(app, "classify", "Show the best classes of many pictures",
                                  classify_command, request);
  ClassifyFlags& flags = request.classify;
  command.add_option("pictures", request.inputs, "JPEG and PNG files, or folders of them")
      ->type_name("PATH")
      ->required();
  command.add_option("--labels", flags.labels, "The name of a class on each line")
      ->type_name("FILE");
  command.add_option("--top", flags.top, "Show this many classes")
      ->check(at_least(1))
      ->capture_default_str();
  command.add_flag("--softmax", flags.softmax, "Turn logits into probabilities");
}

void add_quantize(CLI::App& app, Request& request) {
  CLI::App& command = add_command(app, "quantize", "Write a model in 8 bits, as standard QDQ ONNX",
                                  quantize_command, request);
  QuantizeFlags& flags = request.quantize;
  command
      .add_option("samples,--samples", flags.samples, "Typical inputs: .npz, .npy, .jpg or .png")
      ->type_name("FOLDER");
  command.add_option("-o,--output", request.output, "Default: the same name with .quantized.onnx")
      ->type_name("FILE");
  CLI::Option* saved =
      command.add_option("--calibration", flags.calibration, "Use these saved ranges")
          ->type_name("FILE");
  const auto of_calibration = {
      command.add_option("--method", flags.method, "For ranges: minmax or percentile")
          ->type_name("NAME"),
      command.add_option("--percentile", flags.percentile,
                         "Of each end of a range; by default 99.999"),
      command.add_option("--save-calibration", flags.save_calibration, "Save the ranges as .json")
          ->type_name("FILE"),
      command.add_flag("--every-value", flags.every_value, "Also observe values that stay floats")};
  const auto of_activations = {
      saved, command.add_flag("--signed", flags.signed_activations, "int8 activations, not uint8"),
      command.add_flag("--all-results", flags.all_results,
                       "Also those of matrix products, for an NPU"),
      command.add_flag_callback(
          "--no-smoothing", [&flags] { flags.smooth = false; },
          "Leave large channels as they are")};
  CLI::Option* weights = command.add_flag("--weights-only", flags.weights_only,
                                          "Of matrix products; needs no samples");
  for (CLI::Option* option : of_calibration) option->excludes(saved)->excludes(weights);
  for (CLI::Option* option : of_activations) option->excludes(weights);
  command.add_option("--bits", flags.bits, "4 or 8")->needs(weights)->capture_default_str();
  command.add_option("--block", flags.block, "The weights that share a scale")
      ->needs(weights)
      ->capture_default_str();
}

void define_commands(CLI::App& app, Request& request) {
  CLI::App& devices = add_command(app, "devices", "List the devices, and what each can do",
                                  devices_command, request);
  devices.remove_option(devices.get_option("model"));
  devices
      .add_option("model,--model", request.target, "Also ask each device about this model's nodes")
      ->type_name("FILE");
  devices.add_flag("--nodes", request.every_node, "List every node");
  add_check_plugin(app);

  CLI::App& inspect = add_command(app, "inspect", "Show a model's inputs, outputs and operators",
                                  inspect_command, request);
  inspect.add_flag("--nodes", request.every_node, "List every node");
  // Nothing is compiled, so there are no shapes to prepare.
  inspect.remove_option(inspect.get_option("--shapes"));
  inspect.add_flag("--shapes", request.every_value, "List every value's type and shape");
  inspect.add_flag("--ranges", request.ranges, "List the range of each quantized value");

  CLI::App& explain =
      add_command(app, "explain", "Show where each node runs, and why", explain_command, request);
  explain.add_flag("--nodes", request.every_node, "List every node, partition and transfer");
  explain.add_option("-o,--output", request.output, "A .svg, .html, .json or .txt file")
      ->type_name("FILE");

  CLI::App& run = add_command(app, "run", "Run a model on arrays or images", run_command, request);
  add_inputs(run, request);
  run.add_option("-o,--output", request.output, "A .npz file, or .npy for a single output")
      ->type_name("FILE");
  add_trace(run, request);
  add_classify(app, request);

  add_command(app, "compile", "Write a model, its options and its programs to one file",
              compile_command, request)
      .add_option("-o,--output", request.output, "Default: the same name with .yoke")
      ->type_name("FILE");

  add_quantize(app, request);

  CLI::App& cache = add_command(app, "cache", "List or clear the cache", cache_command, request);
  cache.get_option("model")->required(false)->description("A deployment file that names the cache");
  cache.add_subcommand("list", "List its files (the default)")->fallthrough();
  cache.add_subcommand("clear", "Remove them")->fallthrough()->callback([&request] {
    request.clear = true;
  });

  CLI::App& verify = add_command(app, "verify", "Compare the real plan with a plain run on the CPU",
                                 verify_command, request);
  add_seeded_inputs(verify, request);
  verify.add_option("--tolerance", request.tolerance, "The largest relative L2 error that passes")
      ->check(at_least(0));

  CLI::App& bench = add_command(app, "bench", "Measure speed and memory, beside each device alone",
                                bench_command, request);
  add_seeded_inputs(bench, request);
  bench.add_option("--warmup", request.warmup, "Untimed runs after the first")
      ->check(at_least(0))
      ->capture_default_str();
  CLI::Option* seconds =
      bench.add_option("--seconds", request.seconds, "Time each plan for this long")
          ->check(at_least(0))
          ->capture_default_str();
  bench.add_option("--runs", request.runs, "Time exactly this many runs")
      ->check(at_least(1))
      ->excludes(seconds);
  bench.add_option("--concurrency", request.concurrency, "Keep this many requests in flight")
      ->check(at_least(1));
  bench.add_flag_callback(
      "--no-compare", [&request] { request.compare = false; }, "Time this plan and no other");
  add_trace(bench, request);

  CLI::App& tune = add_command(app, "tune", "Find the fastest plan by measuring, and save it",
                               tune_command, request);
  add_seeded_inputs(tune, request);
  tune.add_option("-o,--output", request.output, "The deployment file to write")->type_name("FILE");
  CLI::Option* samples =
      tune.add_option("--samples", request.samples, "Typical inputs: also choose precisions")
          ->type_name("FOLDER")
          ->excludes("inputs", "--input", "--seed");
  samples->needs(
      tune.add_option("--tolerance", request.tolerance, "The largest relative L2 error on them")
          ->check(at_least(0))
          ->needs(samples));
}

int parse_and_run(int argc, char** argv) {
  Request request;
  CLI::App app("Runs ONNX models on CPUs and accelerators, alone or together.", "yoke");
  app.set_version_flag("--version", "yoke " YOKE_VERSION);
  app.require_subcommand(0, 1);
  define_commands(app, request);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
    return 0;
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    print_message(fmt::format("{}. See `yoke {}--help`.", error.what(),
                              chosen.empty() ? "" : chosen[0]->get_name() + " "));
    return misuse;
  }
}

}  // namespace
}  // namespace yoke::cli

int main(int argc, char** argv) {
  try {
    return yoke::cli::parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    yoke::cli::print_message("out of memory");
  } catch (const std::exception& error) {
    yoke::cli::print_message(error.what());
  }
  return yoke::cli::failure;
}
