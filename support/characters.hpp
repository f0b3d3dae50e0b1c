// UTF-8 that may be damaged, such as a name from a user's file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hotfuse {

/// The first character of some UTF-8. `bytes` is 0 if it is not valid.
struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;
};
Character first_character(std::string_view text);

/// `text` with '?' for each control character and stray byte, so that a terminal can show it.
std::string printable(std::string_view text);

std::size_t count_characters(std::string_view text);

}  // namespace hotfuse
