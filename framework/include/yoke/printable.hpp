// Keeps text from a file as text on a terminal. Names are any bytes, and errors quote them.
#pragma once

#include <string>
#include <string_view>

namespace yoke {

// One line of valid UTF-8, cut with an ellipsis after `most` characters. A tab, CR or LF
// becomes a space. Any other control character, and a byte that is not UTF-8, is spelled as \x1b.
std::string printable(std::string_view text, size_t most = std::string::npos);

}  // namespace yoke
