// Compiled for x86-64-v3. AVX-512 would gain little: the loops are bound by loads and stores.
#ifdef __x86_64__
#include "runtime/interpreter/loop_templates.hpp"

namespace hotfuse::runtime::interpreter {

constinit const Loops kWideLoops = kLoops;

}  // namespace hotfuse::runtime::interpreter
#endif
