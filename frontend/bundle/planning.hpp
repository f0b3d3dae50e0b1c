// Which kernels a call needs on a target that may not be here. It must plan as the runtime does.
#pragma once

#include <map>
#include <string>

#include "codegen/request.hpp"
#include "frontend/bundle/stored.hpp"

namespace hotfuse::bundle {

/// By the names of their parts. They name no toolchain.
using Kernels = std::map<std::string, codegen::Request>;

/// What a run on `target` would compile if it had a BLAS library, and left the caller's own memory
/// on the host. They are named for people, and so are not for a bundle or a cache.
Kernels likely_kernels(const Call& call, const codegen::Target& target);

/// For exactly the call's shapes, with a BLAS library and without.
Kernels kernels_for(const Call& call, const codegen::Target& target);

/// Those too, and the kernels for any other size of each of its long extents.
Kernels kernels_for_all_sizes(const Call& call, const codegen::Target& target);

}  // namespace hotfuse::bundle
