#include "support/spelling.hpp"

#include <cstdlib>

namespace hotfuse {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string folded(std::string_view text) {
  std::string result(trimmed(text));
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string file_ending(std::string_view path) {
  const std::size_t point = path.find_last_of("./");
  return point == std::string_view::npos || path[point] == '/' ? ""
                                                               : folded(path.substr(point + 1));
}

std::string_view environment_variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::string_view setting_variable(const char* name) {
  const std::string_view value = trimmed(environment_variable(name));
  const bool is_quoted = value.size() >= 2 && value.front() == value.back() &&
                         (value.front() == '"' || value.front() == '\'');
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

}  // namespace hotfuse
