#include "support/error.hpp"

namespace hotfuse {

void fail_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void fail_internal(std::string_view what) {
  fail(ErrorKind::Internal, "internal error in Hotfuse, please report it: {}", what);
}

}  // namespace hotfuse
