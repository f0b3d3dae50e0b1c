// What names a kernel in memory and in the caches. All that could change its code must be in it.
#pragma once

#include "codegen/request.hpp"
#include "support/hash.hpp"

namespace hotfuse::runtime {

/// Under which the result of `request` is kept: its hash, with the kernel ABI and the compiler
/// build.
Digest kernel_key(const codegen::Request& request);

/// What went into that key, for `hotfuse cache list`.
std::string describe_key(const codegen::Request& request);

/// A request, and where to look for its result.
struct Wanted {
  codegen::Request request;
  Digest key;
};

}  // namespace hotfuse::runtime
