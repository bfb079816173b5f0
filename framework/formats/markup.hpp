// Keeps a user's text as text in SVG and in HTML.
#pragma once

#include <yoke/printable.hpp>

namespace yoke {

// What `printable` gives, to stand in an element or in a quoted attribute.
std::string escaped(std::string_view text, size_t most = std::string::npos);

}  // namespace yoke
