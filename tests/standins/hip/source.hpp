// From the HIP source in a code object to IR that the executor can run.
#pragma once

#include <string>

#include "standins/hip/code_object.hpp"

namespace standin::amd {

/// The bitcode as hipRTC's optimiser leaves it. hipRTC runs in a process of its own, so that the
/// program under test never has it loaded.
std::string bitcode_of_source(const CodeObject& object, const KernelInfo& kernel);

}  // namespace standin::amd
