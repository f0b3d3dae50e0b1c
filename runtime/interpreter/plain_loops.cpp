// The loops for any CPU of the architecture, and the choice between these and wide_loops.cpp.
#include "codegen/target.hpp"
#include "runtime/interpreter/loop_templates.hpp"

namespace hotfuse::runtime::interpreter {

constinit const Loops kPlainLoops = kLoops;

const Loops& loops() {
#ifdef __x86_64__
  if (codegen::host_target().level >= 3) return kWideLoops;
#endif
  return kPlainLoops;
}

}  // namespace hotfuse::runtime::interpreter
