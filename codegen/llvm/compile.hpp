// The LLVM back end, as its users see it. For one thread at a time: lld has global state.
#pragma once

#include <functional>

#include "codegen/emitter.hpp"
#include "codegen/request.hpp"

namespace hotfuse::codegen {

/// Compiles the one function that `emit` emits. Equal calls give equal bytes.
Code compile_with_llvm(const Target& target, const ir::Arithmetic& arithmetic, Output output,
                       const std::function<void(Emitter&)>& emit);

/// Has `handler` called when LLVM cannot go on. It must end the process.
void on_llvm_fatal_error(void (*handler)(const char* reason));

}  // namespace hotfuse::codegen
