// Makes any bytes safe to show on one line.
#include <fmt/core.h>

#include <boost/locale/utf.hpp>
#include <yoke/printable.hpp>

namespace yoke {
namespace {

namespace utf = boost::locale::utf;

// U+2028 and U+2029 break lines, and XML forbids U+FFFE and U+FFFF.
bool is_printable(utf::code_point c) {
  return c >= ' ' && (c < 0x7f || c >= 0xa0) && c != 0x2028 && c != 0x2029 && c != 0xfffe &&
         c != 0xffff && utf::is_valid_codepoint(c);
}

}  // namespace

std::string printable(std::string_view text, size_t most) {
  std::string result;
  for (size_t count = 1; !text.empty(); ++count) {
    auto end = text.begin();
    const utf::code_point c = utf::utf_traits<char>::decode(end, text.end());
    if (count >= most && end != text.end()) return result + "…";
    const size_t bytes = is_printable(c) ? end - text.begin() : 1;
    if (is_printable(c)) {
      result += text.substr(0, bytes);
    } else if (c == '\t' || c == '\n' || c == '\r') {
      result += ' ';
    } else {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace yoke
