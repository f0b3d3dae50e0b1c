#include "support/spelling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "support/split.hpp"

namespace hotfuse {
namespace {

/// Insertions, deletions, changes and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

/// Trimmed, and without one pair of quotes.
std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool is_quoted = text.size() >= 2 && text.front() == text.back() &&
                         (text.front() == '"' || text.front() == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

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

std::string suggest(std::string_view unknown, std::span<const std::string_view> known) {
  std::size_t to_beat = std::min<std::size_t>(unknown.size() / 3, 3) + 1;
  const std::string word = folded(unknown);
  const bool is_qualified = unknown.find('.') != std::string_view::npos;
  std::string_view nearest;
  for (const std::string_view name : known) {
    // "nn.relu" is near to "relu", and to "rleu".
    const std::string_view part = is_qualified ? name : name.substr(name.find('.') + 1);
    if (std::max(part.size(), unknown.size()) - std::min(part.size(), unknown.size()) >= to_beat) {
      continue;
    }
    if (const std::size_t distance = edit_distance(word, folded(part)); distance < to_beat) {
      to_beat = distance;
      nearest = name;
    }
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", nearest);
}

std::string_view environment_variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::string_view setting_variable(const char* name) { return unquoted(environment_variable(name)); }

std::string path_list_variable(const char* name) {
  std::string list;
  for (std::string_view rest = environment_variable(name); !rest.empty();) {
    list += unquoted(take_until(rest, ':'));
    if (!rest.empty()) list += ':';
  }
  return std::string(unquoted(list));
}

}  // namespace hotfuse
