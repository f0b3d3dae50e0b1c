// Words and values as people type them. Nothing here depends on the locale.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hotfuse {

/// Without the spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view text);

/// Trimmed, with its ASCII letters in lower case.
std::string folded(std::string_view text);

/// What follows the last point of a file's name, folded: "fuse" for "Net.FUSE".
std::string file_ending(std::string_view path);

/// "; did you mean 'NAME'?" for the one of `known` that is nearest to `unknown`, if any is near.
std::string suggest(std::string_view unknown, std::span<const std::string_view> known);

/// Empty if it is unset, and in a set-user-ID program, whose caller must not choose its code.
std::string_view environment_variable(const char* name);

/// One of our own variables, trimmed and out of its quotes. Docker's --env-file, for one, passes
/// on the quotes that a shell would remove.
std::string_view setting_variable(const char* name);

/// The same for paths with colons between, which may be quoted together or one by one.
std::string path_list_variable(const char* name);

}  // namespace hotfuse
