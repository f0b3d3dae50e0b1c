// Taking text apart at a separator, without copying it.
#pragma once

#include <algorithm>
#include <string_view>

namespace hotfuse {

/// Removes from `text` all up to the first `mark`, and the mark. Returns what was before it.
constexpr std::string_view take_until(std::string_view& text, char mark) {
  const std::string_view head = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace hotfuse
