// Finds the vendors' compilers as files. Only the worker loads them: the host needs just enough to
// name one in a request, and to tell its versions apart in a cache key.
#pragma once

#include <cstdint>
#include <string>

#include "codegen/request.hpp"
#include "codegen/target.hpp"

namespace hotfuse::runtime {

enum class VendorTool : std::uint8_t { Nvrtc, NvJitLink, Hiprtc };

/// Where several versions are installed, prefers one that knows `target`. If there is none, the
/// Compile error says how to get it.
codegen::VendorLibrary find_vendor_library(VendorTool tool, const codegen::Target& target);

/// Has a worker load the library, and gives its version and path. Throws why it is not usable.
std::string describe_vendor_library(VendorTool tool);

/// What makes `output` for `target` under the current options.
codegen::Toolchain toolchain_for(const codegen::Target& target,
                                 codegen::Output output = codegen::Output::Code);

}  // namespace hotfuse::runtime
