// A long sweep runs a slice, or all of it under HOTFUSE_TEST_FULL=1.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace hotfuse::harness {

inline bool is_full_run() {
  const char* setting = std::getenv("HOTFUSE_TEST_FULL");
  return setting != nullptr && std::string_view(setting) == "1";
}

inline std::uint64_t case_count(std::uint64_t slice, std::uint64_t full) {
  return is_full_run() ? full : slice;
}

}  // namespace hotfuse::harness
