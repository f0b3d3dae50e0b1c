// The header of an IDX file: two zero bytes, the dtype, the rank, and a big-endian uint32 for each
// extent.
#pragma once

#include "frontend/files/npy_header.hpp"

namespace hotfuse::frontend {

/// Reads from `fd` up to the first element. Each error begins with `what`.
NpyHeader read_idx_header(int fd, std::string_view what);

}  // namespace hotfuse::frontend
