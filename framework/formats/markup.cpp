// Escapes text for SVG and HTML.
#include "formats/markup.hpp"

namespace yoke {

std::string escaped(std::string_view text, size_t most) {
  std::string result;
  for (const char c : printable(text, most)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      result += c;
    } else {
      result += "&#" + std::to_string(c) + ';';
    }
  }
  return result;
}

}  // namespace yoke
