// The one lowering, from tile programs to loops, for every target and emitter.
#pragma once

#include "codegen/emitter.hpp"
#include "ir/kernel.hpp"
#include "ir/machine.hpp"
#include "ir/math/expand.hpp"

namespace hotfuse::codegen {

/// Emits `kernel`, which was planned for `machine`, as one function named `kernel_name(kernel)`.
void lower(const ir::Kernel& kernel, const ir::Machine& machine, const ir::Arithmetic& arithmetic,
           Emitter& emitter);

}  // namespace hotfuse::codegen
