// lld, run in this process on files that exist only in memory. An undefined symbol is an error, so
// code that would call a library never gets out.
#pragma once

#include <string_view>

#include "codegen/request.hpp"

namespace hotfuse::codegen {

/// A CPU's flat image, entered at the one function of `object`.
Code link_image(std::string_view object);

/// An AMD code object, which is a shared library.
Code link_code_object(std::string_view object);

}  // namespace hotfuse::codegen
