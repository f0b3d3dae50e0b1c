// A case as files that `hotfuse run` and `hotfuse explain` can read.
#pragma once

#include <string>

#include "reference/case.hpp"

namespace hotfuse::testing {

/// Makes `folder`, and writes program.fuse, its inputs x0.npy, ... and the reference's outputs
/// y0.npy, ... there. Returns the program. Its comments hold `notes`, and the layouts, which the
/// format cannot state.
std::string save_as_fuse(const reference::Case& test, const std::string& notes,
                         const std::string& folder);

}  // namespace hotfuse::testing
