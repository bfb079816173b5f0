// What the commands that run a model share: their report, and the check of the files they write.
#pragma once

#include <nlohmann/json.hpp>
#include <yoke/datum.hpp>

#include "request.hpp"
#include "terminal.hpp"

namespace yoke::cli {

// What a command shows, in both of its forms.
struct Report {
  Json json = Json::object();
  Table table;

  void print(const Request& request) const { request.json ? print_json(json) : print_table(table); }
};

Json describe(const NamedTensor& item);

// A Progress that shows on the terminal.
void show_step(std::string_view step, size_t done, size_t total);

// The inputs that were given, and seeded ones for the rest. The report lists them all.
Tensors gather_inputs(const Request& request, const Model& model, const Options& options,
                      Report& report);

// Refuses, before any work is done, a file that check_destination refuses or that has none of the
// `extensions`. `also_read` are such files as samples.
void check_writable(std::string_view flag, const std::filesystem::path& file,
                    const std::vector<std::string_view>& extensions, const Request& request,
                    const Deployment& deployment, const Model& model,
                    std::vector<std::filesystem::path> also_read = {});

}  // namespace yoke::cli
