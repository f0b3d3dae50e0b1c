// From AMDGPU LLVM IR to a Program.
#pragma once

#include <string_view>

#include "standins/hip/code_object.hpp"
#include "standins/hip/executor/program.hpp"

namespace standin::amd {

/// The function that `kernel` describes, from a module in bitcode. Refuses one that is malformed,
/// disagrees with `kernel`, or has anything that the executor does not know.
Program decode(std::string_view bitcode, const KernelInfo& kernel);

}  // namespace standin::amd
