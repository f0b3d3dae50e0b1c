// Writing a user's file so that a failure or a crash leaves the old one whole.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace hotfuse::frontend {

/// Makes `path` hold `parts`, in order, as `detail::replace_file` does. Each error begins with
/// `what`.
void replace_file(const std::string& path, std::initializer_list<std::string_view> parts,
                  std::string_view what);

}  // namespace hotfuse::frontend
