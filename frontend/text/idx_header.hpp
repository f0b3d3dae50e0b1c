// The header of an IDX file: two zero bytes, the dtype, the rank, and a big-endian uint32 for each
// extent.
#pragma once

#include "frontend/text/npy_header.hpp"

namespace hotfuse::text {

/// Reads from `fd` up to the first element. Each error begins with `what`.
NpyHeader read_idx_header(int fd, std::string_view what);

}  // namespace hotfuse::text
