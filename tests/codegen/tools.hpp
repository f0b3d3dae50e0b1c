// Outside programs that check or run code for machines other than this one.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "codegen/target.hpp"

namespace hotfuse::codegen {

/// Why the vendor's side would refuse this GPU code. Empty if ptxas assembles the PTX, or if the
/// AMD code object disassembles, has no undefined symbol and is of a version up to 5.
std::string gpu_code_faults(const Target& target, std::string_view code, int oldest_version = 5);

/// Where `run_on_aarch64` maps its image.
constexpr std::int64_t kAArch64ImageAddress = 0x200000000;

/// Runs the calls in `image` (see aarch64_runner.s) under qemu, and returns what has become of it.
std::string run_on_aarch64(std::string_view image);

}  // namespace hotfuse::codegen
