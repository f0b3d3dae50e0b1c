// The table of targets. A new architecture is one row in it.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/machine.hpp"
#include "ir/math/expand.hpp"

namespace hotfuse::codegen {

enum class Family : std::uint8_t { X86, AArch64, Nvidia, Amd };

struct Target {
  std::string_view name;  ///< Such as "x86-64-v3", "aarch64", "sm_90" or "gfx906".
  Family family;
  ir::Machine machine;
  ir::Arithmetic arithmetic;
  std::string_view processor;  ///< As LLVM names it.
  int level = 0;               ///< For x86, the microarchitecture level.
  int ptx_version = 0;         ///< For NVIDIA, the lowest PTX ISA that fits: 78 means 7.8.
  int first_llvm = 0;          ///< The first LLVM that knows it, if some supported one does not.
};

std::span<const Target> targets();

/// By name, in any case. "host" is `host_target()`. The error for an unknown name lists the known.
const Target& find_target(std::string_view name);

/// Whether this CPU and its operating system can run code for `target`.
bool runs_here(const Target& target);

/// The best target that runs here.
const Target& host_target();

}  // namespace hotfuse::codegen
