// What the commands show: tables and JSON on standard output, progress and messages on standard
// error.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>
#include <yoke/units.hpp>

namespace yoke::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

// Each of these first erases the progress line, and spells out any control code in its text.
void print(std::string_view lines);
void print_json(const Json& json);
void print_table(const Table& rows);
// One line on standard error, whatever the message holds. Any thread may call it.
void print_message(std::string_view message);

// Says what is going on, until the next output. Does nothing unless standard error is a terminal.
void show_progress(std::string_view step);

}  // namespace yoke::cli
