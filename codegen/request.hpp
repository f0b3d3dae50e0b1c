// What the compiler worker is asked for, and what it gives back. Nothing here needs LLVM.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "codegen/target.hpp"
#include "ir/kernel.hpp"

namespace hotfuse::codegen {

enum class Output : std::uint8_t {
  Code,      ///< What a device loads: a flat image for a CPU, PTX text, or an AMD code object.
  LlvmIr,    ///< Text: the module that the back end is given.
  Assembly,  ///< Text.
  Source,    ///< Text: the C++ that a GPU vendor's compiler is given.
  Version,   ///< Text: the version of the one library in the toolchain. No kernel is compiled.
};

/// A shared library that the worker is to load.
struct VendorLibrary {
  std::string path;   ///< With links resolved. Empty for none.
  std::string stamp;  ///< The file's size and time, which stand for its version.

  bool operator==(const VendorLibrary&) const = default;
};

/// The vendors' part in making code for a GPU.
struct Toolchain {
  VendorLibrary compiler;   ///< NVRTC or hipRTC. Without it LLVM compiles.
  VendorLibrary assembler;  ///< nvJitLink. Without it PTX stands alone.

  bool operator==(const Toolchain&) const = default;
};

/// All that decides the compiler's answer, apart from its build.
struct Request {
  std::string name;    ///< `ir::kernel_name`, for messages.
  std::string kernel;  ///< `ir::serialize`.
  std::string target;  ///< A name in the table of targets.
  ir::Arithmetic arithmetic;
  Output output = Output::Code;
  Toolchain toolchain;
  /// A guess at the microseconds that compiling it takes, for scheduling. The worker is not told.
  std::size_t effort = 0;

  bool operator==(const Request&) const = default;
};

Request make_request(const ir::Kernel& kernel, const Target& target,
                     const ir::Arithmetic& arithmetic, Output output = Output::Code,
                     const Toolchain& toolchain = {});

struct Code {
  /// A CPU's image holds code and constants, needs no relocation, and runs at any page boundary.
  std::string bytes;
  std::uint32_t entry = 0;  ///< Where in a CPU's image the kernel's function begins.
  /// For NVIDIA, `bytes` as machine code, or empty. A driver may refuse it and still take the PTX.
  std::string cubin;

  bool operator==(const Code&) const = default;
};

/// Changes whenever the code generated for some request could. Known without starting a worker.
std::string_view build_id();

}  // namespace hotfuse::codegen
