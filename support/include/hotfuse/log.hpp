#pragma once

#include <functional>
#include <string_view>

#include "hotfuse/export.hpp"

namespace hotfuse {

using LogCallback = std::function<void(std::string_view message)>;

/// Sends warnings, which are all that Hotfuse ever prints, to `callback` in place of standard
/// error. An empty one undoes that. It may be called on any thread, Hotfuse's own included, and
/// from several at once. A std::exception from it is ignored.
HOTFUSE_API void set_log_callback(LogCallback callback);

}  // namespace hotfuse
