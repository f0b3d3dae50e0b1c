#include "hotfuse/compile.hpp"

#include "runtime/code/compile_queue.hpp"

namespace hotfuse {

void wait_for_compiles() { runtime::await_compile_queue(); }

}  // namespace hotfuse
