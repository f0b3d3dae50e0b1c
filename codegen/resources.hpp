// What compiled code needs of its machine, read from what the compiler gave back.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/request.hpp"

namespace hotfuse::codegen {

/// For one thread.
struct Resources {
  std::int64_t registers = 0;  ///< Vector registers, which on NVIDIA's GPUs are all that there are.
  std::optional<std::int64_t> scalar_registers;  ///< On AMD's.
  std::int64_t stack_bytes = 0;                  ///< Which is where registers spill to.
};

/// The output to ask the compiler for.
Output output_with_resources(const Target& target);

/// Nothing for PTX alone, whose registers are not yet allocated.
std::optional<Resources> resources_of(const Code& code, const Target& target);

}  // namespace hotfuse::codegen
