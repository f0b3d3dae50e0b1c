// Warnings, which are all that the library ever prints.
#pragma once

#include <string_view>

namespace hotfuse {

/// Writes "hotfuse: warning: MESSAGE" to standard error, unless `topic` has had its warning.
void warn_once(std::string_view topic, std::string_view message);

}  // namespace hotfuse
