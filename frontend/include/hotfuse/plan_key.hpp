// For a binding that describes a call's arguments to `JitCall` itself.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hotfuse::detail {

/// Appends words that no other text gives.
inline void append_text(std::vector<std::int64_t>& key, std::string_view text) {
  key.push_back(std::ssize(text));
  const std::size_t first = key.size();
  key.resize(first + (text.size() / sizeof(std::int64_t)) + 1);
  text.copy(reinterpret_cast<char*>(&key[first]), text.size());
}

}  // namespace hotfuse::detail
