// From what a driver says of a GPU to a row of the table of targets.
#pragma once

#include <string_view>

#include "codegen/target.hpp"

namespace hotfuse::codegen {

/// Of the LLVM in the worker, or 0 in a build without one.
int llvm_major();

/// The newest target that this build has and whose PTX runs on a chip of this compute capability. A
/// Compile error if the chip is older than all of them.
const Target& nvidia_target(int major, int minor);

/// For an id such as "gfx90a:sramecc+:xnack-". The code fits every setting of the features. AMD
/// code runs on one processor only, so an unknown one is a Compile error.
const Target& amd_target(std::string_view id);

/// The number in an NVIDIA target's name: 90 for sm_90.
int capability(const Target& target);

}  // namespace hotfuse::codegen
