#include "hotfuse/compile.hpp"

namespace hotfuse {

void wait_for_compiles() {}

}  // namespace hotfuse
