// The commands. Each prints its result on standard output, and throws if it fails.
#pragma once

#include "request.hpp"

namespace yoke::cli {

void devices_command(const Request& request);
void inspect_command(const Request& request);
void explain_command(const Request& request);
void run_command(const Request& request);
void classify_command(const Request& request);
void compile_command(const Request& request);
void cache_command(const Request& request);
void quantize_command(const Request& request);
void verify_command(const Request& request);
void bench_command(const Request& request);
void tune_command(const Request& request);

}  // namespace yoke::cli
