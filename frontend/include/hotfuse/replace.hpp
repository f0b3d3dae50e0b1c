// For a binding that writes a user's file in a format of its own.
#pragma once

#include <functional>
#include <string>

#include "hotfuse/export.hpp"

namespace hotfuse::detail {

/// Makes `path` hold what `write` puts in a descriptor, in one step, so that a failure or a crash
/// leaves the old file whole. A symbolic link is followed, and an old file's permissions are kept.
/// A failure is false, with the reason in errno, from `write` too.
HOTFUSE_API bool replace_file(const std::string& path, const std::function<bool(int)>& write);

}  // namespace hotfuse::detail
