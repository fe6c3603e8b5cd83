// Other people's text, made safe to show.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace sluice::tools {

// One line, with nothing that a terminal would obey. That rules out U+0080 to U+009F too.
inline std::string printable(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (std::iscntrl(static_cast<unsigned char>(text[at])) != 0) text[at] = ' ';
    if (text[at] == '\xc2' && (text[at + 1] & 0xe0) == 0x80) text.replace(at, 2, " ");
  }
  return text;
}

}  // namespace sluice::tools
