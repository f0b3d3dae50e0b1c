// From a request to its answer, by way of whichever compilers it names.
#pragma once

#include "codegen/request.hpp"

namespace hotfuse::codegen {

Code answer(const Request& request);

/// Notes that this process will load the toolchain. False if it has loaded another version of one
/// of the libraries, since the two would share the parts that they load by name.
bool adopt_toolchain(const Request& request);

}  // namespace hotfuse::codegen
