// A target as the current options have it.
#pragma once

#include "codegen/target.hpp"

namespace hotfuse::runtime {

/// The CPU target that the options choose. An error if it cannot run here.
const codegen::Target& cpu_target();

/// The target's machine, with what the options allow.
ir::Machine machine_for(const codegen::Target& target);

/// The target's arithmetic, with what the options allow.
ir::Arithmetic arithmetic_for(const codegen::Target& target);

/// Throws unless this CPU can run code for `target`.
void require_runs_here(const codegen::Target& target);

}  // namespace hotfuse::runtime
