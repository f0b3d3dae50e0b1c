// The user's compiled code on this thread's stack. Lines come from its debug information, through
// libbacktrace; a build without that library finds none.
#pragma once

#include <array>
#include <cstdint>

#include "support/location.hpp"

namespace hotfuse {

/// Addresses within calls, from the innermost, and then zeros. There are enough of them to get past
/// the inline functions of the public headers in a program that was not optimised.
using Stack = std::array<std::uintptr_t, 6>;

/// The innermost frames that are outside the library. There are none if the program itself holds
/// the library, as the command does.
Stack outside_stack();

/// The first line of `stack` that is in neither our headers nor the standard library's.
SourceLine users_line(const Stack& stack);

}  // namespace hotfuse
