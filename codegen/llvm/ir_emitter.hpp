// The Emitter on LLVM IR.
#pragma once

#include <functional>

#include "codegen/emitter.hpp"
#include "codegen/target.hpp"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace hotfuse::codegen {

/// The attribute that `Emitter::keep_order` gives the function.
constexpr const char* kKeepsOrder = "hotfuse-keeps-order";

/// Adds what `emit` emits to `module`, which has the target's data layout. The function is in SSA
/// form, and needs no middle-end pass.
llvm::Function& emit_function(llvm::Module& module, const Target& target,
                              const std::function<void(Emitter&)>& emit);

}  // namespace hotfuse::codegen
