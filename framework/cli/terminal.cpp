// Writes results, messages and the progress line.
#include "terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>
#include <yoke/printable.hpp>

namespace yoke::cli {
namespace {

constexpr const char* erase_line = "\r\033[K";

std::atomic<bool> progress_shown = false;

void erase_progress() {
  if (progress_shown.exchange(false)) std::fputs(erase_line, stderr);
}

}  // namespace

void print(std::string_view lines) {
  std::string text;
  for (size_t end = 0; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1))
    text += printable(lines.substr(0, end)) + '\n';
  text += printable(lines);
  erase_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void print_json(const Json& json) {
  // JSON itself leaves some of a terminal's control codes unescaped.
  print(json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n');
}

void print_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on, so it widens no column.
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      line += cell;
      line.append(std::max(widths[i], cell.size()) - cell.size() + 2, ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  print(text);
}

void print_message(std::string_view message) {
  erase_progress();
  std::fputs(fmt::format("yoke: {}\n", printable(message)).c_str(), stderr);
}

void show_progress(std::string_view step) {
  static const bool terminal = isatty(STDERR_FILENO);
  if (!terminal) return;
  // Cut short, because a line that wraps cannot be erased.
  std::fputs(fmt::format("{}{:.70}...", erase_line, printable(step)).c_str(), stderr);
  progress_shown = true;
}

}  // namespace yoke::cli
