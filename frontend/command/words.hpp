// Wording that the subcommands share.
#pragma once

#include <fmt/core.h>

#include <string>

namespace hotfuse::command {

/// Such as "1 launch" or "2 launches".
inline std::string counted(std::integral auto count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

/// Adds an item to a list with commas between.
inline void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

}  // namespace hotfuse::command
