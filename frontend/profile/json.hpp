// The saved form of a report, which docs/profile-format.md describes. Every later release must read
// it: a field may be added if a reader can do without it, and none may change its meaning.
#pragma once

#include <string_view>

#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

/// Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Report& report);
/// The same for one string, with its quotes.
std::string json_string(const std::string& text);

/// Checks all that it reads. Each error begins with `name`, and says which field is at fault.
Report from_json(std::string_view text, std::string_view name);

}  // namespace hotfuse::profile
