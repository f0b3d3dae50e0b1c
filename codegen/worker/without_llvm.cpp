// In place of codegen/llvm/, for a worker that has only the vendors' compilers.
#include "codegen/llvm/compile.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {

Code compile_with_llvm(const Target& target, const ir::Arithmetic& /*arithmetic*/,
                       Output /*output*/, const std::function<void(Emitter&)>& /*emit*/) {
  fail(ErrorKind::Compile, "that takes LLVM for {}, and this Hotfuse was built without it",
       target.name);
}

void on_llvm_fatal_error(void (* /*handler*/)(const char* reason)) {}

}  // namespace hotfuse::codegen
