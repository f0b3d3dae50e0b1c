// Compilation in the background.
#pragma once

#include "hotfuse/export.hpp"

namespace hotfuse {

/// Returns once no compile is pending. Every function of `jit` that has been called then runs as
/// compiled code, unless it could not be compiled.
HOTFUSE_API void wait_for_compiles();

}  // namespace hotfuse
