// What every kernel's source begins with. It includes no header, so that no toolkit need be found.
#pragma once

#include <string>
#include <string_view>

#include "codegen/target.hpp"

namespace hotfuse::codegen {

/// The lines around all that is spelled for one vendor. What follows them is plain C++17.
constexpr std::string_view kPreludeBegins = "// BEGIN PRELUDE\n";
constexpr std::string_view kPreludeEnds = "// END PRELUDE\n";

/// The vendor's part, then the types and functions that both vendors share.
std::string prelude(const Target& target);

/// What comes before the name of a C math function that is one instruction, such as `floorf`.
std::string_view math_prefix(const Target& target);

}  // namespace hotfuse::codegen
