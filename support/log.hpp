// Warnings, which are all that the library ever prints.
#pragma once

#include <string_view>

namespace hotfuse {

/// Unless `topic` has had its warning, writes "hotfuse: warning: MESSAGE" to standard error, or
/// runs the user's callback. So call it under no lock.
void warn_once(std::string_view topic, std::string_view message);

}  // namespace hotfuse
