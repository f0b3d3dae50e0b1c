#pragma once

#include <cstdint>

namespace hotfuse::harness {

/// How often any thread of this program has called malloc, as `new` does too.
std::uint64_t malloc_count();

}  // namespace hotfuse::harness
