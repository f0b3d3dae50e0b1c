// Throwing errors. A user's mistake goes through `fail`; a broken invariant through `ensure`.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "hotfuse/error.hpp"

namespace hotfuse {

[[noreturn]] void fail_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);
[[noreturn]] void fail_internal(std::string_view what);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  fail_formatted(kind, format, fmt::make_format_args(args...));
}

/// Throws an internal error unless `holds`. `what` states the invariant.
inline void ensure(bool holds, std::string_view what) {
  if (!holds) fail_internal(what);
}

}  // namespace hotfuse
